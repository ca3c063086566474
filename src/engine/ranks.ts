// The processes of one run, as each of them sees the rest. All must make the same calls in the same order.
import { PretrainError } from '../support/errors.js';
import type { Tensor } from './layers.js';
import type { Parameters } from './parameters.js';

export interface Ranks {
  readonly rank: number;
  readonly size: number;

  /** The element-wise sum over all ranks, of host values in float64. */
  sum(values: readonly number[]): Promise<number[]>;

  /** Waits for the others for as long as they live, so one of them may take hours to arrive. */
  barrier(): Promise<void>;

  /** Starts summing one update's gradients over all ranks. */
  sumGradients(parameters: Parameters): GradientSum;
}

export interface GradientSum {
  /** Says that this gradient is final here, so that sending can overlap with the rest of the backward pass. */
  finished(parameter: Tensor): void;

  /** Sends what remains, and sums `totals` in place too. Work given to the device after this sees the sums. */
  complete(totals: Tensor): Promise<void>;
}

/** Who this process is among the ranks, and where they meet. */
export interface Meeting {
  rank: number;
  size: number;
  /** Among the ranks of this machine. */
  localRank: number;
  localSize: number;
  host: string;
  port: number;
  /** False when a launcher already serves the store at that address. */
  hostsStore: boolean;
  /** Differs each time a launcher restarts the ranks. */
  attempt: number;
  /** How long to wait for a rank that does not answer. */
  timeoutSeconds: number;
}

/** Another rank ended or stopped answering. The cause, if there is one to tell, is in that rank's own error. */
export class RankLostError extends PretrainError {
  override name = 'RankLostError';
}

export const SINGLE_RANK: Ranks = {
  rank: 0,
  size: 1,
  sum: async (values) => [...values],
  barrier: async () => {},
  sumGradients: () => ({ finished: () => {}, complete: async () => {} }),
};
