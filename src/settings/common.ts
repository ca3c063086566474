// The settings of any training run, whatever its task.

import { DEVICES, ENGINE_NAMES } from '../engine/choose.js';
import { PRECISIONS } from '../engine/engine.js';
import { EXPORT_FORMATS } from '../export/options.js';
import { UsageError } from '../support/errors.js';
import { OPTIMIZERS } from '../train/optimizers/optimizer.js';
import { SCHEDULES } from '../train/schedule.js';
import { type Resolved, section } from './table.js';
import * as is from './values.js';

const run = section({ group: 'The run:', change: 'call' });

export const RUN_SETTINGS = {
  expDir: run(is.text('dir', 'path'), 'the experiment folder, where everything is written', { default: 'exp' }),
  config: run(is.text('file', 'path'), 'a TOML file of settings; flags override it'),
  export: run(is.several(is.choice(EXPORT_FORMATS), 'formats'), 'export the final model', {
    change: 'free',
    default: [],
  }),
  maxTime: run(is.duration, 'save and stop after this long, such as 3h50m'),
  dryRun: run(is.toggle, 'time a few updates, and forecast time, memory and disk'),
};

const update = section({ group: 'Updates:', change: 'fixed', each: true });

/** The defaults are the pretraining recipe's. */
export const UPDATE_SETTINGS = {
  maxUpdates: update(is.whole(1), 'updates to make (default: 250000 on MFCC labels, else 400000)'),
  warmupUpdates: update(is.whole(0), 'updates of rising learning rate (default: 32000, or 8% of a short run)'),
  learningRate: update(is.positive, 'peak learning rate (default: 5e-4; 1e-3 for tiny; a tenth with --init-from)'),
  schedule: update(is.choice(SCHEDULES), 'what follows the warm-up', { default: 'linear-decay' }),
  holdUpdates: update(is.whole(0), 'updates that tri-stage spends at the peak (default: 40% of the run)'),
  optimizer: update(is.choice(OPTIMIZERS), 'the optimiser', { default: 'adamw' }),
  betas: update(is.betas, "Adam's betas", { default: [0.9, 0.98] }),
  eps: update(is.positive, "Adam's epsilon", { default: 1e-6 }),
  weightDecay: update(is.nonNegative, 'weight decay', { default: 0.01 }),
  clipNorm: update(is.nonNegative, 'the most that the norm of a gradient may be; 0 is no limit', { default: 10 }),
  secondsPerBatch: update(is.between(0.025, 20_000), 'audio in one batch (default: 87.5; 16 for tiny)'),
  secondsPerUpdate: update(
    is.between(0.025, 1e6),
    'audio in one update, on any hardware (default: a batch for each rank)',
  ),
  emaDecay: update(is.belowOne, 'keep and validate a moving average of the weights, such as 0.999', {
    change: 'free',
    default: 0,
  }),
  seed: update(is.whole(0, 2 ** 32 - 1), 'the source of all randomness', { default: 1337 }),
};

const watch = section({ group: 'Checkpoints and metrics (intervals are in updates):', change: 'free', each: true });

export const WATCH_SETTINGS = {
  validInterval: watch(is.whole(1), 'between validations (default: a tenth of the run, from 100 to 5000)'),
  checkpointInterval: watch(is.whole(1), 'between checkpoints, beside one at each validation and each half hour', {
    default: 5000,
  }),
  logInterval: watch(is.whole(1), 'between lines of metrics (default: a 200th of the run, at most 100)'),
  keepBest: watch(is.whole(0), 'how many of the best checkpoints to keep, beside the latest two', { default: 3 }),
};

const computing = section({ group: 'Computing:', change: 'free' });
const cluster = section({ group: 'Several machines (not needed under torchrun or srun):', change: 'call' });

