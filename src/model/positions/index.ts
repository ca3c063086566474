import type { EncoderConfig } from '../config.js';
import { convolutional } from './convolutional.js';
import type { PositionsDescription } from './description.js';
import { gatedBias } from './gated-bias.js';
import type { Positions } from './positions.js';
import { relativeKey } from './relative-key.js';
import { rotary } from './rotary.js';

const POSITIONS = { 'gated-bias': gatedBias, 'relative-key': relativeKey, rope: rotary, rotary };
export const POSITION_KINDS = Object.keys(POSITIONS);

export function positionsOf(config: EncoderConfig): Positions {
  const { positions } = config;
  if (!positions) return convolutional(config);
  const make = POSITIONS[positions.kind] as (config: EncoderConfig, positions: PositionsDescription) => Positions;
  return make(config, positions);
}
