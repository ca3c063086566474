// The operations that the encoder is written in. The torch and tfjs engines compute them; the ONNX recorder
// writes them down. Axes: B utterances, N samples, T frames, C or D channels. Time always comes before channels.
import type { Spectrum } from './filterbank.js';
import type { Composing } from './primitives.js';
import type { Affine, Lengths, Tensor } from './tensor.js';

export type { Affine, Lengths, Tensor };

export type Norm = Required<Affine>;

/** Every norm uses biased variance and this epsilon. */
export const NORM_EPSILON = 1e-5;

export interface ConvBlock {
  conv: Affine;
  stride: number;
  /** 'group' normalises each channel over the unpadded time, and needs one input channel. 'layer': each frame. */
  norm?: Norm & { kind: 'group' | 'layer' };
}

/** A grouped convolution with weight norm: weight[:, :, k] = magnitude[k] · direction[:, :, k] / ‖direction[:, :, k]‖. */
export interface PositionalConv {
  /** [1, 1, kernel] */
  magnitude: Tensor;
  /** [D, D / groups, kernel] */
  direction: Tensor;
  bias: Tensor;
}

export interface Attention {
  query: Required<Affine>;
  key: Required<Affine>;
  value: Required<Affine>;
  heads: number;
  /** Turns each head's queries and keys by their positions, as rotation.ts says. */
  rotaryBase?: number;
}

/** The same seed, a uint32, drops the same elements on the same engine. `undefined` stands for no dropout. */
export interface Dropout {
  rate: number;
  seed: number;
}

export interface Layers extends Composing {
  /** Frees the tensors that `compute` makes, but for those it returns, alone or in arrays and plain objects. */
  scope<T>(compute: () => T): T;

  /** `items.reduce(step, x)`, freeing each intermediate result once the next exists. */
  chain<Item>(x: Tensor, items: readonly Item[], step: (x: Tensor, item: Item, index: number) => Tensor): Tensor;

  /** [B, N] → [B, N], each row at mean 0 and variance 1 over its length. Padding comes out as 0. No gradient. */
  standardize(waveforms: Tensor, lengths: Lengths | undefined, epsilon: number): Tensor;

  /**
   * Waveforms [B, N] → [B, T, 2·bands] on the model's grid: two log-mel spectra for each frame, normalised over the
   * row's own frames. The default is `MEL`. Padding comes out as 0. No gradient.
   */
  logMel(waveforms: Tensor, lengths: Lengths | undefined, spectrum?: Spectrum): Tensor;

  /** GELU(norm(unpadded convolution)): [B, T, C] or waveforms [B, N] → [B, T′, C′]. `lengths` are the input's. */
  convBlock(x: Tensor, block: ConvBlock, lengths: Lengths | undefined): Tensor;

  /** [B, T, D] → [B, T, D], with kernel / 2 zeros before each row, and as many after it as give T frames. */
  positionalConv(x: Tensor, conv: PositionalConv): Tensor;

  /**
   * A gated linear unit, then a depthwise convolution whose weight is [D, 1, kernel]: [B, T, 2·D] → [B, T, D]. Each row
   * has `before` zeros in front, and as many behind as give T frames.
   */
  gatedConv(x: Tensor, weight: Tensor, before: number): Tensor;

  /** The projections, then softmax(q·k / √(D / heads))·v over the unpadded keys, with the heads joined: [B, T, D]. */
  selfAttention(x: Tensor, attention: Attention, lengths: Lengths | undefined, dropout: Dropout | undefined): Tensor;

  /** [..., in] → [..., out] */
  linear(x: Tensor, affine: Affine): Tensor;

  /** Over the last axis. */
  layerNorm(x: Tensor, norm: Norm): Tensor;

  /** The exact form, with erf. */
  gelu(x: Tensor): Tensor;

  /** x itself when `dropout` is undefined. */
  dropout(x: Tensor, dropout: Dropout | undefined): Tensor;

  /** x + dropout(branch) */
  residual(x: Tensor, branch: Tensor, dropout: Dropout | undefined): Tensor;

  /** [B, T, D] with its padded frames set to 0. x itself when `lengths` is undefined. */
  zeroPadding(x: Tensor, lengths: Lengths | undefined): Tensor;

  /** `compute(x)` in a scope. With activation checkpointing, the backward pass runs it again and it keeps nothing. */
  block(x: Tensor, compute: (x: Tensor) => Tensor): Tensor;
}
