import { ALIGN_SETTINGS } from '../../settings/inference.js';
import { define } from '../command.js';
import { failIfAny } from '../results.js';

export const command = define({
  name: 'align',
  summary: 'find the times of the words in known transcripts',
  description: 'Align known transcripts with their audio, or cut long recordings into training data.',
  table: ALIGN_SETTINGS,
  common: 'checkpoint select text format output segments-output max-seconds min-confidence',
  examples: [
    'hubert-pretrain align --checkpoint exp --text talk.txt talk.wav > talk.TextGrid',
    'hubert-pretrain align --checkpoint exp --format ctm data/dev.tsv > dev.ctm',
    'hubert-pretrain align --checkpoint exp --segments-output book.tsv book/*.mp3',
  ],
  work: async (options, control) => (await import('../../library/transcribe.js')).align(options, control),
  finish: ({ failed }) => failIfAny(failed, 'aligned'),
});
