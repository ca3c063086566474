// What planning needs to know of a model, without an engine.
import { type OpenOptions, openModel } from '../../checkpoints/open.js';
import { type ModelName, nearestSize } from '../../model/config.js';
import { declaredWeights, type Weights } from '../../model/weights.js';
import type { Source } from '../../settings/stored.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { elementCount } from '../../support/shapes.js';

export async function describeSource(reference: string, options: OpenOptions, monitor: Monitor): Promise<Source> {
  const model = await openModel(reference, options, monitor);
  try {
    return { encoder: model.encoder, head: model.head, fingerprint: model.fingerprint };
  } finally {
    model.close();
  }
}

/** The size whose defaults suit the model that `reference` names. A --model-name that says otherwise is refused. */
export function sizeOfSource({ encoder }: Source, reference: string | null, asked?: ModelName): ModelName {
  const size = nearestSize(encoder);
  if ((asked ?? size) === size) return size;
  throw new UsageError(`--model-name ${asked} is not the size of ${reference}. Leave it out.`);
}

export function countParameters(build: (weights: Weights) => unknown): number {
  return declaredWeights(build).reduce((sum, { shape }) => sum + elementCount(shape), 0);
}
