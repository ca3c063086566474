// WavLM's gated relative position bias (Chen et al., 2022, §IV-A), on top of convolutional positions. All layers share
// one table of biases, by head and by bucket of distance, and each gates it from its own input.

import { scale, splitHeads } from '../../engine/composed.js';
import type { Tensor } from '../../engine/layers.js';
import type { LazyTensor } from '../../formats/tensor-file.js';
import { isCount } from '../../support/json.js';
import type { EncoderConfig } from '../config.js';
import { normal, ones, type Weights } from '../weights.js';
import { convolutional } from './convolutional.js';
import type { GatedBias } from './description.js';
import type { AttentionPositions, Positions } from './positions.js';

const FARTHEST = 10_000;

export function gatedBias(config: EncoderConfig, description: GatedBias): Positions {
  const { buckets, maxDistance } = description;
  const isSound = isCount(buckets) && buckets >= 4 && isCount(maxDistance) && maxDistance > buckets / 4;
  return {
    problem:
      isSound && maxDistance <= FARTHEST ? undefined : `${buckets} buckets do not fit a distance of ${maxDistance}`,
    biasesScores: true,
    declare: (weights) => {
      const { embed } = convolutional(config).declare(weights);
      // Outside the first layer, where WavLM keeps it, so that it still trains when that layer is dropped.
      const table = weights.tensor('position_bias.weight', [buckets, config.heads], normal(1));
      return {
        embed: (ops, frames) => {
          // A layer that is computed again reports its weights as finished. This earlier use holds the table back.
          scale(ops, table, 1);
          return embed?.(ops, frames) ?? frames;
        },
        declareInAttention: (layer) => gated(config, description, table, layer),
      };
    },
  };
}

function gated(
  { width, heads }: EncoderConfig,
  description: GatedBias,
  table: Tensor,
  weights: Weights,
): AttentionPositions {
  const gain = weights.tensor('gru_rel_pos_const', [1, heads, 1, 1], ones);
  const { weight, bias } = weights.linear('gru_rel_pos_linear', width / heads, 8);
  const choices = bucketChoices(description);
  return {
    bias: (ops, x) =>
      ops.compose([x, table, gain, weight, bias], (p, x, table, gain, weight, bias) => {
        const projected = p.add(p.matmul(splitHeads(p, x, heads), p.transpose(weight, [1, 0])), bias);
        const [a, b] = p.halves(p.map('sigmoid', p.sum(p.reshape(projected, [0, 0, 0, 2, 4])))); // [B, heads, T, 1]
        const gate = p.add(p.multiply(a, p.add(p.multiply(b, gain), -1)), 2);
        const biases = p.matmul(p.transpose(table, [1, 0]), p.constant(choices)); // [heads, distances]
        return p.multiply(
          gate,
          p.byDistance(p.reshape(biases, [1, heads, 1, choices.shape[1]]), description.maxDistance, x),
        );
      }),
  };
}

/** [buckets, distances], with a 1 at the bucket of each distance from −maxDistance to maxDistance. */
function bucketChoices(description: GatedBias): LazyTensor {
  const { buckets, maxDistance } = description;
  const distances = 2 * maxDistance + 1;
  const read = (): Float32Array => {
    const values = new Float32Array(buckets * distances);
    for (let i = 0; i < distances; i++) values[bucketOf(i - maxDistance, description) * distances + i] = 1;
    return values;
  };
  return { name: `buckets(${buckets},${maxDistance})`, shape: [buckets, distances], read };
}

/** Each direction has half of the buckets. Half of those hold one distance each, and the rest widen geometrically. */
export function bucketOf(distance: number, { buckets, maxDistance }: GatedBias): number {
  const [half, exact, far] = [buckets >> 1, buckets >> 2, Math.abs(distance)];
  const share = Math.log(far / exact) / Math.log(maxDistance / exact);
  const bucket = far < exact ? far : Math.min(half - 1, Math.floor(Math.fround(exact + share * (half - exact))));
  return bucket + (distance > 0 ? half : 0);
}
