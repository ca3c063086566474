// Whole runs of the command line on the tfjs engine, beside the same runs on torch.
import { cpSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { isBindingInstalled } from '../../src/engine/tfjs/binding.js';
import { layout } from '../../src/support/layout.js';
import { expectClose, scratch } from '../support/helpers.js';
import {
  allWeights,
  expectRefusal,
  lastCheckpoint,
  NARROW,
  quickFlags,
  records,
  run,
  smallCorpus,
  succeed,
} from '../support/runs.js';

const root = smallCorpus(2);
const losses = (exp) => records(exp).map((record) => record.loss);

function expectSameLosses(exp, reference) {
  expect(losses(exp)).toHaveLength(10);
  for (const [i, loss] of losses(reference).entries())
    expect(Math.abs(losses(exp)[i] - loss), `update ${i + 1}`).toBeLessThan(1e-3);
}

describe('tfjs beside torch, from the same labels and seed', () => {
  const folders = { torch: scratch(), tfjs: scratch() };
  const train = (exp, engine, ...more) =>
    succeed(
      quickFlags(
        root,
        exp,
        ...NARROW,
        '--window-seconds',
        0.5,
        '--seconds-per-batch',
        1,
        '--max-updates',
        10,
        '--checkpoint-interval',
        5,
        '--engine',
        engine,
        ...more,
      ),
    );

  beforeAll(async () => {
    await train(folders.torch, 'torch', '--stop-after', 'label');
    cpSync(folders.torch, folders.tfjs, { recursive: true });
    await train(folders.torch, 'torch', '--stop-after', 'train');
    const { stderr } = await train(folders.tfjs, 'tfjs', '--stop-after', 'train');
    expect(stderr).toMatch(isBindingInstalled() ? /tfjs-node-gpu 4/ : /WebAssembly with SIMD/);
  });

  test('gives the same losses over 10 updates', () => {
    expectSameLosses(folders.tfjs, folders.torch);
  });

  test.each([
    ['torch', 'tfjs'],
    ['tfjs', 'torch'],
    ['tfjs', 'tfjs'],
  ])('a run begun on %s continues on %s', async (first, second) => {
    const exp = scratch();
    cpSync(folders[first], exp, { recursive: true });
    rmSync(lastCheckpoint(exp), { recursive: true });
    expect(lastCheckpoint(exp)).toBe(layout.checkpoint(layout.run(exp, 1), 5));
    await train(exp, second, '--stop-after', 'train');
    expectSameLosses(exp, folders[first]);
    const tolerance = first === second ? 0 : 1e-3;
    expectClose(allWeights(lastCheckpoint(exp)), allWeights(lastCheckpoint(folders[first])), { tolerance });
  });
});

describe('tfjs on a machine with no compiler, Python or conda client', () => {
  const bare = () => ({
    env: { PATH: scratch(), HUBERT_PRETRAIN_CACHE: scratch(), HUBERT_PRETRAIN_LIBTORCH: '', CXX: '' },
  });

  test("takes over a run of the demo's size, says so, and trains and exports", async () => {
    const exp = scratch();
    const { stderr } = await succeed(quickFlags(root, exp, '--max-updates', 2, '--export', 'onnx'), bare());
    expect(stderr).toMatch(/Falling back to the slower tfjs engine.*compiler/);
    expect(losses(exp).map(Number.isFinite)).toEqual([true, true]);
    expect(readdirSync(join(exp, 'export'), { recursive: true }).join()).toContain('.onnx');
  });

  test('is offered, not chosen, for a larger model', async () => {
    expectRefusal(await run(quickFlags(root, scratch(), '--model-name', 'base'), bare()), 1, /--engine tfjs/);
  });
});

test.each([
  [['--precision', 'bf16'], /no 16-bit numbers/],
  [['--ranks', '2'], /runs in one process/],
  ...(isBindingInstalled() ? [] : [[['--model-name', 'large'], /WebAssembly's 4 GB/]]),
])('tfjs refuses %s before it makes labels', async (flags, reason) => {
  const exp = scratch();
  expectRefusal(await run(quickFlags(root, exp, '--engine', 'tfjs', ...flags)), 2, reason);
  expect(existsSync(join(layout.run(exp, 1), 'labels'))).toBe(false);
});
