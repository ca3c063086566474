// --dry-run: a few real updates on the real audio, and what the whole run would then cost. Nothing is saved.
import { statfsSync } from 'node:fs';
import { readManifest } from '../../data/manifest.js';
import type { Context } from '../../engine/context.js';
import { batchesPerUpdate } from '../../settings/common.js';
import type { IterationPlan } from '../../settings/resolve-pretrain.js';
import { StoppedError } from '../../support/errors.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { SPLITS } from '../../support/layout.js';
import { Gradients } from '../../train/gradients.js';
import { Optimizer } from '../../train/optimizers/optimizer.js';
import { closeTraining, type Training } from '../../train/tasks/task.js';
import { pieceSamples } from '../run/continue.js';
import { countParameters } from '../run/model.js';
import { modelOf, pretraining } from './training.js';

export interface Forecast {
  iteration: number;
  audioPerSecond: number;
  secondsPerUpdate: number;
  /** Updates and validations. */
  trainingSeconds: number;
  /** For labels from a model's layer. MFCC labels take about as long as decoding the corpus. */
  labellingSeconds?: number;
  /** For each rank: the most so far, so a later iteration's figure includes the earlier ones'. */
  memoryBytes: number;
  deviceBytes?: number;
  diskBytes: number;
  freeDiskBytes: number;
}

/** One round warms up. Timing ends after `most` more, or after `least` once it has taken `seconds`. */
const ROUNDS = { least: 2, most: 20, seconds: 10 };
/** The forward pass's share of a training step. */
const FORWARD_SHARE = 1 / 3;

export async function forecast(plans: readonly IterationPlan[], context: Context): Promise<Forecast[]> {
  const forecasts: Forecast[] = [];
  for (const plan of plans) {
    const { settings } = plan;
    const { expDir, numClasses, maxUpdates } = settings;
    // The labels may not exist yet, and their values have no bearing on speed.
    const labels = { has: () => true, read: (_: number, __: number, n: number) => new Int32Array(n) };
    const [train, valid] = SPLITS.map((split) => ({ manifest: readManifest(expDir, split), labels }));
    const training = pretraining({ ...plan, start: undefined }, { splits: { train, valid } }, context);
    const { roundSeconds, stepSeconds, audioSeconds } = await timeRounds(training, plan, context).finally(() =>
      closeTraining(training),
    );

    const batches = batchesPerUpdate(settings);
    const secondsPerUpdate = Math.ceil(batches / context.ranks.size) * roundSeconds + stepSeconds;
    const [trainAudio, validAudio] = [train, valid].map(({ manifest }) => sum(manifest.lengths) / SAMPLE_RATE);
    const forwardSeconds = (FORWARD_SHARE * roundSeconds) / audioSeconds;
    const labelCount = (trainAudio + validAudio) * (settings.featureType === 'mfcc' ? 100 : 50);
    const checkpointBytes = 4 * countParameters(modelOf(plan)) * (settings.emaDecay > 0 ? 4 : 3);
    const { bavail, bsize } = statfsSync(expDir);
    forecasts.push({
      iteration: plan.iteration,
      audioPerSecond: ((audioSeconds / context.ranks.size) * batches) / secondsPerUpdate,
      secondsPerUpdate,
      trainingSeconds:
        maxUpdates * secondsPerUpdate + Math.ceil(maxUpdates / settings.validInterval) * validAudio * forwardSeconds,
      labellingSeconds: settings.featureType === 'hubert' ? (trainAudio + validAudio) * forwardSeconds : undefined,
      memoryBytes: 1024 * process.resourceUsage().maxRSS,
      deviceBytes: context.engine.memory().peakDeviceBytes,
      // The latest two, the best, and one being written.
      diskBytes: (3 + settings.keepBest) * checkpointBytes + labelCount * `${numClasses - 1} `.length,
      freeDiskBytes: bavail * bsize,
    });
  }
  return forecasts;
}

/** Means for a round of one batch on each rank, and for the optimiser's step. */
async function timeRounds(
  training: Training,
  { iteration, settings }: IterationPlan,
  context: Context,
): Promise<{ roundSeconds: number; stepSeconds: number; audioSeconds: number }> {
  const { engine, ranks } = context;
  const { learner } = training;
  const gradients = new Gradients(
    training,
    { epoch: 0, index: 0 },
    ranks.size,
    pieceSamples(settings, context),
    context,
  );
  const optimizer = new Optimizer(learner.parameters, { ...settings, groups: learner.groups, scalesLoss: false });
  const rounds: { round: number; step: number; audio: number }[] = [];
  try {
    await learner.initialize(context);
    for (let k = 1, clock = 0; k <= 1 + ROUNDS.most && (k <= 1 + ROUNDS.least || clock < ROUNDS.seconds); k++) {
      const status = `iteration ${iteration}`;
      context.report({ type: 'progress', task: 'Timing', done: k - 1, unit: 'updates', status });
      const start = performance.now();
      const gradient = await gradients.next(k, 1);
      if (!gradient) throw new StoppedError('The dry run was stopped.');
      const middle = performance.now();
      if (Number.isFinite(gradient.scaledNorm))
        optimizer.step(1, gradient.used, gradient.scaledNorm, gradient.sums.count);
      // Reading anything waits for the step to end.
      engine.scope(() => engine.read(engine.weightedSum([])));
      if (k > 1)
        rounds.push({ round: middle - start, step: performance.now() - middle, audio: gradient.sums.audioSeconds });
      clock = gradient.clock;
    }
  } finally {
    await gradients.close();
  }
  const mean = (name: 'round' | 'step' | 'audio'): number => sum(rounds.map((round) => round[name])) / rounds.length;
  return { roundSeconds: mean('round') / 1000, stepSeconds: mean('step') / 1000, audioSeconds: mean('audio') };
}

function sum(values: ArrayLike<number>): number {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i];
  return total;
}
