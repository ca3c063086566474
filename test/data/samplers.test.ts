import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { BucketizeBatchSampler, DistributedBatchSampler } from '../../src/data/samplers.js';

const ascending = (values) => values.toSorted((a, b) => a - b);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const someLengths = fc.array(fc.integer({ min: 1, max: 100 }), { minLength: 1, maxLength: 60 });

describe('BucketizeBatchSampler', () => {
  test('filters, sorts stably and fills each batch up to its limit', () => {
    const options = { numBuckets: 3, minLen: 2, maxLen: 9, maxTokenCount: 10, shuffle: false };
    const sampler = new BucketizeBatchSampler([5, 1, 3, 9, 3, 12, 4, 5], options);
    expect([...sampler]).toEqual([[2, 4, 6], [0, 7], [3]]);
    expect(sampler.length).toBe(3);
  });

  test('gives every kept item once, in batches that are full, and knows their number', () => {
    fc.assert(
      fc.property(
        someLengths,
        fc.integer({ min: 1, max: 20 }),
        fc.nat(200),
        fc.nat(),
        (lengths, numBuckets, more, seed) => {
          const [minLen, maxTokenCount] = [lengths[0], 100 + more];
          const sampler = new BucketizeBatchSampler(lengths, { numBuckets, minLen, maxTokenCount, seed });
          const batches = [...sampler];
          expect(sampler.length).toBe(batches.length);
          expect(ascending(batches.flat())).toEqual([...lengths.keys()].filter((i) => lengths[i] >= minLen));
          batches.forEach((batch, b) => {
            const tokens = sum(batch.map((i) => lengths[i]));
            expect(tokens).toBeLessThanOrEqual(maxTokenCount);
            if (batches[b + 1]) expect(tokens + lengths[batches[b + 1][0]]).toBeGreaterThan(maxTokenCount);
          });
        },
      ),
    );
  });

  test('shuffles inside buckets only, by seed and epoch', () => {
    // The edges are 0, 10.5 and 21.
    const lengths = Array.from({ length: 20 }, (_, i) => i + 1);
    const order = (seed, epoch) => {
      const sampler = new BucketizeBatchSampler(lengths, { numBuckets: 2, minLen: 1, batchSize: 10, seed });
      expect(sampler.length).toBe(2);
      sampler.setEpoch(epoch);
      return [...sampler];
    };
    expect(order(1, 1).flatMap(ascending)).toEqual([...lengths.keys()]);
    expect(order(1, 1)).toEqual(order(1, 1));
    expect(order(1, 1)).not.toEqual(order(1, 0));
    expect(order(1, 1)).not.toEqual(order(2, 1));
  });

  test('dropLast drops a short last batch and keeps a full one', () => {
    const sizes = (count) =>
      [...new BucketizeBatchSampler(Array(count).fill(1), { numBuckets: 1, batchSize: 3, dropLast: true })].map(
        (batch) => batch.length,
      );
    expect([sizes(2), sizes(6), sizes(7)]).toEqual([[], [3, 3], [3, 3]]);
  });

  test.each([
    [{ minLen: 7, maxLen: 6, batchSize: 1 }, /minLen 7/],
    [{}, /exactly one/],
    [{ batchSize: 1, maxTokenCount: 9 }, /exactly one/],
    [{ maxTokenCount: 4 }, /maxLen 5 must not exceed/],
    [{ batchSize: 0 }, /batchSize must/],
    [{ minLen: 4, maxLen: 4, batchSize: 1 }, /No length/],
  ])('refuses %j', (options, message) => {
    expect(() => new BucketizeBatchSampler([3, 5], { numBuckets: 2, ...options })).toThrow(message);
  });
});

describe('DistributedBatchSampler', () => {
  const batchesOf = (count) => Array.from({ length: count }, (_, i) => [i]);

  test('replicas get equal shares, with no more repeats or losses than that takes', () => {
    const counts = [fc.nat(30), fc.integer({ min: 1, max: 9 })] as const;
    fc.assert(
      fc.property(...counts, fc.boolean(), fc.boolean(), (count, numReplicas, shuffle, dropLast) => {
        const batches = batchesOf(count);
        const turns = (dropLast ? Math.floor : Math.ceil)(count / numReplicas);
        const shares = Array.from({ length: numReplicas }, (_, rank) => {
          const sampler = new DistributedBatchSampler(batches, { numReplicas, rank, shuffle, dropLast });
          expect([sampler.length, [...sampler].length]).toEqual([turns, turns]);
          return [...sampler];
        });
        expect(new Set(shares.flat(2)).size).toBe(Math.min(count, turns * numReplicas));
        expect(batches).toEqual(batchesOf(count));
      }),
    );
  });

  test('ranks take turns, and the first batches fill the last turn', () => {
    const share = (rank) => [...new DistributedBatchSampler(batchesOf(5), { numReplicas: 3, rank, shuffle: false })];
    expect([0, 1, 2].map((rank) => share(rank).flat())).toEqual([
      [0, 3],
      [1, 4],
      [2, 0],
    ]);
  });

  test('setEpoch changes the order, and reaches the wrapped sampler', () => {
    const inner = new BucketizeBatchSampler(Array(40).fill(1), { numBuckets: 1, batchSize: 4 });
    const [plain, wrapping] = [batchesOf(20), inner].map(
      (s) => new DistributedBatchSampler(s, { numReplicas: 1, rank: 0 }),
    );
    const before = [[...plain], [...inner]];
    plain.setEpoch(1);
    wrapping.setEpoch(1);
    expect([...plain]).not.toEqual(before[0]);
    expect([...inner]).not.toEqual(before[1]);
  });

  test('refuses a rank outside the replicas', () => {
    expect(() => new DistributedBatchSampler([], { numReplicas: 2, rank: 2 })).toThrow(/rank 2/);
  });
});
