// Where batches and their targets come from.
import { type Batch, type LoaderOptions, loadBatches } from '../data/loader.js';
import { type BatchPlan, type StreamOptions, TrainingStream, validationPlans } from '../data/stream.js';
import type { Monitor } from '../support/events.js';
import type { Split } from '../support/layout.js';

/** A split's audio, with stored labels or with a normalised text for each utterance. */
export interface FeedSplit extends LoaderOptions {
  manifest: LoaderOptions['manifest'] & Pick<StreamOptions, 'corpora'>;
  texts?: readonly string[];
  close?(): void;
}

export interface TargetBatch extends Batch {
  /** Of each row. Empty where the split has none, as `labels` is. */
  texts: string[];
}

export class Feed {
  readonly stream: TrainingStream;
  readonly validation: BatchPlan[];
  /** The names of those that validation plans are from. */
  readonly corpora: string[];

  constructor(
    private readonly splits: Record<Split, FeedSplit>,
    private readonly options: StreamOptions & { workers?: number },
    private readonly monitor: Monitor,
  ) {
    const { train, valid } = splits;
    this.stream = new TrainingStream(train.manifest.lengths, { ...options, corpora: train.manifest.corpora });
    this.validation = validationPlans(valid.manifest.lengths, { ...options, corpora: valid.manifest.corpora });
    this.corpora = valid.manifest.corpora?.map(({ name }) => name) ?? [''];
  }

  async *load(plans: Iterable<BatchPlan>, split: Split = 'train'): AsyncGenerator<TargetBatch, void> {
    const { texts, ...data } = this.splits[split];
    for await (const batch of loadBatches(plans, { ...data, workers: this.options.workers }, this.monitor)) {
      yield { ...batch, texts: texts ? batch.indices.map((index) => texts[index]) : [] };
    }
  }

  close(): void {
    for (const split of Object.values(this.splits)) split.close?.();
  }
}
