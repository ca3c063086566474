// The BERT layer of HuBERT (Hsu et al., 2021, §II-E), perhaps with the adapter of MMS (Pratap et al., 2023, §5).

import { activate } from '../../engine/composed.js';
import type { Layers, Lengths, Norm, Tensor } from '../../engine/layers.js';
import { isCount } from '../../support/json.js';
import type { EncoderConfig } from '../config.js';
import type { LayerNoise } from '../noise.js';
import type { PositionLayers } from '../positions/positions.js';
import { FeedForward, SelfAttention } from '../sublayers.js';
import type { Weights } from '../weights.js';
import type { Block, Layer } from './block.js';
import type { TransformerBlock } from './description.js';

export function transformerBlock(config: EncoderConfig, { adapterWidth = 0 }: TransformerBlock): Block {
  const { width, feedForward, normFirst } = config;
  const inner = feedForward + adapterWidth;
  const isSound = isCount(adapterWidth) && (normFirst || adapterWidth === 0);
  return {
    problem: isSound ? undefined : 'its adapters need a width, and pre-norm layers',
    stackNorm: normFirst ? 'last' : 'first',
    cost: { products: width * (4 * width + 2 * inner), keptValues: 2 * inner + 8 * width, keptFloats: width },
    declare: (weights, positions) => new TransformerLayer(config, adapterWidth, weights, positions),
  };
}

class TransformerLayer implements Layer {
  private readonly attention: SelfAttention;
  private readonly attentionNorm: Norm;
  private readonly feedForward: FeedForward;
  private readonly feedForwardNorm: Norm;
  private readonly adapter: { norm: Norm; network: FeedForward } | undefined;

  constructor(
    private readonly config: EncoderConfig,
    adapterWidth: number,
    weights: Weights,
    positions: PositionLayers,
  ) {
    const { width } = config;
    this.attention = new SelfAttention(config, weights.at('attention'), positions);
    this.attentionNorm = weights.norm('layer_norm', width);
    this.feedForward = new FeedForward(config, weights.at('feed_forward'), (ops, x) => ops.gelu(x));
    this.feedForwardNorm = weights.norm('final_layer_norm', width);
    if (adapterWidth === 0) return;
    const [adapter, sizes] = [weights.at('adapter'), { width, feedForward: adapterWidth }];
    this.adapter = {
      norm: adapter.norm('layer_norm', width),
      network: new FeedForward(sizes, adapter, (ops, x) => activate(ops, 'relu', x)),
    };
  }

  forward(ops: Layers, x: Tensor, lengths: Lengths | undefined, noise: LayerNoise): Tensor {
    const attend = (input: Tensor): Tensor => this.attention.forward(ops, input, lengths, noise.attentionWeights);
    const feedForward = (input: Tensor): Tensor => this.feedForward.forward(ops, input, noise.inner);

    if (!this.config.normFirst) {
      const h = ops.layerNorm(ops.residual(x, attend(x), noise.attentionOutput), this.attentionNorm);
      return ops.layerNorm(ops.residual(h, feedForward(h), noise.feedForwardOutput), this.feedForwardNorm);
    }
    const h = ops.residual(x, attend(ops.layerNorm(x, this.attentionNorm)), noise.attentionOutput);
    const y = ops.residual(h, feedForward(ops.layerNorm(h, this.feedForwardNorm)), noise.feedForwardOutput);
    const { adapter } = this;
    return adapter ? ops.residual(y, adapter.network.forward(ops, ops.layerNorm(y, adapter.norm)), undefined) : y;
  }
}
