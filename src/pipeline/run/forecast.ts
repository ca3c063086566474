// --dry-run: a few real updates on the real audio, and what the whole run would then cost. Nothing is saved.

import { statfsSync } from 'node:fs';
import type { Context } from '../../engine/context.js';
import { RUNS_BEFORE_REPLAY } from '../../engine/recording.js';
import { batchesPerUpdate, type LoopSettings, type MachineSettings } from '../../settings/common.js';
import { sum } from '../../support/collections.js';
import { StoppedError } from '../../support/errors.js';
import { totalSeconds } from '../../support/frames.js';
import { Optimizer } from '../../train/optimizers/optimizer.js';
import { closeTraining, type Training } from '../../train/tasks/task.js';
import { Updates } from '../../train/updates.js';
import { fillingSeconds, pieceSamples } from './continue.js';
import { countByPart } from './model.js';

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

/** A forecast with the parts that a budget needs, in seconds. */
export interface Timing extends RunForecast {
  /** For a second of audio, with no backward pass. */
  forwardSeconds: number;
  validationSeconds: number;
  /** What frozen layers take to hear all the audio once. */
  firstPassSeconds: number;
}

/** After the warm-up, timing ends after `most` rounds, or after `least` once all has taken `seconds`. */
const ROUNDS = { least: 2, most: 200, seconds: 10 };
/** The forward pass's share of a training step. */
const FORWARD_SHARE = 1 / 3;

type Settings = LoopSettings & MachineSettings & { expDir: string };

/** Closes the training. With `seconds`, it times as many updates as those hold. */
export async function forecastRun(
  training: Training,
  settings: Settings,
  validLengths: ArrayLike<number>,
  context: Context,
  seconds?: number,
): Promise<Timing> {
  const { expDir, maxUpdates, validInterval, emaDecay, keepBest } = settings;
  const { description, trainLayers } = training.learner.options;
  const { trained, frozen } = countByPart(description, trainLayers);
  const limits = seconds === undefined ? ROUNDS : { ...ROUNDS, seconds, most: Number.POSITIVE_INFINITY };
  const { roundSeconds, stepSeconds, audioSeconds } = await timeRounds(training, settings, limits, context).finally(
    () => closeTraining(training),
  );
  const batches = batchesPerUpdate(settings);
  const secondsPerUpdate = Math.ceil(batches / context.ranks.size) * roundSeconds + stepSeconds;
  const forwardSeconds = (FORWARD_SHARE * roundSeconds) / audioSeconds;
  const validations = Math.ceil(maxUpdates / validInterval);
  const validationSeconds = totalSeconds(validLengths) * forwardSeconds;
  const { firstPass, feed } = training;
  const heard = (feed.epochSamples + sum(validLengths)) / context.ranks.size;
  const firstPassSeconds = firstPass?.samples ? (heard * firstPass.seconds) / firstPass.samples : 0;
  const { bavail, bsize } = statfsSync(expDir);
  return {
    ...{ secondsPerUpdate, forwardSeconds, validationSeconds, firstPassSeconds },
    audioPerSecond: ((audioSeconds / context.ranks.size) * batches) / secondsPerUpdate,
    trainingSeconds: firstPassSeconds + maxUpdates * secondsPerUpdate + validations * validationSeconds,
    memoryBytes: 1024 * process.resourceUsage().maxRSS,
    deviceBytes: context.engine.memory().peakDeviceBytes,
    fillingSeconds: fillingSeconds(settings, description, context),
    // The latest two, the best, and one being written.
    diskBytes: 4 * (frozen + (3 + keepBest) * trained * (emaDecay > 0 ? 4 : 3)),
    freeDiskBytes: bavail * bsize,
  };
}

/**
 * Means for a round of one batch on each rank, and for the optimiser's step. It times what training will do: rounds
 * are replayed if they can be, and the host waits for the device only at the end of a stretch.
 */
async function timeRounds(
  training: Training,
  settings: Settings,
  { least, most, seconds }: typeof ROUNDS,
  context: Context,
): Promise<{ roundSeconds: number; stepSeconds: number; audioSeconds: number }> {
  const { engine, ranks } = context;
  const { learner } = training;
  const optimizer = new Optimizer(engine, learner.parameters, {
    ...settings,
    groups: learner.groups,
    scalesLoss: engine.info.precision === 'fp16',
  });
  const options = {
    batchesPerUpdate: ranks.size,
    pieceSamples: pieceSamples(settings, learner.options.description, context),
  };
  const updates = new Updates(training, optimizer, { epoch: 0, index: 0 }, options, context);
  let [done, clock, audio] = [0, 0, 0];
  const launch = async (): Promise<void> => {
    context.report({ type: 'progress', task: 'Timing', done: done++, unit: 'updates' });
    // As the last update, when no more is frozen than for good.
    const launched = await updates.launch(settings.maxUpdates);
    if (!launched) throw new StoppedError('Stopped while timing. Run the same command to start again.');
    [clock, audio] = [launched.clock, audio + launched.audioSeconds];
  };
  // What is done only once for each utterance is no part of an update's cost.
  const now = (): number => performance.now() / 1000 - (training.firstPass?.seconds ?? 0);
  const secondsFor = async (work: () => void | Promise<void>): Promise<number> => {
    const since = now();
    await work();
    await updates.settle();
    // Reading anything waits for the device.
    optimizer.read();
    return now() - since;
  };

  try {
    await learner.initialize(context);
    await secondsFor(async () => {
      while (done < (updates.replay ? RUNS_BEFORE_REPLAY : 1)) await launch();
    });
    [done, audio] = [0, 0];
    const all = await secondsFor(async () => {
      while (done < most && (done < least || clock < seconds)) await launch();
    });
    const everything = new Set(
      learner.parameters.shapes.map(({ name }) => name).filter((name) => learner.trains(name, settings.maxUpdates)),
    );
    const stepSeconds = Math.min(all / done / 2, await secondsFor(() => updates.step(() => everything)));
    return { roundSeconds: all / done - stepSeconds, stepSeconds, audioSeconds: audio / done };
  } finally {
    await updates.close();
  }
}
