// Predicting the cluster labels of masked frames (Hsu et al., 2021, §II-B).

import type { Engine } from '../engine/engine.js';
import type { Tensor } from '../engine/layers.js';
import { frameCount } from '../support/frames.js';
import { elementCount } from '../support/shapes.js';
import { frontEndOf } from './front-ends/index.js';
import type { Hubert, MaskedAudio } from './hubert.js';
import type { Noise } from './noise.js';

export interface MaskedBatch extends MaskedAudio {
  mask: Uint8Array;
  /** [B, T] */
  labels: Int32Array;
}

export interface Predictions {
  /** [frames, classes] */
  logits: Tensor;
  labels: Int32Array;
}

export interface PretrainOutput {
  masked: Predictions;
  unmasked: Predictions;
  /**
   * The mean square of the extractor's output, with 0 for padded frames. The reference counts those as they are, and
   * where every block has a layer norm, their gradient through the constant padding reaches 1e13.
   */
  featurePenalty: Tensor;
}

export function predictMasked(
  ops: Engine,
  model: Hubert,
  batch: MaskedBatch,
  noise?: Noise,
  featureGradMult = 1,
): PretrainOutput {
  const rows = batch.lengths.length;
  const samples = batch.waveforms.length / rows;
  const frames = frameCount(samples);
  if (batch.labels.length !== rows * frames || batch.mask.length !== rows * frames) {
    throw new RangeError(`${rows} rows of ${samples} samples need ${rows * frames} labels, and as long a mask.`);
  }
  return ops.scope(() => {
    const { x, lengths, context } = model.encode(ops, batch, noise, featureGradMult);
    const predict = (chosen: Int32Array): Predictions => ({
      logits: model.logits(ops, ops.selectFrames(context, chosen)),
      labels: chosen.map((frame) => batch.labels[frame]),
    });
    return {
      masked: predict(framesWhere(batch, frames, 1)),
      unmasked: predict(framesWhere(batch, frames, 0)),
      featurePenalty: ops.weightedSum(
        frontEndOf(model.encoder.config).isLearnt
          ? [[1 / elementCount(x.shape), ops.sumOfSquares(ops.zeroPadding(x, lengths))]]
          : [],
      ),
    };
  });
}

/** The unpadded frames whose mask has this value, as b·T + t. */
function framesWhere({ lengths, mask }: MaskedBatch, frames: number, value: number): Int32Array {
  const chosen: number[] = [];
  lengths.forEach((length, b) => {
    const end = b * frames + frameCount(length);
    for (let i = b * frames; i < end; i++) if (mask[i] === value) chosen.push(i);
  });
  return Int32Array.from(chosen);
}
