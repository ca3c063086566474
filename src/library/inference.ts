// Classifying and exporting. Each runs in a computing process of its own.
import type { ExportResult } from '../export/options.js';
import { withPipesSaved } from '../pipeline/inference/audio-inputs.js';
import type { ClassifyResult } from '../pipeline/inference/classify.js';
import { engineOptionsFor } from '../pipeline/inference/onnx-model.js';
import { type Control, compute } from '../pipeline/process/compute.js';
import { readOptions } from '../settings/check.js';
import { checkExportOptions, EXPORT_SETTINGS, type ExportOptions } from '../settings/export.js';
import { CLASSIFY_SETTINGS, type ClassifyOptions } from '../settings/inference.js';

/** The label that a classifier gives each audio file, with the probability of every label. */
export async function classify(given: ClassifyOptions, control?: Control): Promise<ClassifyResult> {
  const options = readOptions('classify', CLASSIFY_SETTINGS, given);
  return withPipesSaved(options.audio, (audio) =>
    compute('pipeline/inference/classify', 'classifyAudio', engineOptionsFor({ ...options, audio }), control),
  );
}

/** Writes a model as ONNX, as a Hugging Face folder, or for torchaudio. */
export async function exportModel(given: ExportOptions, control?: Control): Promise<ExportResult> {
  const options = readOptions('exportModel', EXPORT_SETTINGS, given);
  checkExportOptions(options);
  return compute('pipeline/export', 'exportModel', options, control);
}
