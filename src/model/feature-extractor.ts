// The convolutional waveform encoder of wav2vec 2.0 (Baevski et al., 2020, §2).
import type { ConvBlock, Layers, Lengths, Tensor } from '../engine/layers.js';
import { CONVOLUTIONS, type EncoderConfig } from './config.js';
import { normal, type Weights, zeros } from './weights.js';

export interface ExtractedFrames {
  /** [B, T, channels] */
  x: Tensor;
  lengths: Lengths | undefined;
}

export class FeatureExtractor {
  private readonly blocks: ConvBlock[];

  constructor(
    private readonly config: EncoderConfig,
    weights: Weights,
  ) {
    const { convChannels: channels, convNorm, convBias } = config;
    this.blocks = CONVOLUTIONS.map(({ kernel, stride }, i) => {
      const block = weights.at(`conv_layers.${i}`);
      const inputs = i === 0 ? 1 : channels;
      const conv = {
        weight: block.tensor('conv.weight', [channels, inputs, kernel], normal(Math.sqrt(2 / (inputs * kernel)))),
        bias: convBias ? block.tensor('conv.bias', [channels], zeros) : undefined,
      };
      const hasNorm = convNorm === 'layer' || i === 0;
      return { conv, stride, norm: hasNorm ? { kind: convNorm, ...block.norm('layer_norm', channels) } : undefined };
    });
  }

  /** Waveforms [B, N] at 16 kHz → frames [B, T, channels] at 50 Hz. */
  forward(ops: Layers, waveforms: Tensor, sampleLengths: Lengths | undefined): ExtractedFrames {
    const { normalize, normalizeEpsilon } = this.config;
    const lengths = [sampleLengths];
    for (const { kernel, stride } of CONVOLUTIONS) lengths.push(lengths.at(-1)?.afterConvolution(kernel, stride));
    const x = ops.block(waveforms, () => {
      const input = normalize ? ops.standardize(waveforms, sampleLengths, normalizeEpsilon) : waveforms;
      return ops.chain(input, this.blocks, (x, block, i) => ops.convBlock(x, block, lengths[i]));
    });
    return { x, lengths: lengths.at(-1) };
  }
}
