// The settings that say which encoder is trained.
import {
  type EncoderConfig,
  type FrontEndName,
  MODEL_NAMES,
  MODEL_SIZES,
  type ModelName,
  resized,
  sizeOf,
  WIDTH_STEP,
} from '../model/config.js';
import { DESIGN_NAMES, type DesignName, designOf, withDesign } from '../model/designs.js';
import { FRONT_END_NAMES } from '../model/front-ends/index.js';
import { UsageError } from '../support/errors.js';
import { keyOf } from './table.js';
import * as is from './values.js';

export const SIZE_TYPES = {
  modelName: is.choice(MODEL_NAMES, (given) => given.replace(/^hubert_pretrain_/, '')),
  frontEnd: is.choice(FRONT_END_NAMES),
  block: is.choice(DESIGN_NAMES),
  width: is.optional(is.multipleOf(WIDTH_STEP, 4096)),
  layers: is.optional(is.whole(1, 200)),
  trainLayers: is.or(is.or(is.whole(0, 1000), 'adapters', 'adapters'), 'all', 'all'),
};

interface GivenSize {
  modelName?: ModelName;
  frontEnd?: FrontEndName;
  block?: DesignName;
  width: number | null;
  layers: number | null;
  normalize?: boolean;
}

export interface Size {
  encoder: EncoderConfig;
  settings: { modelName?: ModelName; frontEnd: FrontEndName; block: DesignName; normalize: boolean };
}

/** A new encoder. A size of one's own has small's design, unless another is named. */
export function newSize(given: GivenSize, defaultName: ModelName): Size {
  const { width, layers, block = 'transformer', modelName = width || layers ? 'small' : defaultName } = given;
  const { frontEnd = 'conv' } = given;
  const encoder = resized(MODEL_SIZES[modelName].encoder, width ?? undefined, layers ?? undefined);
  // The description of a standard model stays as other programs know it.
  const designed = withDesign(frontEnd === 'conv' ? encoder : { frontEnd, ...encoder }, block);
  if (given.frontEnd === 'conv' && designed.frontEnd) {
    throw new UsageError(`--block ${block} has a filterbank of its own. Leave out --front-end conv.`);
  }
  return sized(designed, modelName, given);
}

/** The encoder of the model that `reference` names. A setting that contradicts it is refused. */
export function sizeOfStart(given: GivenSize, encoder: EncoderConfig, reference: string): Size {
  const size = sizeOf(encoder);
  // A model with no name may be trained as one of the small ones is, if that is asked for.
  const modelName = size ?? (['tiny', 'small'].includes(given.modelName ?? '') ? given.modelName : undefined);
  const found = { ...encoder, modelName, frontEnd: encoder.frontEnd ?? 'conv', block: designOf(encoder) };
  const isResized = given.width !== null || given.layers !== null;
  for (const name of [
    'frontEnd',
    'block',
    'width',
    'layers',
    ...(isResized ? [] : (['modelName'] as const)),
  ] as const) {
    if ((given[name] ?? found[name]) === found[name]) continue;
    const what = name === 'frontEnd' ? 'front end' : name === 'block' ? 'block' : 'size';
    throw new UsageError(`--${keyOf(name)} ${given[name]} is not the ${what} of ${reference}. Leave it out.`);
  }
  return sized(encoder, given.modelName ?? modelName, given);
}

function sized(
  encoder: EncoderConfig,
  modelName: ModelName | undefined,
  { normalize = encoder.normalize }: GivenSize,
): Size {
  return {
    encoder: { ...encoder, normalize },
    settings: { modelName, frontEnd: encoder.frontEnd ?? 'conv', block: designOf(encoder), normalize },
  };
}
