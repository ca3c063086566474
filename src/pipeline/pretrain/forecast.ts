// --dry-run of pretraining: each iteration's training, and its labels.
import { readManifest } from '../../data/manifest.js';
import type { Context } from '../../engine/context.js';
import type { IterationPlan } from '../../settings/resolve-pretrain.js';
import { SPLITS } from '../../support/layout.js';
import { forecastRun, type RunForecast, secondsOf } from '../run/forecast.js';
import { pretraining } from './training.js';

export interface Forecast extends RunForecast {
  iteration: number;
  /** For labels from a model's layer. MFCC labels take about as long as decoding the corpus. */
  labellingSeconds?: number;
}

export async function forecast(plans: readonly IterationPlan[], context: Context): Promise<Forecast[]> {
  const forecasts: Forecast[] = [];
  for (const plan of plans) {
    const { iteration, settings } = plan;
    const { expDir, numClasses, featureType } = settings;
    // The labels may not exist yet, and their values have no bearing on speed.
    const labels = { has: () => true, read: (_: number, __: number, n: number) => new Int32Array(n) };
    const [train, valid] = SPLITS.map((split) => ({ manifest: readManifest(expDir, split), labels }));
    const training = pretraining({ ...plan, start: undefined }, { splits: { train, valid } }, context);
    const { forwardSeconds, ...run } = await forecastRun(training, settings, valid.manifest.lengths, context);
    const audio = secondsOf(train.manifest.lengths) + secondsOf(valid.manifest.lengths);
    forecasts.push({
      ...{ iteration, ...run },
      labellingSeconds: featureType === 'hubert' ? audio * forwardSeconds : undefined,
      diskBytes: run.diskBytes + audio * (featureType === 'mfcc' ? 100 : 50) * `${numClasses - 1} `.length,
    });
  }
  return forecasts;
}
