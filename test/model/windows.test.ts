import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_WINDOW_SAMPLES, planWindows } from '../../src/model/windows.js';
import { frameCount } from '../../src/support/frames.js';

test('the kept frames are those of the recording, each once, with context on both sides', () => {
  const edges = [0, 399, 400, 960_000, 960_001, 960_079, 960_080, 1_839_440, 1_839_760, 16_000 * 3600 * 30];
  fc.assert(
    fc.property(fc.nat(16_000 * 3600), (total) => {
      const windows = planWindows(total);
      let next = 0;
      for (const [i, { offset, samples, keepFrom, keepTo }] of windows.entries()) {
        expect(offset / 320 + keepFrom).toBe(next);
        expect(samples <= MAX_WINDOW_SAMPLES && offset + samples <= total && keepTo > keepFrom).toBe(true);
        expect([keepFrom, frameCount(samples) - keepTo]).toEqual([i > 0 ? 125 : 0, i < windows.length - 1 ? 125 : 0]);
        next += keepTo - keepFrom;
      }
      expect(next).toBe(frameCount(total));
    }),
    { examples: edges.map((total) => [total]) },
  );
});

test('a recording of up to 60 s goes whole', () => {
  expect(planWindows(960_000)).toEqual([{ offset: 0, samples: 960_000, keepFrom: 0, keepTo: 2999 }]);
});
