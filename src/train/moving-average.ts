// An exponential moving average of the weights.
import type { Engine } from '../engine/engine.js';
import type { Parameters } from '../engine/parameters.js';

export const AVERAGE = 'average';

/** With no `decay`, the average starts as a copy of the weights. */
export function updateAverage(parameters: Parameters, decay = 0): void {
  parameters.blend(AVERAGE, 'weight', decay);
}

/** Runs `work` with the average in place of the weights, and tells it their mean distance. */
export async function withAverage<T>(
  engine: Engine,
  parameters: Parameters,
  work: (distance: number) => Promise<T>,
): Promise<T> {
  const [distance] = engine.scope(() => engine.read(parameters.meanDistance('weight', AVERAGE)));
  parameters.swap('weight', AVERAGE);
  try {
    return await work(distance);
  } finally {
    parameters.swap('weight', AVERAGE);
  }
}
