import type { StoredModel } from '../checkpoints/stored-model.js';
import { type Instance, initialValues } from '../model/weights.js';
import { type Monitor, stopIfAsked } from '../support/events.js';

/** Fills a model from `source` where `takes` says so and it has the weight, and from the seed elsewhere. */
export async function writeStartingWeights(
  { specs, parameters }: Instance<unknown>,
  seed: number,
  monitor: Monitor,
  source?: { model: StoredModel; takes(name: string): boolean },
): Promise<void> {
  for (const [i, { name }] of specs.entries()) {
    const isTaken = source?.takes(name) && source.model.has(name);
    parameters.write(name, isTaken ? (source?.model.read(name) as Float32Array) : initialValues(specs, name, seed));
    monitor.report({ type: 'progress', task: 'Initialising', done: i + 1, total: specs.length, unit: 'tensors' });
    await stopIfAsked(monitor);
  }
}
