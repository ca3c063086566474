// The learning rate as a function of the update's number, so that a schedule has no state to save.

export const SCHEDULES = ['linear-decay', 'tri-stage', 'constant'] as const;

export interface Schedule {
  schedule: (typeof SCHEDULES)[number];
  /** The peak. */
  learningRate: number;
  warmupUpdates: number;
  maxUpdates: number;
  /** For tri-stage: the updates at the peak, and those of the decay, which by default takes the rest. */
  holdUpdates?: number;
  decayUpdates?: number;
}

/** Tri-stage starts and ends at these shares of the peak. */
const TRI_STAGE = { first: 0.01, last: 0.05 };

/** The rate of update `k`, counted from 1. 'linear-decay' is torchaudio's LinearDecayLRScheduler. */
export function learningRateAt(schedule: Schedule, k: number): number {
  return schedule.learningRate * shareOfPeak(schedule, k);
}

function shareOfPeak(options: Schedule, k: number): number {
  const { schedule, warmupUpdates: warmup, maxUpdates, holdUpdates: hold = 0 } = options;
  if (schedule === 'tri-stage') {
    if (k <= warmup) return TRI_STAGE.first + ((1 - TRI_STAGE.first) * k) / warmup;
    if (k <= warmup + hold) return 1;
    const decay = options.decayUpdates ?? maxUpdates - warmup - hold;
    return TRI_STAGE.last ** Math.min(1, (k - warmup - hold) / Math.max(1, decay));
  }
  if (k <= warmup) return k / warmup;
  if (schedule === 'constant') return 1;
  return k >= maxUpdates ? 0 : (maxUpdates - k) / (maxUpdates - warmup);
}
