// A model's weights, and the state that training keeps beside each of them.
import type { Tensor } from './layers.js';

export interface ParameterShape {
  name: string;
  shape: readonly number[];
}

/** The name of a float32 array kept for each parameter. Each is allocated, zero-filled, when it is first used. */
export type Slot = 'weight' | 'gradient' | (string & {});

export interface AdamStep {
  /** The parameters to update, each with its count of updates, this one included. */
  steps: ReadonlyMap<string, number>;
  /** The running means of the gradient and of its square. */
  moments: readonly [Slot, Slot];
  learningRate: number;
  betas: readonly [number, number];
  epsilon: number;
  weightDecay: number;
  /** AdamW shrinks the weight by learningRate · weightDecay. Adam adds weightDecay · weight to the gradient. */
  decoupled: boolean;
  /** Multiplies each gradient first: loss scale, averaging and clipping in one factor. */
  gradientScale: number;
}

/** X ← a·X + b·(XXᵀ)X + c·(XXᵀ)²X, `steps` times, from X over its Frobenius norm, which is floored at `epsilon`. */
export interface NewtonSchulz {
  coefficients: readonly [a: number, b: number, c: number];
  steps: number;
  epsilon: number;
}

export type Term = readonly [factor: number, slot: Slot];

export interface Parameters {
  readonly shapes: readonly ParameterShape[];

  /** The weight as the model uses it. The handle stays the same while the values change. */
  tensor(name: string): Tensor;

  read(name: string, slot?: Slot): Float32Array;
  write(name: string, values: Float32Array, slot?: Slot): void;

  /** Chooses which parameters get gradients. At first all do. The backward pass stops where none is left. */
  setTrainable(isTrainable: (name: string) => boolean): void;

  zeroGradients(): void;

  /** The L2 norm of all gradients together, as a scalar that has not been read back. */
  gradientNorm(): Tensor;

  /** PyTorch's fused call for Adam and AdamW. It may overwrite the gradients. */
  adamStep(step: AdamStep): void;

  /** slot ← keep · slot + (1 − keep) · toward. A `keep` of 0 copies. */
  blend(slot: Slot, toward: Slot, keep: number): void;

  /** For these parameters, the sum of the two terms replaces the slot of the first. */
  combine(names: readonly string[], into: Term, added: Term): void;

  /** Brings the singular values of these matrices, which have one shape, near 1. */
  orthogonalize(names: readonly string[], slot: Slot, method: NewtonSchulz): void;

  /** Exchanges two slots, exactly. */
  swap(a: Slot, b: Slot): void;

  /** The mean of |a − b| over all elements, as a scalar. */
  meanDistance(a: Slot, b: Slot): Tensor;

  dispose(): void;
}
