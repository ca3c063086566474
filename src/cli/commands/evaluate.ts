import { EVALUATE_SETTINGS } from '../../settings/evaluate.js';
import { define } from '../command.js';
import { failIfAny } from '../results.js';
import { printable } from '../terminal.js';

export const command = define({
  name: 'evaluate',
  summary: 'score layers, units, a recogniser or a classifier',
  description:
    'Score the labels and each layer of a pretrained model (PNMI, probes, ABX), or score a fine-tuned model.',
  table: EVALUATE_SETTINGS,
  common: 'exp-dir checkpoint select phones transcripts labelled measures units lm tune-lm json csv',
  examples: [
    'hubert-pretrain evaluate --exp-dir exp --phones alignments/',
    'hubert-pretrain evaluate --exp-dir exp --measures ctc --transcripts data/LibriSpeech/dev-clean',
    'hubert-pretrain evaluate --units units.jsonl --phones phones.jsonl --json',
    'hubert-pretrain evaluate --exp-dir exp --transcripts data/LibriSpeech/test-clean',
    'hubert-pretrain evaluate --checkpoint exp-a --checkpoint exp-b --transcripts test.tsv --csv',
    'hubert-pretrain evaluate --exp-dir exp --labelled test.csv',
  ],
  work: async (options, control) => (await import('../evaluation.js')).scoresFor(options, control),
  finish: ({ failed = [], ...printed }, { json, csv }) => {
    console.log(
      json ? JSON.stringify(printed.json, withoutUtterances, 2) : csv ? printed.csv : printable(printed.text),
    );
    failIfAny([...new Set(failed.map(({ audio }) => audio))]);
  },
});

/** They are there for the paired test, and would bury the scores. */
function withoutUtterances(key: string, value: unknown): unknown {
  return key === 'perUtterance' ? undefined : value;
}
