import type { Metrics, Sums } from './tasks/task.js';

/** The sums of the updates since the last line of metrics. Checkpoints hold it, so a resumed run logs the same. */
export interface Meter {
  updates: number;
  seconds: number;
  gradientNorms: number;
  sums: Record<string, number>;
}

export function emptyMeter(): Meter {
  return { updates: 0, seconds: 0, gradientNorms: 0, sums: {} };
}

export function addUpdate(meter: Meter, sums: Sums, gradientNorm: number, seconds: number): void {
  meter.updates++;
  meter.seconds += seconds;
  meter.gradientNorms += gradientNorm;
  for (const [name, value] of Object.entries(sums)) meter.sums[name] = (meter.sums[name] ?? 0) + value;
}

/** Means for one update. */
export function meterMetrics({ updates, seconds, gradientNorms, sums }: Meter): Metrics {
  return {
    grad_norm: gradientNorms / updates,
    audio_seconds: sums.audioSeconds / updates,
    audio_per_second: sums.audioSeconds / seconds,
    data_seconds: sums.dataSeconds / updates,
    compute_seconds: Math.max(0, seconds - sums.dataSeconds) / updates,
    ...(sums.peakSeconds > 0 ? { peak_share: sums.peakSeconds / seconds } : {}),
  };
}
