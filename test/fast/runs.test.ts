// Whole runs of the fast recipe, and what takes their models.
import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { extract, finetune } from '../../src/index.js';
import { layout } from '../../src/support/layout.js';
import { expectClose, fixture, scratch } from '../support/helpers.js';
import {
  allWeights,
  expectRefusal,
  lastCheckpoint,
  pidOfRank,
  quickFlags,
  records,
  run,
  smallCorpus,
  start,
  storedJson,
  succeed,
  tensorsOf,
  until,
} from '../support/runs.js';

const SETTINGS =
  '--recipe fast --width 64 --layers 2 --max-updates 30 --learning-rate 4e-3 --seconds-per-update 4 --checkpoint-interval 5';
const [root, whole] = [smallCorpus(), scratch()];
const flags = (exp, ...more) => quickFlags(root, exp, ...SETTINGS.split(' '), ...more);
const losses = (exp) => records(exp).map(({ loss }) => loss);

beforeAll(() => succeed(flags(whole)));

test('it learns, and a killed run ends bit for bit as an unbroken one', async () => {
  const { masked_loss, label_entropy } = records(whole, 'valid').at(-1);
  expect(masked_loss).toBeLessThan(label_entropy - 0.3);

  const exp = scratch();
  const running = start(flags(exp));
  await until(() => records(exp).length >= 7, running);
  process.kill(pidOfRank(exp, 0), 'SIGKILL');
  await running.ended;
  expect((await succeed(['--exp-dir', exp])).stderr).toMatch(/continues from update/);
  for (const file of ['model.safetensors', 'optimizer.safetensors']) {
    expect(allWeights(lastCheckpoint(exp), file)).toEqual(allWeights(lastCheckpoint(whole), file));
  }
});

test.each([
  ['--ranks', 2],
  ['--engine', 'tfjs'],
])('%s %s follows the same curve', async (...more) => {
  const exp = scratch();
  cpSync(whole, exp, { recursive: true });
  rmSync(layout.checkpoints(layout.run(exp, 1)), { recursive: true });
  rmSync(layout.metrics(layout.run(exp, 1)));
  await succeed(flags(exp, ...more));
  expectClose(losses(exp), losses(whole), { tolerance: 1e-3 });
});

test('a second iteration goes on from the first, under a new head', async () => {
  const exp = scratch();
  cpSync(whole, exp, { recursive: true });
  await succeed(['--exp-dir', exp, '--iterations', '2', '--max-updates', '30,2', '--head-only-updates', ',2']);
  const [first, second] = [1, 2].map((iteration) => tensorsOf(lastCheckpoint(exp, iteration)));
  for (const [name, values] of first) {
    if (name.startsWith('wav2vec2.')) expect(second.get(name), name).toEqual(values);
  }
  expect([...second.keys()].filter((name) => `${second.get(name)}` !== `${first.get(name)}`)).toHaveLength(2);
});

test('fine-tuning, extract and --init-from take its model', async () => {
  const corpus = fixture('stored/version-1/corpus');
  const [expDir, data] = [scratch(), { train: join(corpus, 'train'), valid: join(corpus, 'dev') }];
  const { checkpoint } = await finetune({ ...data, expDir, checkpoint: whole, layers: 1, maxUpdates: 2 });
  expect(storedJson(join(expDir, 'finetune/config.json')).settings).toMatchObject({
    recipe: 'fast',
    optimizer: 'muon',
    // The recipe's 100 would be the whole run.
    'freeze-encoder-updates': 0,
    // Two batches of 32 seconds go round this corpus many times.
    'learning-rate': 2e-3,
  });
  const fresh = { ...data, expDir: scratch(), checkpoint: null, recipe: 'fast', width: 32, layers: 1, frontEnd: 'mel' };
  await finetune({ ...fresh, maxUpdates: 20, secondsPerBatch: 0.7, maskProb: 0.2, export: [] });
  // A short run, which a later call leaves as it is.
  await finetune({ expDir: fresh.expDir, recipe: 'fast' });
  expect(storedJson(join(fresh.expDir, 'finetune/config.json')).settings).toMatchObject({
    ...{ 'freeze-encoder-updates': 0, 'mask-prob': 0.2 },
    ...{ 'learning-rate': 4e-3, 'encoder-dropout': 0 },
  });
  expect([...tensorsOf(checkpoint).keys()].filter((name) => name.includes('.layers.1.'))).toEqual([]);
  const tooDeep = finetune({ ...data, expDir: scratch(), checkpoint: whole, layers: 3 });
  await expect(tooDeep).rejects.toThrow('has only 2');

  const { files } = await extract({ checkpoint: whole, audio: [data.valid], output: scratch() });
  expect(readFileSync(files[1].output, 'latin1')).toContain("'shape': (30, 64)");
  const more = quickFlags(root, scratch(), '--recipe', 'fast', '--init-from', whole, '--max-updates', 2);
  expect((await succeed(more)).stderr).toMatch(/2 layers of 64 .*mel front end, from /);
});

test('a format that cannot hold the model is refused before any work', async () => {
  expectRefusal(await run(flags(scratch(), '--export', 'huggingface')), 2, 'or train with --block wav2vec2-bert');
});
