// The Conformer layer (Gulati et al., 2020), as w2v-BERT 2.0 has it: with a causal convolution and no batch norm.

import { activate, scale } from '../../engine/composed.js';
import type { Dropout, Layers, Lengths, Norm, Tensor } from '../../engine/layers.js';
import { isCount } from '../../support/json.js';
import type { EncoderConfig } from '../config.js';
import type { LayerNoise } from '../noise.js';
import type { PositionLayers } from '../positions/positions.js';
import { Convolution, FeedForward, SelfAttention } from '../sublayers.js';
import type { Weights } from '../weights.js';
import type { Block, Layer } from './block.js';
import type { ConformerBlock } from './description.js';

export function conformerBlock(config: EncoderConfig, { kernel }: ConformerBlock): Block {
  const { width, feedForward } = config;
  return {
    problem: isCount(kernel) && kernel > 0 ? undefined : 'its Conformer layers have no kernel size',
    cost: {
      products: width * (7 * width + 4 * feedForward + kernel),
      keptValues: 4 * feedForward + 17 * width,
      keptFloats: 6 * width,
    },
    declare: (weights, positions) => new ConformerLayer(config, kernel, weights, positions),
  };
}

const swish = (ops: Layers, x: Tensor): Tensor => activate(ops, 'swish', x);

class ConformerLayer implements Layer {
  private readonly first: [Norm, FeedForward];
  private readonly attention: [Norm, SelfAttention];
  private readonly convolution: [Norm, Convolution];
  private readonly second: [Norm, FeedForward];
  private readonly norm: Norm;

  constructor(config: EncoderConfig, kernel: number, weights: Weights, positions: PositionLayers) {
    const norm = (name: string): Norm => weights.norm(name, config.width);
    this.first = [norm('ffn1_layer_norm'), new FeedForward(config, weights.at('ffn1'), swish)];
    this.attention = [norm('self_attn_layer_norm'), new SelfAttention(config, weights.at('attention'), positions)];
    this.convolution = [
      norm('conv_module.layer_norm'),
      new Convolution({ width: config.width, kernel, before: kernel - 1 }, weights.at('conv_module'), swish),
    ];
    this.second = [norm('ffn2_layer_norm'), new FeedForward(config, weights.at('ffn2'), swish)];
    this.norm = norm('final_layer_norm');
  }

  /** Dropout acts where a Transformer layer has it: in attention, and in the feed-forward network after it. */
  forward(ops: Layers, input: Tensor, lengths: Lengths | undefined, noise: LayerNoise): Tensor {
    const add = <Part>(
      x: Tensor,
      [norm, part]: [Norm, Part],
      branch: (part: Part, normed: Tensor) => Tensor,
      dropout?: Dropout,
    ): Tensor => ops.scope(() => ops.residual(x, branch(part, ops.layerNorm(x, norm)), dropout));

    let x = add(input, this.first, (part, y) => scale(ops, part.forward(ops, y), 0.5));
    x = add(
      x,
      this.attention,
      (part, y) => part.forward(ops, y, lengths, noise.attentionWeights),
      noise.attentionOutput,
    );
    x = add(x, this.convolution, (part, y) => part.forward(ops, y, lengths));
    x = add(x, this.second, (part, y) => scale(ops, part.forward(ops, y, noise.inner), 0.5), noise.feedForwardOutput);
    return ops.layerNorm(x, this.norm);
  }
}
