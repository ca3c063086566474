// HuBERT's masked prediction of cluster labels (Hsu et al., 2021, §II-B and §II-E).
import type { Engine } from '../engine/engine.js';
import type { Affine, Tensor } from '../engine/layers.js';
import { frameCount } from '../support/frames.js';
import type { EncoderConfig, UnitHeadConfig } from './config.js';
import { Encoder } from './encoder.js';
import type { Noise } from './noise.js';
import { uniform, type Weights } from './weights.js';

const LOGIT_TEMPERATURE = 0.1;

export const MASK_EMBEDDING = 'mask_generator.mask_embedding';
export const UNIT_HEAD_PREFIX = 'logit_generator.';

export interface MaskedBatch {
  /** [B, N], padded with 0. */
  waveforms: Float32Array;
  /** The unpadded samples of each of the B rows. */
  lengths: readonly number[];
  /** [B, T] */
  labels: Int32Array;
  /** [B, T], 1 where a frame is hidden from the transformer. */
  mask: Uint8Array;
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

export class HubertPretrainModel {
  readonly encoder: Encoder;
  private readonly maskEmbedding: Tensor;
  private readonly finalProjection: Affine;
  private readonly labelEmbeddings: Tensor;

  constructor(config: EncoderConfig, { classes, finalDim }: UnitHeadConfig, weights: Weights) {
    this.maskEmbedding = weights.tensor(MASK_EMBEDDING, [config.width], uniform(0, 1));
    this.encoder = new Encoder(config, weights);
    this.finalProjection = weights.linear(`${UNIT_HEAD_PREFIX}final_proj`, config.width, finalDim);
    this.labelEmbeddings = weights.tensor(`${UNIT_HEAD_PREFIX}label_embeddings`, [classes, finalDim], uniform(0, 1));
  }

  forward(ops: Engine, batch: MaskedBatch, noise?: Noise, featureGradMult = 1): PretrainOutput {
    const rows = batch.lengths.length;
    const samples = batch.waveforms.length / rows;
    const frames = frameCount(samples);
    if (batch.labels.length !== rows * frames || batch.mask.length !== rows * frames) {
      throw new RangeError(`${rows} rows of ${samples} samples need ${rows * frames} labels, and as long a mask.`);
    }

    return ops.scope(() => {
      const waveforms = ops.upload(batch.waveforms, [rows, samples]);
      const { x, lengths } = this.encoder.extractor.forward(ops, waveforms, ops.lengths(batch.lengths, samples));
      const features = ops.scaleGradient(x, featureGradMult); // [B, T, C]
      const projected = this.encoder.project(ops, { x: features, lengths }, noise); // [B, T, D]
      const masked = ops.replaceFrames(projected, batch.mask, this.maskEmbedding);
      const context = this.encoder.transformer.forward(ops, masked, lengths, { noise });

      const predict = (chosen: Int32Array): Predictions => {
        const z = ops.linear(ops.selectFrames(context, chosen), this.finalProjection); // [frames, F]
        const logits = ops.cosineLogits(z, this.labelEmbeddings, LOGIT_TEMPERATURE);
        return { logits, labels: chosen.map((frame) => batch.labels[frame]) };
      };
      const elements = rows * frames * this.encoder.config.convChannels;
      return {
        masked: predict(framesWhere(batch, frames, 1)),
        unmasked: predict(framesWhere(batch, frames, 0)),
        featurePenalty: ops.weightedSum([[1 / elements, ops.sumOfSquares(ops.zeroPadding(features, lengths))]]),
      };
    });
  }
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
