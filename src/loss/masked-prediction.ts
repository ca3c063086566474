// Predicting the cluster labels of masked frames (Hsu et al., 2021, §II-B).
// Every frame is predicted, and the loss weighs each by 0 or 1, so no shape depends on the mask.
import type { Engine } from '../engine/engine.js';
import type { Tensor } from '../engine/layers.js';
import { frontEndOf } from '../model/front-ends/index.js';
import type { Hubert, MaskedAudio } from '../model/hubert.js';
import type { Noise } from '../model/noise.js';
import { elementCount } from '../support/shapes.js';

export interface MaskedRows extends MaskedAudio {
  mask: Tensor;
  /** [B, T], with NO_LABEL in the padding. */
  labels: Tensor;
}

export interface FramePredictions {
  /** [B, T, classes] */
  logits: Tensor;
  /** [B, T], with some class where a frame has no label. */
  targets: Tensor;
  /** [B, T] of 0 and 1. A frame with no label is neither. */
  isMasked: Tensor;
  isUnmasked: Tensor;
  maskedFrames: Tensor;
  /**
   * The mean square of the extractor's output, with 0 for padded frames. The reference counts those as they are, and
   * where every block has a layer norm, their gradient through the constant padding reaches 1e13.
   */
  featurePenalty: Tensor;
}

export function predictFrames(
  ops: Engine,
  model: Hubert,
  rows: MaskedRows,
  noise?: Noise,
  featureGradMult = 1,
): FramePredictions {
  const { math } = ops;
  return ops.scope(() => {
    const { x, lengths, context } = model.encode(ops, rows, noise, featureGradMult);
    const targets = math.maximum(rows.labels, 0) as Tensor;
    const isLabelled = math.add(math.minimum(rows.labels, 0), 1);
    const isMasked = math.multiply(isLabelled, rows.mask) as Tensor;
    return {
      logits: model.logits(ops, context),
      targets,
      isMasked,
      isUnmasked: math.subtract(isLabelled, isMasked) as Tensor,
      maskedFrames: ops.sum(isMasked),
      featurePenalty: ops.weightedSum(
        frontEndOf(model.encoder.config).isLearnt
          ? [[1 / elementCount(x.shape), ops.sumOfSquares(ops.zeroPadding(x, lengths))]]
          : [],
      ),
    };
  });
}
