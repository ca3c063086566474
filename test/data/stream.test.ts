import fc from 'fast-check';
import { expect, test } from 'vitest';
import { TrainingStream, validationPlans } from '../../src/data/stream.js';
import { UsageError } from '../../src/support/errors.js';

const START = { epoch: 0, index: 0 };
const RECIPE = { seed: 1337, windowSamples: 250_000, minSamples: 32_000, batchSamples: 1_400_000, pad: false };

function take(plans, count) {
  return Array.from({ length: count }, () => plans.next().value);
}

function epochOf(stream, epoch) {
  const plans = [];
  for (const plan of stream.from({ epoch, index: 0 })) {
    plans.push(plan);
    if (plan.next.epoch > epoch) return plans;
  }
}

const someLengths = fc.array(fc.integer({ min: 400, max: 90_000 }), { maxLength: 30 }).map((rest) => [...rest, 20_000]);
const someOptions = fc.record({
  seed: fc.nat(),
  windowSamples: fc.integer({ min: 4000, max: 50_000 }),
  minSamples: fc.nat(20_000),
  batchSamples: fc.integer({ min: 4000, max: 150_000 }),
  pad: fc.boolean(),
});

test('an epoch holds round(length / window) crops of each kept utterance, on the grid and within the limits', () => {
  fc.assert(
    fc.property(someLengths, someOptions, fc.nat(3), (lengths, options, epoch) => {
      const window = Math.min(options.windowSamples, options.batchSamples);
      const seen = lengths.map(() => 0);
      for (const { crops } of epochOf(new TrainingStream(lengths, options), epoch)) {
        const full = crops.map(({ index }) => Math.min(window, lengths[index]));
        expect(crops.map(({ samples }) => samples)).toEqual(options.pad ? full : full.map(() => Math.min(...full)));
        expect(crops.length * Math.max(...crops.map(({ samples }) => samples))).toBeLessThanOrEqual(
          options.batchSamples,
        );
        for (const { index, offset, samples } of crops) {
          expect(offset % 320 === 0 && offset >= 0 && offset + samples <= lengths[index]).toBe(true);
          seen[index]++;
        }
      }
      expect(seen).toEqual(lengths.map((n) => (n < options.minSamples ? 0 : Math.max(1, Math.round(n / window)))));
    }),
  );
});

test('the stream goes on from any cursor as if it had never stopped', () => {
  fc.assert(
    fc.property(someLengths, someOptions, fc.nat(29), (lengths, options, stop) => {
      const plans = take(new TrainingStream(lengths, options).from(START), 40);
      expect(plans[stop].next).toEqual(plans[stop + 1].cursor);
      expect(take(new TrainingStream(lengths, options).from(plans[stop].next), 10)).toEqual(
        plans.slice(stop + 1, stop + 11),
      );
    }),
    { numRuns: 40 },
  );
});

test('a cursor past the end of its epoch leads to the next', () => {
  expect(new TrainingStream([50_000], RECIPE).from({ epoch: 2, index: 9 }).next().value.cursor).toEqual({
    epoch: 3,
    index: 0,
  });
});

test('each epoch and each seed has its own order and offsets', () => {
  const lengths = Array.from({ length: 100 }, (_, i) => 200_000 + 5000 * i);
  const crops = (seed, epoch) =>
    epochOf(new TrainingStream(lengths, { ...RECIPE, seed }), epoch).flatMap((plan) => plan.crops);
  const order = (list) => list.map(({ index }) => index);
  const offsets = (list) =>
    list
      .filter(({ index }) => index === 99)
      .map(({ offset }) => offset)
      .sort();
  for (const other of [crops(1, 1), crops(2, 0)]) {
    expect(order(other)).not.toEqual(order(crops(1, 0)));
    expect(offsets(other)).not.toEqual(offsets(crops(1, 0)));
  }
});

test('every offset on the grid is drawn, the last included', () => {
  const plans = take(new TrainingStream([250_000 + 3 * 320], RECIPE).from(START), 100);
  expect(new Set(plans.map(({ crops }) => crops[0].offset))).toEqual(new Set([0, 320, 640, 960]));
});

test('the windows of a three-hour recording spread over all of it', () => {
  const samples = 3 * 3600 * 16_000;
  const offsets = epochOf(new TrainingStream([samples], RECIPE), 0).flatMap(({ crops }) =>
    crops.map((crop) => crop.offset),
  );
  const edges = [0, ...offsets.sort((a, b) => a - b), samples];
  expect(offsets).toHaveLength(691);
  expect(Math.max(...edges.slice(1).map((edge, i) => edge - edges[i]))).toBeLessThan(2 * 250_400);
});

test('with no window, utterances stay whole, and one longer than a batch goes alone', () => {
  const stream = new TrainingStream([900, 5000, 1000], { seed: 0, minSamples: 0, batchSamples: 2000, pad: true });
  const batches = epochOf(stream, 0).map(({ crops }) => crops.map(({ offset, samples }) => [offset, samples]));
  expect(batches.sort((a, b) => a.length - b.length)).toEqual([
    [[0, 5000]],
    [
      [0, 900],
      [0, 1000],
    ],
  ]);
  expect([stream.utterances, stream.epochSamples]).toEqual([3, 6900]);
});

test('when the length filter leaves nothing, the message names the flag and a value that works', () => {
  const open = (minSamples) => new TrainingStream([4000, 9000, 18_400], { ...RECIPE, minSamples });
  expect(() => open(32_000)).toThrow(UsageError);
  expect(() => open(32_000)).toThrow(
    /--min-seconds 2 leaves none of the 3 training utterances.*1\.15 s.*--min-seconds 0\.25/,
  );
  expect(open(4000).utterances).toBe(3);
});

test('a window shorter than a frame is refused by its flag', () => {
  expect(() => new TrainingStream([50_000], { ...RECIPE, windowSamples: 399 })).toThrow(/--window-seconds/);
  expect(() => new TrainingStream([50_000], { ...RECIPE, batchSamples: 399 })).toThrow(/--seconds-per-batch/);
});

test('validation has the same crops for every seed, and uses short files if it has no others', () => {
  const lengths = [600_000, 40_000, 1000, 300_000];
  const plans = validationPlans(lengths, RECIPE);
  expect(validationPlans(lengths, { ...RECIPE, seed: 2 })).toEqual(plans);
  expect(plans.flatMap(({ crops }) => crops.map(({ index }) => index))).toEqual([1, 0, 0, 3]);
  expect(validationPlans([1000], RECIPE)[0].crops).toEqual([{ index: 0, offset: 0, samples: 1000 }]);
});
