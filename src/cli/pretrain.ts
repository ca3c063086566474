// The bare command: the whole job.
import type { PretrainResult } from '../pipeline/pretrain/chain.js';
import { PRETRAIN_SETTINGS } from '../settings/pretrain.js';
import { define } from './command.js';
import { forecastRows } from './forecast.js';
import { outputRows, printRows, type Row, runRow } from './results.js';
import { shortPath } from './terminal.js';

export const pretrainCommand = define({
  name: 'hubert-pretrain',
  description:
    'Pretrain HuBERT: list the audio, make k-means labels, and train. Repeat the command to continue; ' +
    'a flag left out keeps its earlier value. <n,…> takes a value for each iteration, and --no-NAME turns a switch off.',
  table: PRETRAIN_SETTINGS,
  common: 'dataset root-path exp-dir recipe budget model-name max-updates iterations init-from gpus export dry-run',
  examples: [
    'hubert-pretrain --dataset folder --root-path speech --recipe fast --budget 24h',
    'hubert-pretrain --dataset librispeech --root-path data --recipe base --gpus 8',
  ],
  work: async (options, control) => (await import('../pipeline/pretrain/pretrain.js')).pretrain(options, control),
  finish: printResult,
});

function printResult(result: PretrainResult): void {
  const runs = result.iterations.map(
    ({ iteration, labels, checkpoint, verdict }): Row =>
      checkpoint && verdict
        ? runRow(`Iteration ${iteration}`, { checkpoint, verdict })
        : [`Labels ${iteration}`, shortPath(labels)],
  );
  printRows([
    ...runs,
    ...outputRows(result),
    ...(result.forecast ?? []).flatMap((forecast) => forecastRows(`Iteration ${forecast.iteration}`, forecast)),
  ]);
}
