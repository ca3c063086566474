// An encoder under a linear head that spells by CTC (Hsu et al., 2021, §II-D), masked as in SpecAugment.
import { type CtcHead, declareCtcHead } from '../checkpoints/stored-model.js';
import type { Engine } from '../engine/engine.js';
import type { Affine, Tensor } from '../engine/layers.js';
import type { EncoderConfig } from '../model/config.js';
import { Encoder } from '../model/encoder.js';
import type { Noise } from '../model/noise.js';
import { MASK_EMBEDDING } from '../model/pretrain-model.js';
import { uniform, type Weights } from '../model/weights.js';

export interface PaddedAudio {
  /** [B, N], padded with 0. */
  waveforms: Float32Array;
  /** The unpadded samples of each of the B rows. */
  lengths: readonly number[];
  /** [B, T], 1 where a frame gives way to the mask embedding. */
  timeMask?: Uint8Array;
  /** [B, D], 1 where a channel is 0 throughout. */
  channelMask?: Uint8Array;
}

export class FinetuneModel {
  readonly encoder: Encoder;
  private readonly maskEmbedding: Tensor;
  private readonly head: Affine;

  constructor(config: EncoderConfig, head: CtcHead, weights: Weights) {
    this.maskEmbedding = weights.tensor(MASK_EMBEDDING, [config.width], uniform(0, 1));
    this.encoder = new Encoder(config, weights);
    this.head = declareCtcHead(config, head, weights);
  }

  /** Logits [B, T, classes]. */
  forward(ops: Engine, audio: PaddedAudio, noise?: Noise): Tensor {
    const { encoder } = this;
    const rows = audio.lengths.length;
    const samples = audio.waveforms.length / rows;
    return ops.scope(() => {
      const waveforms = ops.upload(audio.waveforms, [rows, samples]);
      const frames = encoder.extractor.forward(ops, waveforms, ops.lengths(audio.lengths, samples));
      let x = encoder.project(ops, frames, noise); // [B, T, D]
      if (audio.timeMask) x = ops.replaceFrames(x, audio.timeMask, this.maskEmbedding);
      if (audio.channelMask) x = ops.zeroChannels(x, audio.channelMask);
      return ops.linear(encoder.transformer.forward(ops, x, frames.lengths, { noise }), this.head);
    });
  }
}
