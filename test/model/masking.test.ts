import fc from 'fast-check';
import { expect, test } from 'vitest';
import { drawSpanMask, PRETRAINING_MASK } from '../../src/loss/masking.js';
import { Random } from '../../src/support/random.js';
import { readArrays } from '../support/arrays.js';
import { expectClose } from '../support/helpers.js';

const sum = (values) => values.reduce((total, value) => total + value, 0);
const draw = (lengths, padded, seed, masking = PRETRAINING_MASK) =>
  drawSpanMask(lengths, padded, masking, new Random(seed));

test('every row has the same number of masked frames, at least one, and none in its padding', () => {
  const batches = fc.array(fc.integer({ min: 3, max: 300 }), { minLength: 1, maxLength: 6 });
  fc.assert(
    fc.property(batches, fc.nat(5), fc.nat(), (lengths, extra, seed) => {
      const padded = Math.max(...lengths) + extra;
      const mask = draw(lengths, padded, seed);
      expect(mask).toHaveLength(lengths.length * padded);
      const counts = lengths.map((length, b) => sum(mask.subarray(b * padded, b * padded + length)));
      expect(counts[0]).toBeGreaterThan(0);
      expect(counts).toEqual(lengths.map(() => sum(mask) / lengths.length));
      expect(draw(lengths, padded, seed)).toEqual(mask);
    }),
  );
});

test('a row alone is masked in whole spans from distinct starts, and never in its last frame', () => {
  fc.assert(
    fc.property(fc.integer({ min: 13, max: 800 }), fc.nat(), (length, seed) => {
      const mask = draw([length], length, seed);
      const runs = mask.join('').split('0').filter(Boolean);
      const spans = Math.max(2, Math.floor(0.08 * length));
      expect(Math.min(...runs.map((run) => run.length))).toBeGreaterThanOrEqual(10);
      expect(sum(mask)).toBeGreaterThanOrEqual(10 + spans - 1);
      expect(sum(mask)).toBeLessThanOrEqual(10 * (spans + 1));
      expect(mask.at(-1)).toBe(0);
    }),
  );
});

test('no spans give no mask', () => {
  expect(sum(draw([50, 40], 50, 1, { probability: 0, spanLength: 10, minSpans: 0 }))).toBe(0);
});

test.each(readArrays('parity/masking.json'))("masks have torchaudio's distribution: $lengths", (reference) => {
  const { lengths, draws, frequencies } = reference;
  const padded = Math.max(...lengths);
  const counts = new Float64Array(lengths.length * padded);
  let edges = 0;
  for (let seed = 0; seed < draws; seed++) {
    const mask = draw(lengths, padded, seed);
    for (let i = 0; i < mask.length; i++) {
      counts[i] += mask[i] / draws;
      if (i % padded > 0 && mask[i] !== mask[i - 1]) edges += 1 / draws;
    }
  }
  expectClose(counts, frequencies.values, { tolerance: 0.05, name: "each frame's frequency" });
  expectClose([sum(counts)], [sum(frequencies.values)], { tolerance: 0.015, name: 'coverage' });
  expectClose([edges], [reference.edges], { tolerance: 0.03, name: 'edges' });
});
