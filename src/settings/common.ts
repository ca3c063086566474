// The settings that several commands share, and what follows from those of any training run.

import type { Selection } from '../checkpoints/find.js';
import { DEVICES, ENGINE_NAMES } from '../engine/choose.js';
import { PRECISIONS } from '../engine/engine.js';
import { EXPORT_FORMATS } from '../export/options.js';
import { LETTER_CASES, PUNCTUATION_RULES } from '../model/vocabulary.js';
import { UsageError } from '../support/errors.js';
import { OPTIMIZERS } from '../train/optimizers/optimizer.js';
import { SCHEDULES } from '../train/schedule.js';
import { type NamesWith, option, type Resolved, section } from './table.js';
import * as is from './values.js';

const run = section({ group: 'The run:' });

export const RUN_SETTINGS = {
  expDir: run(is.folder, 'the folder that holds the experiment', { default: 'exp' }),
  config: run(is.file, 'a TOML file of settings, which flags override'),
  export: run(is.several(is.choice(EXPORT_FORMATS), 'formats'), 'export the final model in these formats', {
    change: 'free',
    default: [],
  }),
  maxTime: run(is.duration, 'save and stop after this long, such as 3h50m'),
  dryRun: run(is.toggle, 'only forecast the time, memory and disk space needed'),
};

export const SELECT = option(
  is.optional(is.choice<Selection>(['latest', 'best', 'ema'])),
  "which of an experiment's checkpoints to use (default: the best of fine-tuning, or the latest of pretraining)",
  { default: null },
);

export const TEXT_SETTINGS = {
  tier: option(
    is.optional(is.repeated(is.text('name'))),
    'the tiers of ELAN or Praat files that hold the transcript, such as "tx@*"; may be repeated',
    { default: null },
  ),
  letterCase: option(is.choice(LETTER_CASES), 'the case to write in (default: upper if all the text is, else lower)'),
  punctuation: option(is.choice(PUNCTUATION_RULES), 'what to do with punctuation in the text (default: remove)'),
};

const update = section({ group: 'Optimiser and batches:', change: 'fixed', each: true });

/** The defaults are the pretraining recipe's. */
export const UPDATE_SETTINGS = {
  maxUpdates: update(is.whole(1), 'the number of updates to train for (default: 250000 on MFCC labels, else 400000)'),
  warmupUpdates: update(is.whole(0), 'the updates of learning-rate warm-up (default: 32000, or 8% of a short run)'),
  learningRate: update(is.positive, 'the peak learning rate (default: 5e-4; 1e-3 for tiny; a tenth with --init-from)'),
  schedule: update(is.choice(SCHEDULES), 'the learning-rate schedule after the warm-up', { default: 'linear-decay' }),
  holdUpdates: update(is.whole(0), 'the updates that tri-stage spends at its peak (default: 40% of the run)'),
  optimizer: update(is.choice(OPTIMIZERS), 'the optimiser', { default: 'adamw' }),
  betas: update(is.betas, "Adam's betas", { default: [0.9, 0.98] }),
  eps: update(is.positive, "Adam's epsilon", { default: 1e-6 }),
  weightDecay: update(is.nonNegative, 'the weight decay', { default: 0.01 }),
  clipNorm: update(is.nonNegative, 'clip the gradient to this norm; 0 turns clipping off', { default: 10 }),
  secondsPerBatch: update(is.between(0.025, 20_000), 'the seconds of audio in a batch (default: 87.5; 16 for tiny)'),
  secondsPerUpdate: update(
    is.between(0.025, 1e6),
    'accumulate gradients over this many seconds of audio (default: one batch for each GPU or process)',
  ),
  emaDecay: update(is.belowOne, 'keep and validate a moving average of the weights with this decay, such as 0.999', {
    change: 'free',
    default: 0,
  }),
  seed: update(is.whole(0, 2 ** 32 - 1), 'the random seed', { default: 1337 }),
};

const watch = section({ group: 'Checkpoints and metrics:', change: 'free', each: true });

export const WATCH_SETTINGS = {
  validInterval: watch(is.whole(1), 'the updates between validations (default: a tenth of the run, from 100 to 5000)'),
  checkpointInterval: watch(is.whole(1), 'the most updates between checkpoints', { default: 5000 }),
  logInterval: watch(is.whole(1), 'the updates between lines of metrics (default: a 200th of the run, at most 100)'),
  keepBest: watch(is.whole(0), 'how many of the best checkpoints to keep, beside the latest two', { default: 3 }),
};

const computing = section({ group: 'Hardware:', change: 'free' });
const place = section({ group: 'Hardware:' });
const cluster = section({ group: 'Several machines (not needed under torchrun or srun):' });

/** Those of any command that computes. */
export const COMPUTE_SETTINGS = {
  device: computing(is.choice(DEVICES), 'the device to compute on', { default: 'auto' }),
  engine: computing(is.choice(ENGINE_NAMES), 'compute with libtorch or with TensorFlow.js', { default: 'auto' }),
  threads: computing(is.whole(1, 4096), 'the CPU threads of each process (default: its share of the cores)'),
  cacheDir: place(is.folder, 'where libtorch and its compiled binding are kept (default: ~/.cache/hubert-pretrain)'),
  libtorch: place(is.folder, 'a copy of libtorch to use, instead of finding or installing one'),
};

/** Those of any command that can share its work among processes. */
export const PARALLEL_SETTINGS = {
  gpus: computing(is.whole(1, 64), "how many of this machine's GPUs to use (default: 1)"),
  ranks: computing(is.whole(1, 256), 'the number of processes, when computing on the CPU (default: 1)'),
  precision: computing(
    is.choice(['auto', ...PRECISIONS]),
    'the floating-point precision; auto is bf16 on a GPU that has it, fp16 on others, and fp32 on a CPU',
    { default: 'auto' },
  ),
  workers: computing(is.whole(1, 256), 'the threads that decode audio in each process (default: up to 4 in training)'),
  ...COMPUTE_SETTINGS,
  numNodes: cluster(is.whole(1, 4096), 'the number of machines', { default: 1 }),
  nodeRank: cluster(is.whole(0, 4095), 'the number of this machine, counted from 0'),
  masterAddr: cluster(is.text('host'), 'the address of machine 0'),
  masterPort: cluster(is.whole(1, 65_535), 'the port on machine 0 (default: 29500)'),
  rankTimeout: cluster(is.duration, 'how long to wait for a silent process, in seconds or as 10m', { default: 600 }),
};

export const MACHINE_SETTINGS = {
  ...PARALLEL_SETTINGS,
  precision: computing(
    is.choice(['auto', ...PRECISIONS, 'int16']),
    'the precision; auto is bf16 on a GPU that has it, fp16 on others, and int16 or fp32 on a CPU',
    { default: 'auto' },
  ),
  activationCheckpointing: computing(is.toggle, 'recompute activations, to save memory', { default: false }),
  secondsPerPiece: computing(is.positive, 'the seconds in a micro-batch (default: 16 on a CPU; what fits on a GPU)'),
};

type UnsetMachine = Exclude<keyof typeof MACHINE_SETTINGS, NamesWith<typeof MACHINE_SETTINGS, { default: unknown }>>;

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
