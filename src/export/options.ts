// The formats of an export, and its result. It loads no model code, so the command line can use it.

export const EXPORT_FORMATS = ['onnx', 'huggingface', 'torchaudio'] as const;
export type ExportFormat = (typeof EXPORT_FORMATS)[number];

/** What each format is called inside a folder, such as an experiment's export/. */
export const EXPORT_NAMES: Record<ExportFormat, string> = {
  onnx: 'model.onnx',
  huggingface: 'huggingface',
  torchaudio: 'model.pt',
};

export interface ExportResult {
  /** The file, or the Hugging Face folder. */
  path: string;
  format: ExportFormat;
  bytes: number;
  /** The relative difference between ONNX Runtime and the engine. Absent if no ONNX file was run. */
  difference?: number;
  /** For 'torchaudio', the call in `torchaudio.models` whose result loads the file. */
  builder?: string;
}
