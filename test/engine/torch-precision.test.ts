import { describe, expect, test } from 'vitest';
import { atenEngine, testEngine } from '../support/engines.js';
import { expectClose } from '../support/helpers.js';
import { HEAVY_DROPOUT } from './support.js';
import { backwardPass, EXTRACTORS } from './whole-model.js';

describe.each([
  { precision: 'bf16', tolerance: 0.02 },
  { precision: 'fp16', tolerance: 0.003 },
])('$precision', ({ precision, tolerance }) => {
  test.each(EXTRACTORS)(`gradients with dropout are within ${tolerance} of float32's: %o`, async (changes) => {
    const engines = [await testEngine({ precision }), await atenEngine()];
    const [actual, expected] = engines.map((ops) => backwardPass(ops, changes, HEAVY_DROPOUT));
    expectClose(actual.totals, expected.totals, { tolerance });
    expectClose(actual.gradients, expected.gradients, { tolerance });
    expect(actual.totals).not.toEqual(expected.totals);
  });
});
