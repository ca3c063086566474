import { EXPORT_SETTINGS } from '../../settings/export.js';
import { define } from '../command.js';

export const command = define({
  name: 'export',
  summary: 'write a model as ONNX, Hugging Face or torchaudio files',
  description: 'Export a model as an ONNX file, as a Hugging Face folder, or for torchaudio.',
  table: EXPORT_SETTINGS,
  common: 'checkpoint select format output quantize layers layer-index codebook',
  examples: [
    'hubert-pretrain export --checkpoint exp --format onnx --output hubert.onnx',
    'hubert-pretrain export --checkpoint exp --quantize int8 --output small.onnx',
    'hubert-pretrain export --checkpoint exp --format huggingface --output my-hubert',
    'hubert-pretrain export --checkpoint exp/iteration-1 --codebook exp/iteration-2/labels --output units.onnx',
  ],
  work: async (options, control) => (await import('../../library/inference.js')).exportModel(options, control),
  finish: ({ path }) => console.log(path),
});
