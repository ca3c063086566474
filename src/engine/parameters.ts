// A model's weights, and the state that training keeps beside each of them.
import type { Tensor } from './layers.js';

export interface ParameterShape {
  name: string;
  shape: readonly number[];
}

/** The arrays kept for a parameter, all float32. Each is allocated, zero-filled, when it is first used. */
export type Slot = 'weight' | 'gradient' | 'firstMoment' | 'secondMoment' | 'average';

export interface AdamStep {
  /** The parameters to update, each with its count of updates, this one included. */
  steps: ReadonlyMap<string, number>;
  learningRate: number;
  betas: readonly [number, number];
  epsilon: number;
  weightDecay: number;
  /** AdamW shrinks the weight by learningRate · weightDecay. Adam adds weightDecay · weight to the gradient. */
  decoupled: boolean;
  /** Multiplies each gradient first: loss scale, averaging and clipping in one factor. */
  gradientScale: number;
}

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

  /** One step of Adam or AdamW, as PyTorch defines them. It may overwrite the gradients. */
  adamStep(step: AdamStep): void;

  /** average ← decay · average + (1 − decay) · weight. A decay of 0 copies the weights. */
  updateAverage(decay: number): void;

  /** Exchanges weights and averages, exactly. */
  swapAverage(): void;

  /** The mean of |weight − average| over all elements, as a scalar. */
  averageDistance(): Tensor;

  dispose(): void;
}
