// From plans to collated batches, decoded ahead of the training step.
import { availableParallelism } from 'node:os';
import type { Monitor } from '../support/events.js';
import { type Collated, collate, type LabelSource, type Row } from './collate.js';
import { DecodePool } from './decode-pool.js';
import type { BatchPlan, Crop } from './stream.js';
import { BadFiles, spanOf, type Utterances } from './utterances.js';

const MAX_EMPTY_EPOCHS = 8;

export interface Batch extends Collated {
  /** The rows are its crops in order, but for those of bad files. There may be none left. */
  plan: BatchPlan;
}

export interface LoaderOptions {
  manifest: Utterances;
  labels?: LabelSource;
  /** Decoding threads. By default one for every two cores, up to four, which is enough for a GPU. */
  workers?: number;
}

/** One batch for each plan, in order. Leaving the `for await`, or calling `return`, releases the threads. */
export async function* loadBatches(
  plans: Iterable<BatchPlan>,
  { manifest, labels, workers = Math.min(4, availableParallelism() >> 1) }: LoaderOptions,
  monitor: Monitor,
): AsyncGenerator<Batch, void> {
  const cropsOf = (plan: BatchPlan): Crop[] => plan.crops.filter(({ index }) => labels?.has(index) ?? true);
  const badFiles = new BadFiles(manifest, monitor);
  const pool = new DecodePool(workers);
  const emptyEpochs = new Set<number>();
  try {
    const batches = pool.decodeAhead(plans, (plan) =>
      cropsOf(plan).map((crop) => ({ span: spanOf(manifest, crop.index, crop) })),
    );
    for await (const [plan, decoded] of batches) {
      const rows = cropsOf(plan).flatMap((crop, i): Row[] => {
        const { values, problem } = decoded[i];
        if (values) badFiles.succeeded();
        else badFiles.failed(crop.index, problem);
        return values ? [{ crop, waveform: values }] : [];
      });
      // A small corpus can be lost without many files failing. One rank's turns may miss the good ones for a while.
      if (rows.length > 0) emptyEpochs.clear();
      else if (emptyEpochs.add(plan.cursor.epoch).size > MAX_EMPTY_EPOCHS) throw badFiles.corpusLost();
      yield { plan, ...collate(rows, labels) };
    }
  } finally {
    await pool.close();
  }
}
