// What training needs of an engine, beyond the encoder's layers. Nothing outside src/engine knows which one runs.

import type { Arithmetic, Operand } from './arithmetic.js';
import type { Augmenting } from './augmentation.js';
import type { Layers, Lengths, Tensor } from './layers.js';
import type { ParameterShape, Parameters } from './parameters.js';
import type { Recorder } from './recording.js';
import type { HostArray } from './tensor.js';

export const PRECISIONS = ['fp32', 'bf16', 'fp16'] as const;
export type Precision = (typeof PRECISIONS)[number];

export interface EngineInfo {
  engine: 'torch' | 'tfjs';
  /** The library under it, with its version: "libtorch 2.10.0". */
  library: string;
  device: 'cpu' | 'cuda';
  /** The card, or the processor and the threads in use. */
  hardware: string;
  /** Of activations and products. Weights, norm statistics, logits and losses are always float32. */
  precision: Precision;
  /** While it computes gradients and updates, a CPU rounds the factors of its float32 products to 16-bit integers. */
  trainsInInt16?: boolean;
}

export interface Engine extends Layers, Augmenting {
  readonly info: EngineInfo;
  readonly math: Arithmetic<Operand>;
  /** Absent on an engine that cannot replay. */
  readonly recorder?: Recorder;

  /** Copies values to the device. Layers take float32. An engine that has no other type makes that of all. */
  upload(values: HostArray, shape: readonly number[]): Tensor;

  /** Whether the device has finished all that it was given. A CPU always has. */
  isIdle(): boolean;

  /** Copies a tensor to the host. On a GPU this waits for all the work before it. */
  read(tensor: Tensor): Float32Array;

  /** `undefined` when every length is `padded`, the length of the time axis. */
  lengths(values: readonly number[], padded: number): Lengths | undefined;

  /** Zero-filled parameters. They outlive every scope, until their `dispose`. */
  parameters(shapes: readonly ParameterShape[]): Parameters;

  /**
   * Runs `forward` in a scope and adds the gradient of its scalar `loss` to the trainable parameters' gradients.
   * Outside this call nothing is recorded. `onFinished` hears of each parameter once its gradient has been added.
   */
  differentiate<T extends { loss: Tensor }>(forward: () => T, onFinished?: (parameter: Tensor) => void): T;

  /** x, with its gradient multiplied by `factor`. */
  scaleGradient(x: Tensor, factor: number): Tensor;

  /** [B, T, D], with `embedding` [D] in the frames where `mask` [B, T] is 1. */
  replaceFrames(x: Tensor, mask: Tensor, embedding: Tensor): Tensor;

  /** [B, T, D], with 0 at all times in the channels where `mask` [B·D] is 1. */
  zeroChannels(x: Tensor, mask: Uint8Array): Tensor;

  /** The distinct frames b·T + t of [B, T, D] → [frames, D]. There may be none. */
  selectFrames(x: Tensor, frames: Int32Array): Tensor;

  /** cos(x[i], embeddings[c]) / temperature: [..., F], [classes, F] → [..., classes]. Norms are floored at 1e-8. */
  cosineLogits(x: Tensor, embeddings: Tensor, temperature: number): Tensor;

  /** Logits [..., classes] and labels [...] → each frame's loss [...], in nats. Every label must be one of the classes. */
  crossEntropy(logits: Tensor, labels: Tensor): Tensor;

  /** [...], 1 where the label has a logit above every other: a tie is wrong. No gradient. */
  isCorrect(logits: Tensor, labels: Tensor): Tensor;

  /** The scalar Σ weights · x. The weights have x's shape or are a scalar, and get no gradient. */
  sum(x: Tensor, weights?: Operand): Tensor;

  /** CTC of logits [B, T, classes], with blank 0, summed in nats. A row whose loss is infinite counts as 0. */
  ctcLoss(logits: Tensor, frames: readonly number[], targets: readonly Int32Array[]): Tensor;

  /** A scalar. */
  sumOfSquares(x: Tensor): Tensor;

  /** Σ weight · scalar. A term of weight 0 is left out, whatever its value. */
  weightedSum(terms: readonly (readonly [weight: number, scalar: Tensor])[]): Tensor;

  /** Scalars as one vector, so that one `read` fetches them all. No gradient. */
  stack(scalars: readonly Operand[]): Tensor;

  /** One element of a vector, as a scalar. No gradient. */
  element(vector: Tensor, index: number): Tensor;

  /** The rows of [B, ...] from `first` to before `end`. No gradient. */
  rows(x: Tensor, first: number, end: number): Tensor;

  /** For each row of `points` [..., F], the nearest row of `centroids` [K, F]. In float32. */
  nearest(points: Tensor, centroids: Tensor): { indices: Int32Array; squaredDistances: Float32Array };

  /** Lets a tensor outlive every scope, until `dispose`: for values kept across an `await`. */
  keep(tensor: Tensor): Tensor;
  dispose(tensor: Tensor): void;

  /** The live tensor handles, for finding leaks, and on a GPU the most memory that tensors have taken. */
  memory(): { tensors: number; peakDeviceBytes?: number };
}

/** An operation's tensors did not fit on the device. Gradients may be half added, so zero them before retrying. */
export class OutOfMemoryError extends Error {}
