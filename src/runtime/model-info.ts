// The contract between an exported ONNX file and whoever runs it.
import { readOnnxMetadata } from '../formats/onnx-metadata.js';
import type { Vocabulary } from '../model/vocabulary.js';
import { PretrainError } from '../support/errors.js';
import { parseObject } from '../support/json.js';
import { refuseNewerFormat } from '../support/stored-json.js';

export const PORTS = {
  waveforms: 'input_values',
  mask: 'attention_mask',
  features: 'last_hidden_state',
  units: 'units',
  logits: 'logits',
} as const;

/** Of the entry in the file's metadata, and of its format. */
const KEY = 'hubert-pretrain/onnx';
const VERSION = 1;

export interface ModelInfo {
  /** Of the graph's input, which is mono and in [−1, 1]. */
  sampleRate: number;
  /** Frame t covers `frameWindow` samples from t · `frameHop`. */
  frameWindow: number;
  frameHop: number;
  /** Whether the graph normalises each waveform. The caller never has to. */
  normalize: boolean;
  /** The values in each frame of `last_hidden_state`. */
  width: number;
  /** The layer that `last_hidden_state` comes from, when the model was cut there. */
  layer?: number;
  /** The fingerprint of the encoder's weights. */
  model: string;
  /** With a `units` output: how many there are, the layer that they quantise, and their codebook's fingerprint. */
  units?: { classes: number; layer: number; codebook: string };
  /** With a `logits` output. */
  vocabulary?: Vocabulary;
}

export function metadataOf(info: ModelInfo): Record<string, string> {
  return { [KEY]: JSON.stringify({ version: VERSION, ...info }) };
}

export function readModelInfo(path: string): ModelInfo {
  const { version, ...info } = parseObject(readOnnxMetadata(path).get(KEY) ?? '') ?? {};
  if (typeof version !== 'number') {
    throw new PretrainError(`${path} was not exported by hubert-pretrain. Make one with \`hubert-pretrain export\`.`);
  }
  refuseNewerFormat(path, version, VERSION);
  return info as unknown as ModelInfo;
}
