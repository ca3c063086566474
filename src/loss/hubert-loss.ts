// L = α·Lm + (1 − α)·Lu (Hsu et al., 2021, eq. 1 and 2), with wav2vec 2.0's penalty on the extractor's output.
import type { Engine } from '../engine/engine.js';
import type { Tensor } from '../engine/layers.js';
import type { FramePredictions } from './masked-prediction.js';

export interface LossWeights {
  masked: number;
  unmasked: number;
  featurePenalty: number;
}

export const RECIPE_LOSS_WEIGHTS: LossWeights = { masked: 1, unmasked: 0, featurePenalty: 10 };

/** Scalars, each a sum over frames, so that pieces, batches and ranks simply add up. */
export interface HubertLoss {
  loss: Tensor;
  /** The three terms before weighting. The penalty counts once for each masked frame. */
  masked: Tensor;
  unmasked: Tensor;
  featurePenalty: Tensor;
}

export function hubertLoss(ops: Engine, output: FramePredictions, weights = RECIPE_LOSS_WEIGHTS): HubertLoss {
  const losses = ops.crossEntropy(output.logits, output.targets); // [B, T]
  const masked = ops.sum(losses, output.isMasked);
  const unmasked = ops.sum(losses, output.isUnmasked);
  const featurePenalty = ops.sum(output.featurePenalty, output.maskedFrames);
  const loss = ops.weightedSum([
    [weights.masked, masked],
    [weights.unmasked, unmasked],
    [weights.featurePenalty, featurePenalty],
  ]);
  return { loss, masked, unmasked, featurePenalty };
}
