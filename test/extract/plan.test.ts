import fc from 'fast-check';
import { expect, test } from 'vitest';
import { planBatches } from '../../src/model/batches.js';
import { limitsFor, planRounds } from '../../src/pipeline/extract/plan.js';

const clips = fc.array(fc.oneof(fc.nat(1000), fc.nat(60_000), fc.nat(1_200_000)), { maxLength: 80, size: 'max' });
const anyLimits = fc.tuple(fc.constantFrom('cpu', 'cuda'), fc.integer({ min: 1, max: 200 }));

test('batches hold each clip once, within the limits, and what a stop leaves is batched as before', () => {
  const property = fc.property(clips, anyLimits, fc.nat(), (lengths, [device, seconds], stop) => {
    const [all, limits] = [lengths.map((samples, id) => ({ samples, id })), limitsFor(device, seconds)];
    const batches = planBatches(all, limits);
    expect(batches.flat().sort((a, b) => a.id - b.id)).toEqual(all);
    for (const batch of batches.filter(({ length }) => length > 1)) {
      const [longest, shortest] = [Math.max, Math.min].map((pick) => pick(...batch.map(({ samples }) => samples)));
      expect(batch.length * longest).toBeLessThanOrEqual(seconds * 16_000);
      expect(longest - shortest).toBeLessThanOrEqual(limits.paddingSeconds * 16_000);
      expect([shortest >= 400, longest <= 60 * 16_000]).toEqual([true, true]);
    }
    const left = batches.slice(stop % (batches.length + 1));
    const isLeft = (clip) => left.flat().includes(clip);
    expect(planBatches(all.filter(isLeft), limits)).toEqual(left);
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test('rounds keep the order, and end at 50 hours however few recordings that is', () => {
  const recordings = Array.from({ length: 120 }, (_, id) => ({ id, seconds: 3600 }));
  const rounds = planRounds(recordings, limitsFor('cuda'));
  expect(rounds.flat(2)).toEqual(recordings);
  expect(rounds.map(({ length }) => length)).toEqual([50, 50, 20]);
});
