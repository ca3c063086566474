// Work that is recorded once, and then replayed with no JavaScript between its calls: on a card, as a CUDA graph.

import type { Tensor } from './layers.js';
import type { Parameters } from './parameters.js';
import type { HostArray } from './tensor.js';

/** What goes up to the device for one batch, by name. */
export type Inputs = Record<string, { values: HostArray; shape: readonly number[] }>;

/** Tensors that keep their shapes and addresses, and take each batch in turn. */
export interface Inlet {
  readonly tensors: Record<string, Tensor>;
  /**
   * Work that is given to the device after this sees these values. The seeds of its dropout must be the same offsets
   * from `key` in every batch. Gives the seconds that it waited, as it does when the device is a few batches behind.
   */
  send(inputs: Inputs, key: number): number;
  dispose(): void;
}

export interface Repeater {
  /**
   * Does `work`, or replays it. Each call's `work` must make the same calls, take all that changes from tensors, and
   * leave its results in the parameters or their variables. The first is ordinary, the second is recorded, and the third
   * is done both ways and compared.
   */
  run(work: () => void): void;
  dispose(): void;
}

/** The calls of a repeater before it is at full speed. */
export const RUNS_BEFORE_REPLAY = 3;

export interface RepeaterEvents {
  /** "as a CUDA graph" */
  onReplay(how: string): void;
  /** The work goes on in a slower way. */
  onFailure(problem: string): void;
}

export interface Recorder {
  inlet(like: Inputs): Inlet;
  repeater(parameters: Parameters, events: RepeaterEvents): Repeater;
}
