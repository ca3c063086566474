// The one stream of batches that every rank walks. A batch depends on the seed and its place in the stream alone.
import { indicesBelow, largest, sum } from '../support/collections.js';
import { UsageError } from '../support/errors.js';
import { formatCount } from '../support/format.js';
import { FRAME_HOP, FRAME_WINDOW, paddedLength, SAMPLE_RATE } from '../support/frames.js';
import { Random } from '../support/random.js';
import type { CorpusRange } from './balance.js';
import { bucketBatches, type PackedBatches } from './buckets.js';

const BUCKETS = 1000;

export interface StreamOptions {
  seed: number;
  /** A longer utterance is read as round(length / window) windows. Without it, utterances stay whole. */
  windowSamples?: number;
  /** Shorter utterances are left out. */
  minSamples: number;
  /** The most samples in a batch, padding included. It caps the window. A longer whole utterance goes alone. */
  batchSamples: number;
  /** Pads each row to the longest, where the default is to crop each to the shortest. */
  pad: boolean;
  /** With `pad`, a batch has as many rows as fit at its `paddedLength`, so that batches come in a few shapes. */
  fewShapes?: boolean;
  /** The manifest's. Training draws each in its share, and validation keeps them apart. */
  corpora?: readonly CorpusRange[];
}

export interface Cursor {
  epoch: number;
  /** Of a batch in its epoch. */
  index: number;
}

export interface Crop {
  /** Of the utterance in its manifest. */
  index: number;
  /** In samples from the utterance's start. A multiple of 320, so that labels match the crop's frames exactly. */
  offset: number;
  samples: number;
}

/** A batch's place in its stream. */
export interface Turn {
  cursor: Cursor;
  next: Cursor;
}

export interface BatchPlan extends Turn {
  crops: Crop[];
  /** In validation, the place among `corpora` of the one that all its crops are from. */
  corpus?: number;
}

export class TrainingStream {
  /** How many utterances pass the length filter. */
  readonly utterances: number;
  /** The audio of an epoch, before cropping to the shortest row. */
  readonly epochSamples: number;
  private readonly windows: Windows;
  /** For each corpus, unless every hour counts the same. */
  private readonly draws: { windows: Uint32Array; perEpoch: number }[];

  constructor(
    lengths: ArrayLike<number>,
    private readonly options: StreamOptions,
  ) {
    this.windows = new Windows(lengths, options, 'training');
    this.utterances = this.windows.utterances;
    this.epochSamples = sum(this.windows.samples);
    this.draws =
      options.corpora?.flatMap(({ name, first, end, share }) => {
        if (share === undefined) return [];
        const windows = this.windows.of(first, end);
        if (windows.length === 0)
          throw nothingLeft(
            Array.from({ length: end - first }, (_, i) => lengths[first + i]),
            options.minSamples,
            name,
          );
        const samples = windows.reduce((sum, window) => sum + this.windows.samples[window], 0);
        return { windows, perEpoch: Math.max(1, (windows.length * share * this.epochSamples) / samples) };
      }) ?? [];
  }

  /** The batches from `start` on, without end. */
  *from(start: Cursor): Generator<BatchPlan, never> {
    const { seed } = this.options;
    for (let { epoch, index } = start; ; epoch++, index = 0) {
      const random = new Random(seed, 'epoch', epoch);
      const batches = this.windows.pack(random.shuffle(this.windowsOf(epoch)));
      const order = random.shuffle(indicesBelow(batches.count));
      for (; index < batches.count; index++) {
        yield {
          cursor: { epoch, index },
          next: index + 1 < batches.count ? { epoch, index: index + 1 } : { epoch: epoch + 1, index: 0 },
          crops: this.windows.crops(batches.at(order[index]), new Random(seed, 'crops', epoch, index)),
        };
      }
    }
  }

  /** Each corpus is gone through in passes of its own, which run on across epochs, so none of it is favoured. */
  private windowsOf(epoch: number): Uint32Array {
    if (this.draws.length === 0) return indicesBelow(this.windows.samples.length);
    const drawn: number[] = [];
    for (const [corpus, { windows, perEpoch }] of this.draws.entries()) {
      const [from, to] = [epoch, epoch + 1].map((count) => Math.floor(count * perEpoch));
      for (let pass = Math.floor(from / windows.length); pass * windows.length < to; pass++) {
        const [order, start] = [
          new Random(this.options.seed, 'pass', corpus, pass).shuffle(windows.slice()),
          pass * windows.length,
        ];
        for (const window of order.subarray(Math.max(0, from - start), to - start)) drawn.push(window);
      }
    }
    return Uint32Array.from(drawn);
  }
}

