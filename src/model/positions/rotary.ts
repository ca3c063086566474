// Rotary positions (Su et al., 2021). 'rope' turns each head's queries and keys, as the paper does. 'rotary' is
// Wav2Vec2Bert's, which turns the input of the query and key projections instead.

import { rotate } from '../../engine/composed.js';
import type { EncoderConfig } from '../config.js';
import type { Rotary } from './description.js';
import type { AttentionPositions, Positions } from './positions.js';

export function rotary({ width, heads }: EncoderConfig, { kind, base }: Rotary): Positions {
  const inAttention: AttentionPositions =
    kind === 'rope' ? { rotaryBase: base } : { turn: (ops, x) => rotate(ops, x, heads, base) };
  const isSound = base > 0 && Number.isInteger(width / heads / 2);
  return {
    problem: isSound ? undefined : 'its rotary positions need a base, and heads of even width',
    biasesScores: false,
    declare: () => ({ declareInAttention: () => inAttention }),
  };
}