export const MACHINE_SETTINGS = {
  device: computing(is.choice(DEVICES), 'where to compute', { default: 'auto' }),
  gpus: computing(is.whole(1, 64), 'GPUs to use on this machine (default: 1, if there is one)'),
  ranks: computing(is.whole(1, 256), 'processes to compute in on the CPU (default: 1)'),
  precision: computing(
    is.choice(['auto', ...PRECISIONS]),
    'auto is bf16 on a card that has it, else fp16; fp32 on a CPU',
    {
      default: 'auto',
    },
  ),
  activationCheckpointing: computing(is.toggle, 'compute each layer twice, to save memory', { default: false }),
  secondsPerPiece: computing(is.positive, 'the most audio computed at once (default: 16 on a CPU; what fits on a GPU)'),
  engine: computing(is.choice(ENGINE_NAMES), 'what to compute with', { default: 'auto' }),
  threads: computing(is.whole(1, 4096), 'CPU threads for each rank (default: its share of the cores)'),
  workers: computing(is.whole(1, 256), 'threads that decode audio, for each rank (default: up to 4 in training)'),
  cacheDir: computing(
    is.text('dir', 'path'),
    'where libtorch and its binding are kept (default: ~/.cache/hubert-pretrain)',
    {
      change: 'call',
    },
  ),
  libtorch: computing(is.text('dir', 'path'), 'a copy of libtorch to use, instead of finding or installing one', {
    change: 'call',
  }),
  numNodes: cluster(is.whole(1, 4096), 'how many machines', { default: 1 }),
  nodeRank: cluster(is.whole(0, 4095), 'which of them this is, from 0'),
  masterAddr: cluster(is.text('host'), 'the address of machine 0'),
  masterPort: cluster(is.whole(1, 65_535), 'its port (default: 29500)'),
  rankTimeout: cluster(is.duration, 'how long to wait for a rank that does not answer, in seconds or as 10m', {
    default: 600,
  }),
};

type UnsetMachine =
  | 'gpus'
  | 'ranks'
  | 'secondsPerPiece'
  | 'threads'
  | 'workers'
  | 'cacheDir'
  | 'libtorch'
  | 'nodeRank'
  | 'masterAddr'
  | 'masterPort';

/** The settings of any run that may stay unset. */
export type Unset = 'config' | 'maxTime' | UnsetMachine;
export type MachineSettings = Resolved<typeof MACHINE_SETTINGS, UnsetMachine>;
export type LoopSettings = Resolved<typeof UPDATE_SETTINGS & typeof WATCH_SETTINGS, never>;

type Derived = 'holdUpdates' | 'validInterval' | 'logInterval' | 'secondsPerBatch' | 'secondsPerUpdate';

/** What follows from the length of the run and the size of a batch. */
export function resolveLoop(
  given: Partial<LoopSettings> & { maxUpdates: number },
  defaultBatch: number,
  ranks: number,
): Pick<LoopSettings, Derived> {
  const {
    maxUpdates,
    holdUpdates = given.schedule === 'tri-stage' ? Math.round(0.4 * maxUpdates) : 0,
    validInterval = defaultValidInterval(maxUpdates),
    logInterval = Math.min(100, Math.ceil(maxUpdates / 200)),
    secondsPerBatch = Math.min(defaultBatch, given.secondsPerUpdate ?? defaultBatch),
    secondsPerUpdate = ranks * secondsPerBatch,
  } = given;
  if (secondsPerUpdate < secondsPerBatch) {
    throw new UsageError(
      `--seconds-per-update ${secondsPerUpdate} is less than --seconds-per-batch ${secondsPerBatch}. ` +
        'An update is one or more batches: raise the first, or lower the second.',
    );
  }
  return { holdUpdates, validInterval, logInterval, secondsPerBatch, secondsPerUpdate };
}

export function defaultValidInterval(maxUpdates: number): number {
  return Math.min(5000, Math.max(100, Math.ceil(maxUpdates / 10)));
}

export function batchesPerUpdate({ secondsPerUpdate, secondsPerBatch }: LoopSettings): number {
  return Math.round(secondsPerUpdate / secondsPerBatch);
}
