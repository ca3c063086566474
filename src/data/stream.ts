// The one stream of batches that every rank walks. A batch depends on the seed and its place in the stream alone.
import { UsageError } from '../support/errors.js';
import { formatCount } from '../support/format.js';
import { FRAME_HOP, FRAME_WINDOW, SAMPLE_RATE } from '../support/frames.js';
import { Random } from '../support/random.js';
import { indicesBelow, longest, type PackedBatches, packBatches, sortIntoBuckets } from './samplers.js';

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

export interface BatchPlan {
  cursor: Cursor;
  next: Cursor;
  crops: Crop[];
}

export class TrainingStream {
  /** How many utterances pass the length filter. */
  readonly utterances: number;
  /** The audio of an epoch, before cropping to the shortest row. */
  readonly epochSamples: number;
  private readonly windows: Windows;

  constructor(
    lengths: ArrayLike<number>,
    private readonly options: StreamOptions,
  ) {
    this.windows = new Windows(lengths, options, 'training');
    this.utterances = this.windows.utterances;
    this.epochSamples = this.windows.samples.reduce((sum, samples) => sum + samples, 0);
  }

  /** The batches from `start` on, without end. */
  *from(start: Cursor): Generator<BatchPlan, never> {
    const { seed } = this.options;
    for (let { epoch, index } = start; ; epoch++, index = 0) {
      const random = new Random(seed, 'epoch', epoch);
      const batches = this.windows.pack(random.shuffle(indicesBelow(this.windows.samples.length)));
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
}

/** One pass, short batches first. The crops are the same for every seed, so that runs can be compared. */
export function validationPlans(lengths: ArrayLike<number>, options: Omit<StreamOptions, 'seed'>): BatchPlan[] {
  // A few held-out files may all be short by chance, which is no reason to refuse a run.
  const minSamples = longest(lengths) >= options.minSamples ? options.minSamples : 0;
  const windows = new Windows(lengths, { ...options, minSamples }, 'validation');
  const batches = windows.pack(indicesBelow(windows.samples.length));
  return Array.from({ length: batches.count }, (_, index) => ({
    cursor: { epoch: 0, index },
    next: { epoch: 0, index: index + 1 },
    crops: windows.crops(batches.at(index), new Random('validation crops', index)),
  }));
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

  pack(windows: Uint32Array): PackedBatches {
    const { batchSamples, pad } = this.options;
    const sorted = sortIntoBuckets(windows, this.samples, BUCKETS, [0, longest(this.samples)]);
    return packBatches(sorted, this.samples, (rows, sum, most) => (pad ? rows * most : sum) <= batchSamples);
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
  if (longest(lengths) < FRAME_WINDOW) return new UsageError(`There is no ${purpose} audio. Check the manifests.`);
  const seconds = (samples: number): number => Math.floor((100 * samples) / SAMPLE_RATE) / 100;
  const sorted = Float64Array.from(lengths).sort();
  return new UsageError(
    `--min-seconds ${minSamples / SAMPLE_RATE} leaves none of the ${formatCount(lengths.length, `${purpose} utterance`)}: ` +
      `the longest lasts ${seconds(longest(lengths))} s. ` +
      `Pass --min-seconds ${seconds(sorted[Math.floor(sorted.length / 10)])} to keep at least nine in ten.`,
  );
}
