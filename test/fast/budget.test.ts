import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { candidatesFor, MOST_EPOCHS, respend, spend } from '../../src/settings/budget.js';
import { readPretrainRequest } from '../../src/settings/pretrain-request.js';
import { scratch } from '../support/helpers.js';
import {
  allWeights,
  expectRefusal,
  lastCheckpoint,
  NARROW,
  run,
  smallCorpus,
  steps,
  storedJson,
  succeed,
} from '../support/runs.js';

const request = (options = {}) => readPretrainRequest({ expDir: scratch(), recipe: 'fast', ...options });
const COSTS = { update: 0.1, validation: 2, labelling: 50, audioPerUpdate: 32, audioPerEpoch: 1e9 };

test('the updates fill the time, with validations and later labels counted', () => {
  expect(spend(1020, COSTS, request({ iterations: 1 })).updates).toEqual([10_000]);
  expect(spend(1090, COSTS, request()).updates).toEqual([3333, 6667]);
  expect(spend(1200, COSTS, request({ validInterval: 100, iterations: 1 })).updates).toEqual([10_000]);
  const fast = request();
  fc.assert(
    fc.property(fc.integer({ min: 600, max: 1e6 }), fc.double({ min: 0.01, max: 2, noNaN: true }), (time, update) => {
      const { seconds } = spend(time, { ...COSTS, update }, fast);
      expect(seconds).toBeLessThanOrEqual(time);
      expect(seconds).toBeGreaterThan(0.9 * time);
    }),
  );
});

test('a long run makes new labels, and a small corpus ends one early', () => {
  expect(spend(86_400, COSTS, request()).updates).toHaveLength(2);
  expect(spend(86_400, COSTS, request({ iterations: 1 })).updates).toHaveLength(1);
  expect(spend(86_400, { ...COSTS, audioPerEpoch: 64 }, request())).toMatchObject({
    updates: [2 * MOST_EPOCHS],
    isCapped: true,
  });
});

test('later iterations are fitted to the speed that the last one had, within bounds', () => {
  expect(respend([1000, 2000], 1, 205, COSTS)).toBeUndefined();
  expect(respend([1000, 2000], 1, 150, COSTS)).toEqual([1000, 1500]);
  expect(respend([1000, 2000, 2000], 1, 650, COSTS)).toEqual([1000, 3000, 3000]);
  expect(respend([1000, 2000], 1, -10, COSTS)).toEqual([1000, 500]);
  expect(respend([1000, 2000], 1, 1e6, { ...COSTS, audioPerEpoch: 256 })).toEqual([1000, 8 * MOST_EPOCHS - 1000]);
});

test('a size or a batch that is named is left alone, and ranks share an update', () => {
  for (const named of [{ width: 256 }, { modelName: 'base' }, { recipe: 'large' }, { initFrom: 'a/b' }]) {
    expect(candidatesFor(request(named), 1).map(({ settings }) => settings.all)).toEqual([{}]);
  }
  expect(candidatesFor(request({ secondsPerUpdate: 8 }), 1)[1].settings.all).not.toHaveProperty('secondsPerBatch');
  expect(candidatesFor(request(), 4).at(-1).settings.all).toMatchObject({
    secondsPerBatch: 192,
    secondsPerUpdate: 768,
  });
  expect(candidatesFor(request({ recipe: 'none' }), 1)[1].settings.all).not.toHaveProperty('learningRate');
});

test("--max-updates takes the place of the recipe's budget, and contradicts one that is given", () => {
  expect([request().isUnspent, request({ maxUpdates: 5 }).isUnspent]).toEqual([true, false]);
  expect(() => request({ maxUpdates: 5, budget: '1h' })).toThrow('--budget chooses the number of updates');
});

test('a budget is chosen once, shown and stored, so that a continued run ends as an unbroken one', async () => {
  const exp = scratch();
  // A small model and one short file, so that the corpus sets the length and the machine's speed does not.
  const flags = `--recipe fast --budget 10m --num-classes 8 --width 32 --layers 1 --seconds-per-batch 8 --threads 1`;
  const call = ['--root-path', smallCorpus(1), '--exp-dir', exp, ...flags.split(' '), '--valid-interval', '100'];
  const { stderr } = await succeed(call);
  expect(stderr).toMatch(/In a budget of 10 min, at [\d,]+ audio s\/s/);
  expect(stderr).toContain('2.0 s of audio is too little for a budget of 10 min');
  const [{ maxUpdates }] = storedJson(join(exp, 'budget.json')).chosen.each;
  // Each update has two rows of four seconds, which go round the file four times.
  expect([Math.round((4 * maxUpdates) / MOST_EPOCHS), steps(exp).at(-1)]).toEqual([1, maxUpdates]);

  const weights = allWeights(lastCheckpoint(exp));
  while (steps(exp).at(-1) > 100) rmSync(lastCheckpoint(exp), { recursive: true });
  expect((await succeed(['--exp-dir', exp])).stderr).not.toContain('In a budget of');
  expect(allWeights(lastCheckpoint(exp))).toEqual(weights);
  expectRefusal(await run(['--exp-dir', exp, '--budget', '1h']), 2, 'cannot change: --budget');
});

test('a budget that holds no run is refused, and a dry run on two ranks stores no choice', async () => {
  const call = ['--root-path', smallCorpus(), '--exp-dir', scratch(), '--recipe', 'fast', '--num-classes', '8'];
  expectRefusal(
    await run([...call.with(3, scratch()), ...NARROW, '--budget', '1s']),
    2,
    'leaves time for fewer than 20 updates',
  );
  const { stderr } = await succeed([...call, '--budget', '2m', '--dry-run', '--ranks', '2']);
  expect(stderr).toMatch(/Iteration 1: tiny .* of up to 32 s of audio \(2 × 16 s\)/s);
  expect(existsSync(join(call[3], 'budget.json'))).toBe(false);
});
