import { CLASSIFY_SETTINGS } from '../../settings/inference.js';
import { define } from '../command.js';
import { failIfAny } from '../results.js';

export const command = define({
  name: 'classify',
  summary: 'give each recording a class',
  description: "Classify recordings with a fine-tuned model, and print each file's path and class.",
  table: CLASSIFY_SETTINGS,
  common: 'checkpoint select format segments',
  examples: [
    'hubert-pretrain classify --checkpoint exp recordings/ > labels.tsv',
    'hubert-pretrain classify --checkpoint model.onnx --format json --segments turns.tsv meeting.wav',
  ],
  work: async (options, control) => (await import('../../library/inference.js')).classify(options, control),
  finish: ({ failed }) => failIfAny(failed),
});
