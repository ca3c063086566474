// What the one training loop needs to know of the thing being learnt.
import type { ModelDescription } from '../checkpoints/stored-model.js';
import type { Batch } from '../data/loader.js';
import type { BatchPlan, TrainingStream } from '../data/stream.js';
import type { Tensor } from '../engine/layers.js';
import type { Parameters } from '../engine/parameters.js';
import type { ParameterGroup } from './optimizer.js';

/** Figures that add up over pieces, batches and ranks. An update descends the gradient of `loss` ÷ `count`. */
export type Sums<Value = number> = { loss: Value; count: Value } & Record<string, Value>;

/** The forward pass of some rows of a batch. Its sums may be scalars on the device or numbers on the host. */
export type Piece = () => Sums<Tensor | number> & { loss: Tensor };

export type Metrics = Record<string, number>;

export interface Task {
  readonly description: ModelDescription;
  readonly parameters: Parameters;
  /** The last one's learning rate is logged. */
  readonly groups: readonly ParameterGroup[];
  readonly stream: TrainingStream;
  /** The names of a piece's sums, beside `loss` and `count`. */
  readonly sumNames: readonly string[];
  /** The validation metric that ranks checkpoints, lower being better. */
  readonly score: string;
  /** The updates before which no progress is to be expected. */
  readonly warmupUpdates: number;

  /** Writes the weights that a run starts from. Not called when it continues from a checkpoint. */
  initialize(): Promise<void>;

  load(plans: Iterable<BatchPlan>): AsyncGenerator<Batch, void>;

  /** Whether update `k`, counted from 1, trains this parameter. */
  trains(name: string, k: number): boolean;

  /** How the names start of the parameters that this batch will not use. It depends on the plan alone. */
  skips(plan: BatchPlan): string[];

  /** Draws the batch's masks and noise, and then splits it into pieces of about `maxSamples`. */
  pieces(batch: Batch, maxSamples: number): Piece[];

  /** What to log of the sums of one or more updates. */
  metrics(sums: Sums): Metrics;

  /** A few words for the progress bar. */
  status(metrics: Metrics): string;

  /** Called on every rank. Only rank 0's result is used. Undefined if it was interrupted by a request to stop. */
  validate(step: number, maxSamples: number): Promise<Metrics | undefined>;

  close(): void;
}
