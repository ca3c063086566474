// What pretraining would cost, for --dry-run and --budget: each iteration's training, and its labels.

import { readManifest } from '../../data/manifest.js';
import type { Context } from '../../engine/context.js';
import type { IterationPlan } from '../../settings/resolve-pretrain.js';
import { SAMPLE_RATE, totalSeconds } from '../../support/frames.js';
import { SPLITS } from '../../support/layout.js';
import { forecastRun, type RunForecast } from '../run/forecast.js';
import type { DecodedCorpus } from './decoded.js';
import { pretraining } from './training.js';

export interface Forecast extends RunForecast {
  iteration: number;
  /** For labels from a model's layer. MFCC labels take about as long as decoding the corpus. */
  labellingSeconds?: number;
}

export async function forecast(
  plans: readonly IterationPlan[],
  corpus: DecodedCorpus,
  context: Context,
): Promise<Forecast[]> {
  const forecasts: Forecast[] = [];
  for (const plan of plans) {
    const { run, labelling } = await timeIteration(plan, corpus, context);
    const labellingSeconds = plan.settings.featureType === 'hubert' ? labelling : undefined;
    forecasts.push({ iteration: plan.iteration, ...run, labellingSeconds });
  }
  return forecasts;
}

/** Beside the run's forecast: the seconds of one validation, of labelling by a layer, and of an epoch's audio. */
export async function timeIteration(
  plan: IterationPlan,
  corpus: DecodedCorpus,
  context: Context,
  seconds?: number,
): Promise<{ run: RunForecast; validation: number; labelling: number; audioPerEpoch: number }> {
  const { settings } = plan;
  const { expDir, numClasses, featureType } = settings;
  // The labels may not exist yet, and their values have no bearing on speed.
  const labels = { has: () => true, read: (_: number, __: number, n: number) => new Int32Array(n) };
  const [train, valid] = SPLITS.map((split) => ({ manifest: readManifest(expDir, split), labels }));
  const decoded = await corpus.open(settings);
  const training = pretraining({ ...plan, start: undefined }, { splits: { train, valid }, decoded }, context);
  const audioPerEpoch = training.feed.epochSamples / SAMPLE_RATE;
  const { forwardSeconds, ...run } = await forecastRun(training, settings, valid.manifest.lengths, context, seconds);
  const validAudio = totalSeconds(valid.manifest.lengths);
  const audio = totalSeconds(train.manifest.lengths) + validAudio;
  const labelBytes = audio * (featureType === 'mfcc' ? 100 : 50) * `${numClasses - 1} `.length;
  return {
    run: {
      ...run,
      // A dry run has decoded only the first minutes.
      memoryBytes: run.memoryBytes + (decoded?.memoryBytes ?? 0),
      diskBytes: run.diskBytes + labelBytes + (decoded?.diskBytes ?? 0),
    },
    ...{ validation: validAudio * forwardSeconds, labelling: audio * forwardSeconds, audioPerEpoch },
  };
}
