// Our side of bench/fast.ts, in a process of its own: fast-trial.js TRIAL_JSON. Prints `timing`, and then a line of JSON.
import { chooseEngine } from '../dist/engine/choose.js';
import type { Precision } from '../dist/engine/engine.js';
import { openChosen } from '../dist/engine/open.js';
import { packagePath } from '../dist/support/package.js';
import { FAST_SIZES, type FastSize, type Stretch, timeFastRun } from './fast-run.js';
import { QUIET } from './speech.js';

export interface FastTrial extends Stretch {
  size: FastSize;
  device: 'cpu' | 'cuda';
  precision: Precision | 'int16';
  /** The demo's corpus and labels are made here once. */
  expDir: string;
}

const trial: FastTrial = JSON.parse(process.argv[2]);
const { size, device, precision, expDir, updates } = trial;
const context = await openChosen(
  await chooseEngine({ engine: 'torch', device, precision }, {}, QUIET),
  undefined,
  QUIET,
);
// The stretch then starts and ends where the host has waited for the card.
const options = { ...FAST_SIZES[size], dataset: 'demo' as const, expDir, export: [], logInterval: updates };
const { seconds } = await timeFastRun(packagePath('.'), options, { warmup: updates, updates }, context, () =>
  console.log('timing'),
);
console.log(JSON.stringify({ seconds: [seconds] }));
