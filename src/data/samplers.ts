// Batches of similar lengths, and their division among replicas, after torchaudio's HuBERT recipe.
import { Random } from '../support/random.js';

export interface BucketizeOptions {
  /** Lengths are grouped into this many ranges of equal width. Shuffling keeps each item in its range. */
  numBuckets: number;
  /** Shorter items are left out. 0 by default. */
  minLen?: number;
  /** Longer items are left out. The longest length by default. */
  maxLen?: number;
  /** The most that a batch's lengths may add up to. Give this or `batchSize`. */
  maxTokenCount?: number;
  batchSize?: number;
  /** True by default. The order depends on the seed and the epoch alone. */
  shuffle?: boolean;
  seed?: number;
  /** With `batchSize`, leaves out a last batch that is not full. */
  dropLast?: boolean;
}

/** Batches of indices, which may be drawn anew for each epoch. */
export interface BatchSampler extends Iterable<number[]> {
  setEpoch?(epoch: number): void;
}

/** Yields batches of indices into `lengths`, from the shortest items to the longest. */
export class BucketizeBatchSampler implements BatchSampler {
  private readonly kept: Uint32Array;
  private readonly range: [number, number];
  private epoch = 0;
  private packed: PackedBatches | undefined;

  constructor(
    private readonly lengths: ArrayLike<number>,
    private readonly options: BucketizeOptions,
  ) {
    const { numBuckets, minLen = 0, maxLen = longest(lengths), maxTokenCount, batchSize } = options;
    if (!(minLen >= 0 && minLen <= maxLen)) throw new RangeError(`minLen ${minLen} must lie in 0 … maxLen ${maxLen}.`);
    if ((maxTokenCount === undefined) === (batchSize === undefined)) {
      throw new RangeError('Give exactly one of maxTokenCount and batchSize.');
    }
    for (const [name, value] of Object.entries({ numBuckets, batchSize: batchSize ?? 1 })) {
      if (!Number.isInteger(value) || value < 1) throw new RangeError(`${name} must be a positive integer.`);
    }
    if (maxTokenCount !== undefined && !(maxLen <= maxTokenCount)) {
      throw new RangeError(`maxLen ${maxLen} must not exceed maxTokenCount ${maxTokenCount}.`);
    }
    this.kept = indicesBelow(lengths.length).filter((i) => lengths[i] >= minLen && lengths[i] <= maxLen);
    if (this.kept.length === 0) throw new RangeError(`No length lies between minLen ${minLen} and maxLen ${maxLen}.`);
    // A stable sort, so that without shuffling the order is ascending inside each bucket too.
    this.kept.sort((a, b) => lengths[a] - lengths[b] || a - b);
    this.range = [minLen, Number.isFinite(maxLen) ? maxLen : longest(lengths)];
  }

  setEpoch(epoch: number): void {
    if (epoch !== this.epoch) this.packed = undefined;
    this.epoch = epoch;
  }

  /** The number of batches in the present epoch. */
  get length(): number {
    const { batchSize, dropLast } = this.options;
    return batchSize && dropLast ? Math.floor(this.kept.length / batchSize) : this.batches().count;
  }

  *[Symbol.iterator](): Generator<number[]> {
    const [batches, count] = [this.batches(), this.length];
    for (let b = 0; b < count; b++) yield Array.from(batches.at(b));
  }

  private batches(): PackedBatches {
    if (this.packed) return this.packed;
    const { numBuckets, maxTokenCount = Infinity, batchSize = Infinity, shuffle = true, seed = 0 } = this.options;
    const items = shuffle ? new Random(seed, 'buckets', this.epoch).shuffle(this.kept.slice()) : this.kept;
    const sorted = sortIntoBuckets(items, this.lengths, numBuckets, this.range);
    this.packed = packBatches(sorted, this.lengths, (rows, sum) => rows <= batchSize && sum <= maxTokenCount);
    return this.packed;
  }
}

export interface DistributedOptions {
  numReplicas: number;
  rank: number;
  /** True by default. Every replica must have the same seed and epoch. */
  shuffle?: boolean;
  seed?: number;
  /** Evens out the replicas by leaving out the last batches, where the default is to repeat the first. */
  dropLast?: boolean;
}

/** One replica's share of another sampler's batches. Every replica gets the same number. */
export class DistributedBatchSampler implements BatchSampler {
  private epoch = 0;

  constructor(
    private readonly sampler: BatchSampler,
    private readonly options: DistributedOptions,
  ) {
    const { numReplicas, rank } = options;
    if (!(Number.isInteger(numReplicas) && Number.isInteger(rank) && rank >= 0 && rank < numReplicas)) {
      throw new RangeError(`rank ${rank} must be an integer from 0 to below numReplicas ${numReplicas}.`);
    }
  }

  /** Sets the epoch of the wrapped sampler too. */
  setEpoch(epoch: number): void {
    this.epoch = epoch;
    this.sampler.setEpoch?.(epoch);
  }

  get length(): number {
    return this.share().length;
  }

  [Symbol.iterator](): Iterator<number[]> {
    return this.share().values();
  }

  private share(): number[][] {
    const { numReplicas, rank, shuffle = true, seed = 0, dropLast } = this.options;
    const batches = [...this.sampler];
    if (shuffle) new Random(seed, 'batch order', this.epoch).shuffle(batches);
    const turns = (dropLast ? Math.floor : Math.ceil)(batches.length / numReplicas);
    return Array.from({ length: turns }, (_, turn) => batches[(turn * numReplicas + rank) % batches.length]);
  }
}

export interface PackedBatches {
  count: number;
  at(batch: number): Uint32Array;
}

/** A counting sort by bucket, which keeps the order of the items inside each one. */
export function sortIntoBuckets(
  items: Uint32Array,
  lengths: ArrayLike<number>,
  buckets: number,
  [min, max]: readonly [number, number],
): Uint32Array {
  const bucketOf = (item: number): number => Math.ceil(((lengths[item] - min + 1) * buckets) / (max - min + 2)) - 1;
  const starts = new Uint32Array(buckets + 1);
  for (const item of items) starts[bucketOf(item) + 1]++;
  for (let bucket = 0; bucket < buckets; bucket++) starts[bucket + 1] += starts[bucket];
  const sorted = new Uint32Array(items.length);
  for (const item of items) sorted[starts[bucketOf(item)]++] = item;
  return sorted;
}

/** Cuts `items` into runs. An item joins the open run if that then still `fits`, and else opens the next. */
export function packBatches(
  items: Uint32Array,
  lengths: ArrayLike<number>,
  fits: (rows: number, sum: number, longest: number) => boolean,
): PackedBatches {
  const starts = [0];
  for (let i = 0, rows = 0, sum = 0, most = 0; i < items.length; i++) {
    const length = lengths[items[i]];
    if (rows > 0 && !fits(rows + 1, sum + length, Math.max(most, length))) {
      starts.push(i);
      rows = sum = most = 0;
    }
    rows++;
    sum += length;
    most = Math.max(most, length);
  }
  return { count: starts.length, at: (batch) => items.subarray(starts[batch], starts[batch + 1]) };
}

export function longest(lengths: ArrayLike<number>): number {
  let most = 0;
  for (let i = 0; i < lengths.length; i++) most = Math.max(most, lengths[i]);
  return most;
}

export function indicesBelow(count: number): Uint32Array {
  const indices = new Uint32Array(count);
  for (let i = 0; i < count; i++) indices[i] = i;
  return indices;
}
