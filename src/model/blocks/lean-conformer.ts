// A pre-norm Transformer layer with the Conformer's convolution between its attention and its feed-forward network.
// It has one feed-forward network where the Conformer has two halves, and no closing norm.

import type { Layers, Lengths, Norm, Tensor } from '../../engine/layers.js';
import { isCount } from '../../support/json.js';
import type { EncoderConfig } from '../config.js';
import type { LayerNoise } from '../noise.js';
import type { PositionLayers } from '../positions/positions.js';
import { Convolution, FeedForward, SelfAttention } from '../sublayers.js';
import type { Weights } from '../weights.js';
import type { Block, Layer } from './block.js';
import type { LeanConformerBlock } from './description.js';

export function leanConformerBlock(config: EncoderConfig, { kernel }: LeanConformerBlock): Block {
  const { width, feedForward } = config;
  return {
    problem: isCount(kernel) && kernel % 2 === 1 ? undefined : 'its Conformer layers need an odd kernel size',
    stackNorm: 'last',
    cost: {
      products: width * (7 * width + 2 * feedForward + kernel),
      keptValues: 2 * feedForward + 15 * width,
      keptFloats: 3 * width,
    },
    declare: (weights, positions) => new LeanConformerLayer(config, kernel, weights, positions),
  };
}

const gelu = (ops: Layers, x: Tensor): Tensor => ops.gelu(x);

class LeanConformerLayer implements Layer {
  private readonly attentionNorm: Norm;
  private readonly attention: SelfAttention;
  private readonly convolutionNorm: Norm;
  private readonly convolution: Convolution;
  private readonly feedForwardNorm: Norm;
  private readonly feedForward: FeedForward;

  constructor(config: EncoderConfig, kernel: number, weights: Weights, positions: PositionLayers) {
    const { width } = config;
    this.attentionNorm = weights.norm('layer_norm', width);
    this.attention = new SelfAttention(config, weights.at('attention'), positions);
    this.convolutionNorm = weights.norm('conv_module.layer_norm', width);
    this.convolution = new Convolution({ width, kernel, before: (kernel - 1) / 2 }, weights.at('conv_module'), gelu);
    this.feedForwardNorm = weights.norm('final_layer_norm', width);
    this.feedForward = new FeedForward(config, weights.at('feed_forward'), gelu);
  }

  forward(ops: Layers, input: Tensor, lengths: Lengths | undefined, noise: LayerNoise): Tensor {
    const attend = (x: Tensor): Tensor => this.attention.forward(ops, x, lengths, noise.attentionWeights);
    const convolve = (x: Tensor): Tensor => this.convolution.forward(ops, x, lengths);
    const feedForward = (x: Tensor): Tensor => this.feedForward.forward(ops, x, noise.inner);

    let x = ops.residual(input, attend(ops.layerNorm(input, this.attentionNorm)), noise.attentionOutput);
    x = ops.residual(x, convolve(ops.layerNorm(x, this.convolutionNorm)), undefined);
    return ops.residual(x, feedForward(ops.layerNorm(x, this.feedForwardNorm)), noise.feedForwardOutput);
  }
}
