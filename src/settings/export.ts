// The settings of an export.
import { EXPORT_FORMATS } from '../export/options.js';
import { QUANTIZATIONS } from '../runtime/model-info.js';
import { UsageError } from '../support/errors.js';
import { MODEL_SETTINGS, OVERWRITE } from './inference.js';
import { needed, option, section, type TypedOptions } from './table.js';
import * as is from './values.js';

const onnx = section({ group: 'ONNX:' });

export const EXPORT_SETTINGS = {
  format: option(is.choice(EXPORT_FORMATS), 'the format to write', { default: 'onnx' }),
  output: needed(option(is.path, 'the file to write, or the folder for huggingface')),
  overwrite: OVERWRITE,
  head: option(is.toggle, 'write only the encoder, without its head', { default: true }),
  layers: option(is.whole(1), "keep only the encoder's first n layers"),
  quantize: onnx(is.choice(QUANTIZATIONS), 'int8 is a quarter of the size and faster, and fp16 is half the size'),
  layerIndex: onnx(is.whole(0), 'output the features of this layer, counted from 1, and leave out the rest'),
  codebook: onnx(is.path, 'add a `units` output from this k-means codebook or labels folder'),
  mask: onnx(is.toggle, 'leave out the attention_mask input', { default: true }),
  ...MODEL_SETTINGS,
  checkpoint: needed(
    option(is.model, 'an experiment or checkpoint folder, a Hugging Face model, or a torchaudio or fairseq file'),
  ),
};

export type ExportOptions = TypedOptions<typeof EXPORT_SETTINGS>;

/** Refuses options that make no sense together. */
export function checkExportOptions(options: ExportOptions): void {
  const { format = 'onnx', layers, layerIndex, quantize, codebook, mask } = options;
  if (layers !== undefined && layerIndex !== undefined) {
    throw new UsageError('--layers and --layer-index both say where the model ends. Give one of them.');
  }
  const misplaced = [
    format !== 'onnx' && quantize !== undefined && '--quantize',
    format !== 'onnx' && layerIndex !== undefined && '--layer-index',
    format === 'torchaudio' && codebook !== undefined && '--codebook',
    format === 'torchaudio' && mask === false && '--no-mask',
  ].find(Boolean);
  if (misplaced) throw new UsageError(`${misplaced} does not apply to --format ${format}. Use --format onnx.`);
}
