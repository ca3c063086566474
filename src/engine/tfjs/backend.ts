// What differs between the native binding and WebAssembly: the few kernels where most of the time goes.
import type { EngineInfo } from '../engine.js';
import type { Dropout } from '../layers.js';
import type { NDArray } from './library.js';

export interface Transposes {
  transposeA?: boolean;
  transposeB?: boolean;
}

export interface Kernels {
  /** [M, K] · [K, N], or a batch of such products. No size is 0. */
  product(a: NDArray, b: NDArray, transposes?: Transposes): NDArray;

  /** What a convolution sees: [B, T, C] → [B, T′, kernel · C]. */
  windows(x: NDArray, kernel: number, stride: number): NDArray;

  /** The gradient of `windows`: [B, T′, kernel · C] → [B, frames, C]. */
  overlapAdd(windows: NDArray, kernel: number, stride: number, frames: number): NDArray;

  /** [..., C] → [C] */
  columnSums(x: NDArray): NDArray;

  gelu(x: NDArray): NDArray;

  /** gradient · GELU′(x) */
  geluGradient(x: NDArray, gradient: NDArray): NDArray;

  /** The same seed and size drop the same elements, so the backward pass need keep no mask. */
  dropout(x: NDArray, dropout: Dropout): NDArray;
}

export interface BackendOptions {
  device?: 'auto' | 'cpu' | 'cuda';
  /** For the binding. WebAssembly has one. */
  threads?: number;
}

export interface Backend extends Pick<EngineInfo, 'library' | 'device' | 'hardware'> {
  kernels: Kernels;
  /** The most that tensors can take, where the back end sets a limit of its own. */
  capacityBytes?: number;
}
