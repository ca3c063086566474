// The operations that each kind of hardware does in its own way. Nothing outside this folder asks which set it has.
import type { Spectrum } from '../../filterbank.js';
import type { Dropout } from '../../layers.js';
import type { AdamStep, NewtonSchulz } from '../../parameters.js';
import type { Aten, DType, TorchTensor as T } from '../aten.js';
import type { HostLengths } from '../ops/padding.js';

/** What work outside the tape needs of a graph. */
export interface GraphParts {
  readonly aten: Aten;
  readonly kernels: KernelSet;
  readonly computeType: DType;
}

/** The flat arrays that Adam works on. `copy` is the weights in the 16-bit type, if that is in use. */
export interface AdamArrays {
  weights: T;
  gradients: T;
  means: T;
  squares: T;
  copy?: T;
}

/** Neighbouring parameters that have had equally many steps. */
export interface AdamRun {
  start: number;
  end: number;
}

export interface AdamSettings extends Pick<AdamStep, 'betas' | 'epsilon' | 'weightDecay' | 'decoupled'> {
  /** In float32: the learning rate, the gradients' scale, 1 if the step is skipped, and then each run's count of steps. */
  scalars: T;
}

export interface KernelSet {
  /** A product is fastest on rows that are a multiple of this many elements. */
  readonly rowAlignment: number;
  /** Whether a product reads rows that overlap, as a convolution's windows do, without copying them. */
  readonly readsOverlappingRows: boolean;

  /** a [M, K] · b [K, N] + bias [N]. This and the next nine are for others to build on, and are not recorded. */
  product(a: T, b: T, bias?: T): T;
  /** a · b in float32, even where other products are rounded. */
  exactProduct(a: T, b: T): T;
  /**
   * Writes or adds a · b to `output`, which may be a view. `a` is [M, K] or [B, M, K], and `b` may be one matrix for
   * all B. If only `output` lacks the batch axis, it takes the sum over it.
   */
  productInto(output: T, a: T, b: T, accumulate: boolean): void;
  /** All the steps, for [B, short, long] in the compute type, each of norm 1. */
  newtonSchulz(x: T, method: NewtonSchulz): T;
  /** [B, M, N] → [B, N, M], contiguous. */
  transposed(x: T): T;
  /** [..., N] → [N], in float32. */
  sumRows(x: T): T;
  /** The sum of two gradients. */
  add(a: T, b: T): T;
  /** Windows [B, n, 400] → the power in each band, [B·n, bands], in float32. */
  bandPowers(windows: T, spectrum: Spectrum): T;
  /** Sample i of row b is the Lanczos filter of source [B, any] from i · speeds[b] on. → [B, samples] */
  resample(source: T, speeds: T, samples: number): T;
  /** Q, K and V side by side, [B, T, 3·D], with Q and K turned to their positions, or with a `direction` of −1 back. */
  rotate(projected: T, heads: number, base: number, direction: number): T;

  /** x · Wᵀ + b, for one weight or for several stacked into one product. `biases` may be empty. */
  linear(x: T, weights: T[], biases: T[]): T;
  gelu(x: T): T;
  dropout(x: T, noise: Dropout): T;
  residual(x: T, branch: T, noise: Dropout | undefined): T;
  /** In float32. With `thenGelu` in the compute type, keeping only x: the extractor's tensors are large. */
  layerNorm(x: T, weight: T, bias: T, thenGelu: boolean): T;
  /** Q, K and V side by side, [B, T, 3·D] → [B, T, D] */
  attention(projected: T, heads: number, lengths: HostLengths | undefined, noise: Dropout | undefined): T;
  gatedConv(x: T, weight: T, before: number): T;
  positionalConv(x: T, magnitude: T, direction: T, bias: T): T;
  /** GELU(group norm(convolution)) of waveforms [B, N], which get no gradient. */
  groupNormBlock(waveforms: T, weight: T, stride: number, gain: T, shift: T, lengths: HostLengths | undefined): T;
  /** x / max(‖x‖, UNIT_FLOOR) / divisor for each row of [n, F], in float32. */
  unitRows(x: T, divisor: number): T;

  /**
   * The gradient of a convolution's weight [out, in, kernel], from its output's [B, T, out] and its windows
   * [B, T, taps · in], the kernel's taps being split among those. Undefined if it has been added in place.
   */
  filterGradient(weight: T, gradient: T, windows: T[]): T | undefined;
  /** A set may put off additions to parameters' gradients. This calls `work` once those so far are made. */
  afterGradients(work: () => void): void;
  /** Makes them now. */
  flushGradients(): void;

  /** True if it has also zeroed the runs' gradients, and written their part of the copy. */
  adam(arrays: AdamArrays, runs: readonly AdamRun[], settings: AdamSettings): boolean;
}

export const UNIT_FLOOR = 1e-8;
