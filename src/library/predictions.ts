// Masked prediction as a loop of one's own sees it: from the host's arrays, and with the two kinds of frame apart.

import { withoutPadding } from '../data/collate.js';
import type { Engine } from '../engine/engine.js';
import type { Tensor } from '../engine/layers.js';
import { type FramePredictions, predictFrames } from '../loss/masked-prediction.js';
import type { Hubert } from '../model/hubert.js';
import type { Noise } from '../model/noise.js';
import { frameCount } from '../support/frames.js';
import type { LabelledBatch } from './dataset.js';

/** `mask` is [rows, frames], as the labels are. */
export type MaskedBatch = LabelledBatch & { mask: Uint8Array };

export interface Predictions {
  /** [frames, classes] */
  logits: Tensor;
  labels: Int32Array;
}

export interface PretrainOutput extends FramePredictions {
  masked: Predictions;
  unmasked: Predictions;
}

export function predictMasked(
  ops: Engine,
  model: Hubert,
  batch: MaskedBatch,
  noise?: Noise,
  featureGradMult = 1,
): PretrainOutput {
  const { lengths, mask } = batch;
  const [rows, samples] = [lengths.length, batch.waveforms.length / lengths.length];
  const frames = frameCount(samples);
  if (batch.labels.length !== rows * frames || mask.length !== rows * frames) {
    throw new RangeError(`${rows} rows of ${samples} samples need ${rows * frames} labels, and as long a mask.`);
  }
  const labels = withoutPadding(batch);
  return ops.scope(() => {
    const inputs = {
      lengths,
      waveforms: ops.upload(batch.waveforms, [rows, samples]),
      labels: ops.upload(labels, [rows, frames]),
      mask: ops.upload(mask, [rows, frames]),
    };
    const all = predictFrames(ops, model, inputs, noise, featureGradMult);
    const [unmasked, masked] = [0, 1].map((value): Predictions => {
      const chosen = Int32Array.from(labels.keys()).filter((frame) => labels[frame] >= 0 && mask[frame] === value);
      return { logits: ops.selectFrames(all.logits, chosen), labels: chosen.map((frame) => labels[frame]) };
    });
    return { ...all, masked, unmasked };
  });
}
