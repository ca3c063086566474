// Relative positions added to the keys (Shaw et al., 2018), as in w2v-BERT 2.0: q · E[clamp(j − i)] / √d.

import { splitHeads } from '../../engine/composed.js';
import { isCount } from '../../support/json.js';
import type { EncoderConfig } from '../config.js';
import { normal, type Weights } from '../weights.js';
import type { RelativeKey } from './description.js';
import type { AttentionPositions, Positions } from './positions.js';

export function relativeKey({ width, heads }: EncoderConfig, { left, right }: RelativeKey): Positions {
  const declareInAttention = (weights: Weights): AttentionPositions => {
    const embedding = weights.tensor('distance_embedding.weight', [left + right + 1, width / heads], normal(0.02));
    return {
      // Each query meets each distance once, and not once for every key.
      bias: (ops, _x, query) =>
        ops.compose([query, embedding], (p, q, table) => {
          const columns = p.multiply(p.transpose(table, [1, 0]), Math.sqrt(heads / width));
          return p.byDistance(p.matmul(splitHeads(p, q, heads), columns), left, q);
        }),
    };
  };
  return {
    problem: isCount(left) && isCount(right) ? undefined : 'its relative positions have no reach',
    biasesScores: true,
    declare: () => ({ declareInAttention }),
  };
}
