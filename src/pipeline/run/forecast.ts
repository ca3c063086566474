// --dry-run: a few real updates on the real audio, and what the whole run would then cost. Nothing is saved.
import { statfsSync } from 'node:fs';
import type { Context } from '../../engine/context.js';
import { batchesPerUpdate, type LoopSettings, type MachineSettings } from '../../settings/common.js';
import { StoppedError } from '../../support/errors.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { Gradients } from '../../train/gradients.js';
import { Optimizer } from '../../train/optimizers/optimizer.js';
import { closeTraining, type Training } from '../../train/tasks/task.js';
import { fillingSeconds, pieceSamples } from './continue.js';
import { countParameters } from './model.js';

export interface RunForecast {
  audioPerSecond: number;
  secondsPerUpdate: number;
  /** Updates and validations. */
  trainingSeconds: number;
  /** For each rank: the most so far, so a later iteration's figure includes the earlier ones'. */
  memoryBytes: number;
  deviceBytes?: number;
  /** The audio in a batch that would about fill the GPU. */
  fillingSeconds?: number;
  diskBytes: number;
  freeDiskBytes: number;
}

/** Timing ends after `most` rounds, or after `least` once it has taken `seconds`. The first quarter only warms up. */
const ROUNDS = { least: 3, most: 24, seconds: 10 };
/** The forward pass's share of a training step. */
const FORWARD_SHARE = 1 / 3;

type Settings = LoopSettings & MachineSettings & { expDir: string };

/**
 * Closes the training. `forwardSeconds` is what a second of audio takes with no backward pass. With `seconds`, it
 * times as many updates as those hold.
 */
export async function forecastRun(
  training: Training,
  settings: Settings,
  validLengths: ArrayLike<number>,
  context: Context,
  seconds?: number,
): Promise<RunForecast & { forwardSeconds: number }> {
  const { expDir, maxUpdates, validInterval, emaDecay, keepBest } = settings;
  const { description } = training.learner.options;
  const limits = seconds === undefined ? ROUNDS : { ...ROUNDS, seconds, most: Number.POSITIVE_INFINITY };
  const { roundSeconds, stepSeconds, audioSeconds } = await timeRounds(training, settings, limits, context).finally(
    () => closeTraining(training),
  );
  const batches = batchesPerUpdate(settings);
  const secondsPerUpdate = Math.ceil(batches / context.ranks.size) * roundSeconds + stepSeconds;
  const forwardSeconds = (FORWARD_SHARE * roundSeconds) / audioSeconds;
  const validations = Math.ceil(maxUpdates / validInterval);
  const { bavail, bsize } = statfsSync(expDir);
  return {
    ...{ secondsPerUpdate, forwardSeconds },
    audioPerSecond: ((audioSeconds / context.ranks.size) * batches) / secondsPerUpdate,
    trainingSeconds: maxUpdates * secondsPerUpdate + validations * secondsOf(validLengths) * forwardSeconds,
    memoryBytes: 1024 * process.resourceUsage().maxRSS,
    deviceBytes: context.engine.memory().peakDeviceBytes,
    fillingSeconds: fillingSeconds(settings, description, context),
    // The latest two, the best, and one being written.
    diskBytes: (3 + keepBest) * 4 * countParameters(description) * (emaDecay > 0 ? 4 : 3),
    freeDiskBytes: bavail * bsize,
  };
}

export function secondsOf(lengths: ArrayLike<number>): number {
  return sum(lengths) / SAMPLE_RATE;
}

/** Means for a round of one batch on each rank, and for the optimiser's step. */
async function timeRounds(
  training: Training,
  settings: Settings,
  { least, most, seconds }: typeof ROUNDS,
  context: Context,
): Promise<{ roundSeconds: number; stepSeconds: number; audioSeconds: number }> {
  const { engine, ranks } = context;
  const { learner } = training;
  const gradients = new Gradients(
    training,
    { epoch: 0, index: 0 },
    ranks.size,
    pieceSamples(settings, learner.options.description, context),
    context,
  );
  const optimizer = new Optimizer(learner.parameters, { ...settings, groups: learner.groups, scalesLoss: false });
  const rounds: { round: number; step: number; audio: number }[] = [];
  try {
    await learner.initialize(context);
    for (let k = 1, clock = 0; k <= most && (k <= least || clock < seconds); k++) {
      context.report({ type: 'progress', task: 'Timing', done: k - 1, unit: 'updates' });
      const start = performance.now();
      // As the last update, when no more is frozen than for good.
      const gradient = await gradients.next(settings.maxUpdates, 1);
      if (!gradient) throw new StoppedError('Stopped while timing. Run the same command to start again.');
      const middle = performance.now();
      if (Number.isFinite(gradient.scaledNorm))
        optimizer.step(1, gradient.used, gradient.scaledNorm, gradient.sums.count);
      // Reading anything waits for the step to end.
      engine.scope(() => engine.read(engine.weightedSum([])));
      rounds.push({ round: middle - start, step: performance.now() - middle, audio: gradient.sums.audioSeconds });
      clock = gradient.clock;
    }
  } finally {
    await gradients.close();
  }
  const warm = rounds.slice(Math.ceil(rounds.length / 4));
  const mean = (name: 'round' | 'step' | 'audio'): number => sum(warm.map((round) => round[name])) / warm.length;
  return { roundSeconds: mean('round') / 1000, stepSeconds: mean('step') / 1000, audioSeconds: mean('audio') };
}

function sum(values: ArrayLike<number>): number {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i];
  return total;
}
