import type { FinetuneResult, Outcome } from '../../pipeline/finetune/stage.js';
import { FINETUNE_SETTINGS } from '../../settings/finetune.js';
import { formatPercent } from '../../support/format.js';
import { define } from '../command.js';
import { forecastRows } from '../forecast.js';
import { outputRows, printRows, type Row, runRow } from '../results.js';
import { shortPath } from '../terminal.js';

export const command = define({
  name: 'finetune',
  summary: 'train a recogniser or a classifier',
  description:
    'Fine-tune a model to transcribe or to classify, in the folder EXP/finetune. Repeat the command to continue; ' +
    'a flag left out keeps its earlier value, and --no-NAME turns a switch off.',
  table: FINETUNE_SETTINGS,
  common:
    'task train valid exp-dir checkpoint budget untranscribed layers keep-head max-updates learning-rate gpus export dry-run',
  examples: [
    'hubert-pretrain finetune --exp-dir mine --checkpoint facebook/w2v-bert-2.0 --train recordings --budget 2h',
    'hubert-pretrain finetune --exp-dir exp --train librispeech_finetuning --subset 1h --valid LibriSpeech/dev-other',
    'hubert-pretrain finetune --checkpoint facebook/hubert-base-ls960 --exp-dir exp/yo \\',
    '  --train cv/yo/train.tsv --valid cv/yo/dev.tsv --export onnx,huggingface',
    'hubert-pretrain finetune --task classify --checkpoint facebook/wav2vec2-base --train emotions.csv --budget 10m',
  ],
  work: async (options, control) => (await import('../../pipeline/finetune/finetune.js')).finetune(options, control),
  finish: (result) => result && printResult(result),
});

function printResult(result: Outcome): void {
  if ('forecast' in result) {
    printRows(forecastRows('Fine-tuning', result.forecast));
    return;
  }
  const { checkpoint, averaged, ...best } = result.best;
  const scores =
    'cer' in best
      ? `CER ${formatPercent(best.cer)}, WER ${formatPercent(best.wer)}`
      : `accuracy ${formatPercent(best.accuracy)}, macro F1 ${formatPercent(best.macroF1)}`;
  const rates = `${scores}${averaged ? ', with its averaged weights' : ''}`;
  printRows([
    runRow('Fine-tuned', result),
    ...roundRows(result),
    ['Best', `${shortPath(checkpoint)} (${rates})`],
    ...outputRows(result),
  ]);
}

function roundRows({ round }: Pick<FinetuneResult, 'round'>): Row[] {
  if (!round) return [];
  const { number, from, isChosen, measure, before, after, interval } = round;
  const points = (share: number): string => `${share > 0 ? '+' : ''}${(100 * share).toFixed(1)}`;
  const verdict = after === before ? 'the same as' : isChosen ? 'better than' : 'worse than';
  const range = interval ? `, 95% interval ${interval.map(points).join(' to ')}` : '';
  const isClear = interval && interval[0] * interval[1] > 0;
  const text = [
    `${verdict} round ${from}: ${measure} from ${formatPercent(before)} to ${formatPercent(after)} (${points(after - before)} points${range}).`,
    after !== before && !isClear && 'That may be chance.',
    !isChosen && `Other commands will still use the model of round ${from}.`,
  ];
  return [[`Round ${number}`, text.filter(Boolean).join(' ')]];
}