/** One pass over each corpus, short batches first. The crops are the same for every seed, so that runs can be compared. */
export function validationPlans(lengths: ArrayLike<number>, options: Omit<StreamOptions, 'seed'>): BatchPlan[] {
  const plans: BatchPlan[] = [];
  for (const [corpus, { first, end }] of (options.corpora ?? [{ first: 0, end: lengths.length }]).entries()) {
    const own = Uint32Array.from({ length: end - first }, (_, i) => lengths[first + i]);
    // A few held-out files may all be short by chance, which is no reason to refuse a run.
    const minSamples = largest(own) >= options.minSamples ? options.minSamples : 0;
    const windows = new Windows(own, { ...options, minSamples }, 'validation');
    const batches = windows.pack(indicesBelow(windows.samples.length));
    for (let batch = 0; batch < batches.count; batch++) {
      const index = plans.length;
      const crops = windows.crops(batches.at(batch), new Random('validation crops', index));
      plans.push({
        cursor: { epoch: 0, index },
        next: { epoch: 0, index: index + 1 },
        crops: crops.map((crop) => ({ ...crop, index: first + crop.index })),
        corpus,
      });
    }
  }
  return plans;
}

/** What an epoch consists of: each short utterance once, and each long one as several windows. */
class Windows {
  readonly utterances: number = 0;
  /** For each window, its length and its utterance. */
  readonly samples: Uint32Array;
  private readonly owners: Uint32Array;
  /** Utterance i has the windows from firsts[i] to before firsts[i + 1]. */
  private readonly firsts: Uint32Array;

  constructor(
    private readonly lengths: ArrayLike<number>,
    private readonly options: Omit<StreamOptions, 'seed'>,
    purpose: string,
  ) {
    const { windowSamples, minSamples, batchSamples } = options;
    const window = windowSamples === undefined ? Infinity : Math.floor(Math.min(windowSamples, batchSamples));
    if (!(window >= FRAME_WINDOW)) {
      const flag = batchSamples < FRAME_WINDOW ? '--seconds-per-batch' : '--window-seconds';
      throw new UsageError(`${flag} must be at least ${FRAME_WINDOW / SAMPLE_RATE}, the length of one frame.`);
    }
    this.firsts = new Uint32Array(lengths.length + 1);
    for (let i = 0; i < lengths.length; i++) {
      const kept = lengths[i] >= Math.max(minSamples, FRAME_WINDOW);
      if (kept) this.utterances++;
      this.firsts[i + 1] = this.firsts[i] + (kept ? Math.max(1, Math.round(lengths[i] / window)) : 0);
    }
    if (this.utterances === 0) throw nothingLeft(lengths, minSamples, purpose);
    this.owners = new Uint32Array(this.firsts[lengths.length]);
    for (let i = 0; i < lengths.length; i++) this.owners.fill(i, this.firsts[i], this.firsts[i + 1]);
    this.samples = this.owners.map((owner) => Math.min(window, lengths[owner]));
  }

  /** Those of the utterances from `first` to before `end`. */
  of(first: number, end: number): Uint32Array {
    return indicesBelow(this.firsts[end]).slice(this.firsts[first]);
  }

  pack(windows: Uint32Array): PackedBatches {
    const { batchSamples, pad, fewShapes } = this.options;
    const padded = (most: number): number => (fewShapes ? paddedLength(most) : most);
    const fits = (rows: number, sum: number, most: number): boolean =>
      (pad ? rows * padded(most) : sum) <= batchSamples;
    return bucketBatches(windows, this.samples, { buckets: BUCKETS, range: [0, largest(this.samples)], fits });
  }

  crops(batch: Uint32Array, random: Random): Crop[] {
    const shortest = batch.reduce((least, window) => Math.min(least, this.samples[window]), Infinity);
    return Array.from(batch, (window) => {
      const index = this.owners[window];
      const samples = this.options.pad ? this.samples[window] : shortest;
      // Each of an utterance's windows starts in its own stretch of the possible offsets, so that they spread over it.
      const stretches = this.firsts[index + 1] - this.firsts[index];
      const place = (window - this.firsts[index] + random.uniform()) / stretches;
      const lastStep = Math.floor((this.lengths[index] - samples) / FRAME_HOP);
      return { index, offset: FRAME_HOP * Math.min(lastStep, Math.floor(place * (lastStep + 1))), samples };
    });
  }
}

function nothingLeft(lengths: ArrayLike<number>, minSamples: number, purpose: string): UsageError {
  if (largest(lengths) < FRAME_WINDOW) return new UsageError(`There is no ${purpose} audio. Check the manifests.`);
  const seconds = (samples: number): number => Math.floor((100 * samples) / SAMPLE_RATE) / 100;
  const sorted = Float64Array.from(lengths).sort();
  return new UsageError(
    `--min-seconds ${minSamples / SAMPLE_RATE} leaves none of the ${formatCount(lengths.length, `${purpose} utterance`)}: ` +
      `the longest lasts ${seconds(largest(lengths))} s. ` +
      `Pass --min-seconds ${seconds(sorted[Math.floor(sorted.length / 10)])} to keep at least nine in ten.`,
  );
}
