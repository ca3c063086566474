// What planning needs to know of a model, without an engine.

import { type OpenOptions, openModel } from '../../checkpoints/open.js';
import { Hubert, type ModelDescription } from '../../model/hubert.js';
import { declaredWeights } from '../../model/weights.js';
import type { StartingModel } from '../../settings/stored.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { elementCount } from '../../support/shapes.js';

export async function describeSource(
  reference: string,
  options: OpenOptions,
  monitor: Monitor,
): Promise<StartingModel> {
  const model = await openModel(reference, options, monitor);
  try {
    return { encoder: model.encoder, head: model.head, fingerprint: model.fingerprint };
  } finally {
    model.close();
  }
}

export function countParameters(description: ModelDescription): number {
  const declared = declaredWeights((weights) => new Hubert(description, weights));
  return declared.reduce((sum, { shape }) => sum + elementCount(shape), 0);
}

export function describeModel(name: string | undefined, description: ModelDescription, more = ''): string {
  const { layers, width } = description.encoder;
  return `${name ?? `${formatCount(layers, 'layer')} of ${width}`} (${formatCount(countParameters(description), 'parameter')}${more})`;
}
