// Batches of similar lengths, for the trainer's stream and for the public sampler.

export interface PackedBatches {
  count: number;
  at(batch: number): Uint32Array;
}

interface Bucketing {
  /** Ranges of equal width, from the shortest length of `range` to its longest. */
  buckets: number;
  range: readonly [number, number];
  /** Whether a batch of so many items, whose lengths have this sum and this longest, is allowed. */
  fits(rows: number, sum: number, longest: number): boolean;
}

/** From the shortest bucket to the longest. An item joins the open batch if that then still fits, and else opens the next. */
export function bucketBatches(unsorted: Uint32Array, lengths: ArrayLike<number>, bucketing: Bucketing): PackedBatches {
  const [items, starts] = [sortIntoBuckets(unsorted, lengths, bucketing), [0]];
  for (let i = 0, rows = 0, sum = 0, most = 0; i < items.length; i++) {
    const length = lengths[items[i]];
    if (rows > 0 && !bucketing.fits(rows + 1, sum + length, Math.max(most, length))) {
      starts.push(i);
      rows = sum = most = 0;
    }
    rows++;
    sum += length;
    most = Math.max(most, length);
  }
  return { count: starts.length, at: (batch) => items.subarray(starts[batch], starts[batch + 1]) };
}

/** A counting sort, which keeps the order of the items inside each bucket. */
function sortIntoBuckets(items: Uint32Array, lengths: ArrayLike<number>, { buckets, range }: Bucketing): Uint32Array {
  const [min, max] = range;
  const bucketOf = (item: number): number => Math.ceil(((lengths[item] - min + 1) * buckets) / (max - min + 2)) - 1;
  const starts = new Uint32Array(buckets + 1);
  for (const item of items) starts[bucketOf(item) + 1]++;
  for (let bucket = 0; bucket < buckets; bucket++) starts[bucket + 1] += starts[bucket];
  const sorted = new Uint32Array(items.length);
  for (const item of items) sorted[starts[bucketOf(item)]++] = item;
  return sorted;
}
