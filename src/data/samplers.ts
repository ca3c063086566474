// Batches of similar lengths, and their division among replicas, after torchaudio's HuBERT recipe.
import { indicesBelow, largest } from '../support/collections.js';
import { Random } from '../support/random.js';
import { bucketBatches, type PackedBatches } from './buckets.js';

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
    const { numBuckets, minLen = 0, maxLen = largest(lengths), maxTokenCount, batchSize } = options;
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
    this.range = [minLen, Number.isFinite(maxLen) ? maxLen : largest(lengths)];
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
    const fits = (rows: number, sum: number): boolean => rows <= batchSize && sum <= maxTokenCount;
    this.packed = bucketBatches(items, this.lengths, { buckets: numBuckets, range: this.range, fits });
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
