// What planning needs to know of a model, without an engine.

import { type OpenOptions, openModel } from '../../checkpoints/open.js';
import { MODEL_NAMES, MODEL_SIZES } from '../../model/config.js';
import { designOf } from '../../model/designs.js';
import type { ModelDescription } from '../../model/hubert.js';
import type { WeightSpec } from '../../model/weights.js';
import type { StartingModel } from '../../settings/stored.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { elementCount } from '../../support/shapes.js';
import { splitWeights, type TrainedLayers } from '../../train/trained-part.js';

export async function describeSource(
  reference: string,
  options: OpenOptions,
  monitor: Monitor,
): Promise<StartingModel> {
  const model = await openModel(reference, options, monitor);
  try {
    return { encoder: model.encoder, head: model.head, fingerprint: model.fingerprint, license: model.license };
  } finally {
    model.close();
  }
}

export function countParameters(description: ModelDescription): number {
  return countByPart(description).trained;
}

export function countByPart(
  description: ModelDescription,
  layers: TrainedLayers = 'all',
): Record<'trained' | 'frozen', number> {
  const count = (specs: WeightSpec[]): number => specs.reduce((sum, { shape }) => sum + elementCount(shape), 0);
  const { trained, frozen } = splitWeights(description, layers);
  return { trained: count(trained), frozen: count(frozen) };
}

/** A line, unless all of the model trains. */
export function describeTrained(description: ModelDescription, layers: TrainedLayers): string[] {
  if (layers === 'all') return [];
  const count = formatCount(countByPart(description, layers).trained, 'parameter');
  if (layers === 0) return [`Only what follows the last layer trains: ${count}`];
  const part = layers === 'adapters' ? 'the adapters' : layers === 1 ? 'the last layer' : `the last ${layers} layers`;
  return [`Only ${part} and the head train: ${count}`];
}

export function describeModel(description: ModelDescription, more = ''): string {
  const { layers, width, frontEnd, block } = description.encoder;
  const size = MODEL_NAMES.find(
    (name) => MODEL_SIZES[name].encoder.width === width && MODEL_SIZES[name].encoder.layers === layers,
  );
  const count = formatCount(countParameters(description), 'parameter');
  const parts = [count, block && `${designOf(description.encoder)} block`, frontEnd && `${frontEnd} front end`];
  return `${size ?? `${formatCount(layers, 'layer')} of ${width}`} (${parts.filter(Boolean).join(', ')}${more})`;
}
