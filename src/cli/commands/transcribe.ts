import { TRANSCRIBE_SETTINGS } from '../../settings/inference.js';
import { define } from '../command.js';
import { failIfAny } from '../results.js';

export const command = define({
  name: 'transcribe',
  summary: 'turn speech into text, subtitles, or ELAN and Praat files',
  description: "Transcribe speech with a fine-tuned model, and print each file's path and text.",
  table: TRANSCRIBE_SETTINGS,
  common: 'checkpoint select format output segments lm beam-size lm-weight word-score hotwords',
  examples: [
    'hubert-pretrain transcribe --checkpoint exp interview.mp3',
    'hubert-pretrain transcribe --checkpoint exp --format eaf --output drafts recordings',
    'hubert-pretrain transcribe --checkpoint exp --lm 4gram.arpa --format srt --output subtitles talks/',
    'hubert-pretrain transcribe --checkpoint facebook/wav2vec2-base-960h --normalize recordings/ > heard.tsv',
  ],
  work: async (options, control) => (await import('../../library/transcribe.js')).transcribe(options, control),
  finish: ({ failed }) => failIfAny(failed),
});
