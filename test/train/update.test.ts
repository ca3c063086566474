import { expect, test } from 'vitest';
import { Optimizer } from '../../src/train/optimizers/optimizer.js';
import { learningRateAt } from '../../src/train/schedule.js';

const recipe = { schedule: 'linear-decay', learningRate: 5e-4, warmupUpdates: 32_000, maxUpdates: 250_000 };

test("linear decay gives the reference's rates", () => {
  const expected = [
    [1, 1.5625e-8],
    [32_000, 5e-4],
    [141_000, 2.5e-4],
    [250_000, 0],
  ];
  for (const [k, rate] of expected) expect(learningRateAt(recipe, k)).toBeCloseTo(rate, 15);
  expect(learningRateAt({ ...recipe, warmupUpdates: 0, maxUpdates: 4 }, 1)).toBeCloseTo(3.75e-4, 15);
});

test('tri-stage rises from 1%, holds, and decays to 5%; constant stays at the peak', () => {
  const tri = { schedule: 'tri-stage', learningRate: 1, warmupUpdates: 2000, holdUpdates: 8000, maxUpdates: 20_000 };
  const rates = [1000, 2000, 10_000, 15_000, 20_000].map((k) => learningRateAt(tri, k));
  for (const [i, rate] of [0.505, 1, 1, Math.sqrt(0.05), 0.05].entries()) expect(rates[i]).toBeCloseTo(rate, 12);
  expect(learningRateAt({ ...tri, decayUpdates: 1000 }, 15_000)).toBeCloseTo(0.05, 12);
  expect([16_000, 250_000].map((k) => learningRateAt({ ...recipe, schedule: 'constant' }, k))).toEqual([2.5e-4, 5e-4]);
});

function spied(options) {
  const calls = [];
  const group = { ...recipe, optimizer: 'adamw', betas: [0.9, 0.98], eps: 1e-6, weightDecay: 0.01 };
  const groups = [{ ...group, includes: (name) => name === 'head', optimizer: 'adam', learningRate: 1 }, group];
  const parameters = { adamStep: (step) => calls.push(step) };
  return { calls, optimizer: new Optimizer(parameters, { groups, clipNorm: 10, emaDecay: 0, ...options }) };
}

test('each group has its own settings, and each parameter its own count of updates', () => {
  const { calls, optimizer } = spied({ scalesLoss: false });
  optimizer.step(1, ['head', 'layer'], 1, 1);
  optimizer.step(2, ['head'], 1, 1);
  optimizer.step(32_000, ['head', 'layer'], 1, 1);
  expect(calls.slice(-2)).toMatchObject([
    { steps: new Map([['head', 3]]), learningRate: 1, decoupled: false },
    { steps: new Map([['layer', 2]]), learningRate: 5e-4, decoupled: true },
  ]);
});

test('the loss scale is taken out before clipping, halves on overflow and doubles after 2,000 clean updates', () => {
  const { calls, optimizer } = spied({ scalesLoss: true });
  expect(optimizer.step(1, ['head'], 128 * 50 * 40, 50)).toBeCloseTo(40);
  expect(calls[0].gradientScale * 128 * 50).toBeCloseTo(10 / 40);
  optimizer.overflowed();
  for (let k = 0; k < 1999; k++) optimizer.step(2, [], 1, 1);
  expect(optimizer.lossScale).toBe(64);
  optimizer.step(2, [], 1, 1);
  expect(optimizer.lossScale).toBe(128);
});
