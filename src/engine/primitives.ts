// Operations that are written once, over array primitives, and so need no backward rule and no ONNX form of their own.
// One moves to layers.ts, with a kernel, only when a profile asks.
import type { LazyTensor } from '../formats/tensor-file.js';
import type { Affine, Lengths, Tensor } from './tensor.js';

export interface Composing {
  /** `body(primitives, ...inputs)` as one operation. Whatever needs a gradient must be among `inputs`, weights too. */
  compose(inputs: readonly Tensor[], body: (primitives: Primitives, ...inputs: Tensor[]) => Tensor): Tensor;

  /** The lengths of waveforms [B, N] that have no padding, for where `undefined` will not do. */
  wholeRows(waveforms: Tensor): Lengths;
}

export type Pointwise = 'sigmoid' | 'relu' | 'swish' | 'cos' | 'sin';

export interface Sliding {
  stride: number;
  /** Frames of zeros on each side. */
  before: number;
  after: number;
}

/** Added to the scores of padded keys. Finite, so that a row with no frames at all gives no NaN. */
export const MASKED_SCORE = -1e9;

/** Arguments broadcast as NumPy's do. `frames` is any [B, T, …], and only gives T, which ONNX does not know. */
export interface Primitives {
  /** A table that is read once for each name, and then stays on the device. */
  constant(table: LazyTensor): Tensor;

  add(a: Tensor, b: Tensor | number): Tensor;
  multiply(a: Tensor, b: Tensor | number): Tensor;
  map(name: Pointwise, x: Tensor): Tensor;
  matmul(a: Tensor, b: Tensor): Tensor;

  /** In `shape`, 0 keeps the axis at that place, and -1 takes the rest. */
  reshape(x: Tensor, shape: readonly number[]): Tensor;
  transpose(x: Tensor, axes: readonly number[]): Tensor;

  /** These four work on the last axis, which `sum` drops. */
  halves(x: Tensor): [Tensor, Tensor];
  concat(parts: readonly Tensor[]): Tensor;
  sum(x: Tensor): Tensor;
  softmax(x: Tensor): Tensor;

  /** [B, T, in] → [B, T′, out], with a weight [out, in / groups, kernel]. */
  convolve(x: Tensor, affine: Affine, sliding: Sliding): Tensor;

  /** softmax(q·k / √d + bias)·v. Q, K and V, and the result, are each [B, heads, T, d]. */
  attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | undefined): Tensor;

  /** 0, 1, 2, … as [T, 1, 1]. */
  times(frames: Tensor): Tensor;

  /** [B, T or more, D] → [B, T, D] */
  firstFrames(x: Tensor, frames: Tensor): Tensor;

  /** [B, 1, 1, T], with `MASKED_SCORE` in the padding and 0 before it. Undefined if nothing is padded. */
  keyPenalty(lengths: Lengths | undefined, frames: Tensor): Tensor | undefined;

  /** [B or 1, heads, T or 1, R] → [B or 1, heads, T, T], whose [i, j] is values[i, clamp(j − i + left, 0, R − 1)]. */
  byDistance(values: Tensor, left: number, frames: Tensor): Tensor;
}
