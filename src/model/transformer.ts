// The BERT encoder of HuBERT (Hsu et al., 2021, §II-E), with the convolutional positions of wav2vec 2.0.
import type { Affine, Attention, Layers, Lengths, Norm, PositionalConv, Tensor } from '../engine/layers.js';
import type { EncoderConfig } from './config.js';
import type { LayerNoise, Noise } from './noise.js';
import { type Initializer, normal, uniform, type Weights, zeros } from './weights.js';

const BERT_DEVIATION = 0.02;

class TransformerLayer {
  private readonly attention: Attention;
  private readonly attentionOutput: Affine;
  private readonly attentionNorm: Norm;
  private readonly expand: Affine;
  private readonly contract: Affine;
  private readonly feedForwardNorm: Norm;

  constructor(
    private readonly config: EncoderConfig,
    weights: Weights,
  ) {
    const { width, heads, feedForward } = config;
    // Declared as neighbours, so that an engine can make one product of the three.
    const names = ['q', 'k', 'v'].map((name) => `attention.${name}_proj`);
    const matrices = names.map((name) => weights.tensor(`${name}.weight`, [width, width], normal(BERT_DEVIATION)));
    const [query, key, value] = names.map((name, i) => ({
      weight: matrices[i],
      bias: weights.tensor(`${name}.bias`, [width], zeros),
    }));
    this.attention = { query, key, value, heads };
    this.attentionOutput = weights.linear('attention.out_proj', width, width, BERT_DEVIATION);
    this.attentionNorm = weights.norm('layer_norm', width);
    this.expand = weights.linear('feed_forward.intermediate_dense', width, feedForward, BERT_DEVIATION);
    this.contract = weights.linear('feed_forward.output_dense', feedForward, width, BERT_DEVIATION);
    this.feedForwardNorm = weights.norm('final_layer_norm', width);
  }

  forward(ops: Layers, x: Tensor, lengths: Lengths | undefined, noise: LayerNoise): Tensor {
    const attend = (input: Tensor): Tensor =>
      ops.linear(ops.selfAttention(input, this.attention, lengths, noise.attentionWeights), this.attentionOutput);
    const feedForward = (input: Tensor): Tensor =>
      ops.linear(ops.dropout(ops.gelu(ops.linear(input, this.expand)), noise.inner), this.contract);

    if (this.config.normFirst) {
      const h = ops.residual(x, attend(ops.layerNorm(x, this.attentionNorm)), noise.attentionOutput);
      return ops.residual(h, feedForward(ops.layerNorm(h, this.feedForwardNorm)), noise.feedForwardOutput);
    }
    const h = ops.layerNorm(ops.residual(x, attend(x), noise.attentionOutput), this.attentionNorm);
    return ops.layerNorm(ops.residual(h, feedForward(h), noise.feedForwardOutput), this.feedForwardNorm);
  }
}

export interface TransformerOptions {
  noise?: Noise;
  /** Stop after this layer, counted from 1, before any final norm. 0 is the input of the first layer. */
  layer?: number;
  /** Sees the input of the first layer, as 0, and each layer's output. The tensor is freed soon after. */
  onLayer?: (layer: number, x: Tensor) => void;
}

export class Transformer {
  private readonly positions: PositionalConv;
  private readonly norm: Norm;
  private readonly layers: TransformerLayer[];
  /** The start of each layer's weight names. */
  readonly layerPrefixes: string[];

  constructor(
    private readonly config: EncoderConfig,
    weights: Weights,
  ) {
    this.positions = declarePositions(config, weights.at('pos_conv_embed.conv'));
    // Weights are declared in the order of use, which lets ranks send gradients while the backward pass goes on.
    const norm = config.normFirst ? undefined : weights.norm('layer_norm', config.width);
    const layers = Array.from({ length: config.layers }, (_, i) => weights.at(`layers.${i}`));
    this.layers = layers.map((layer) => new TransformerLayer(config, layer));
    this.layerPrefixes = layers.map((layer) => layer.prefix);
    this.norm = norm ?? weights.norm('layer_norm', config.width);
  }

  /** [B, T, D] → [B, T, D]. Padded frames must come in as 0. */
  forward(ops: Layers, frames: Tensor, lengths: Lengths | undefined, options: TransformerOptions = {}): Tensor {
    const { noise, layer: last, onLayer } = options;
    const input = ops.scope(() => {
      const x = ops.residual(frames, ops.gelu(ops.positionalConv(frames, this.positions)), undefined);
      return ops.dropout(this.config.normFirst ? x : ops.layerNorm(x, this.norm), noise?.input);
    });
    onLayer?.(0, input);
    const x = ops.chain(input, this.layers.slice(0, last), (x, layer, i) => {
      const layerNoise = noise?.layers[i] ?? {};
      const output = layerNoise.skipped ? x : ops.block(x, (input) => layer.forward(ops, input, lengths, layerNoise));
      onLayer?.(i + 1, output);
      return output;
    });
    return this.config.normFirst && last === undefined ? ops.layerNorm(x, this.norm) : x;
  }
}

function declarePositions({ width, positionKernel, positionGroups }: EncoderConfig, weights: Weights): PositionalConv {
  const bound = 1 / Math.sqrt((width / positionGroups) * positionKernel);
  // Starting each tap's magnitude at its direction's norm makes the weight equal to the direction.
  const normOfEachTap: Initializer = (values, _random, initial) => {
    const squares = new Float64Array(positionKernel);
    initial(`${weights.prefix}weight_v`).forEach((value, i) => {
      squares[i % positionKernel] += value * value;
    });
    values.set(squares.map(Math.sqrt));
  };
  return {
    magnitude: weights.tensor('weight_g', [1, 1, positionKernel], normOfEachTap),
    direction: weights.tensor('weight_v', [width, width / positionGroups, positionKernel], uniform(-bound, bound)),
    bias: weights.tensor('bias', [width], zeros),
  };
}
