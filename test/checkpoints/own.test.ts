import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadEncoder } from '../../src/checkpoints/load.js';
import { isHubName, openModel } from '../../src/checkpoints/open.js';
import { TRAINING_STATE, writeModelTensors } from '../../src/checkpoints/own.js';
import { layout } from '../../src/support/layout.js';
import { NewerFormatError, writeStored } from '../../src/support/stored-json.js';
import { testEngine } from '../support/engines.js';
import { recorder, scratch } from '../support/helpers.js';
import { POST_NORM, writeRandomModel } from '../support/models.js';

async function open(reference: string, options = {}) {
  const model = await openModel(reference, options, recorder());
  model.close();
  return model;
}

function checkpoint(exp: string, run: number | 'finetune', step: number, score?: number) {
  const folder = writeRandomModel(layout.checkpoint(layout.run(exp, run), step), POST_NORM, step);
  writeStored(join(folder, 'state.json'), TRAINING_STATE, { score });
  return folder;
}

test('an experiment leads to the checkpoint that is asked for', async () => {
  const exp = scratch();
  const [first, best, unscored, last] = [
    checkpoint(exp, 2, 500, 0.1),
    checkpoint(exp, 10, 8, 2),
    checkpoint(exp, 10, 9),
    checkpoint(exp, 10, 10, 3),
  ];
  fs.mkdirSync(layout.labels(layout.run(exp, 11)), { recursive: true });
  expect((await open(exp)).source).toBe(last);
  expect((await open(exp, { select: 'best' })).source).toBe(best);
  expect((await open(layout.run(exp, 2))).source).toBe(first);
  await expect(open(layout.run(exp, 11))).rejects.toThrow(/has no checkpoint yet/);
  await expect(open(unscored, { select: 'best' })).rejects.toThrow(/is one checkpoint/);

  await expect(open(exp, { select: 'ema' })).rejects.toThrow(/--ema-decay/);
  fs.copyFileSync(join(first, 'model.safetensors'), join(last, 'ema.safetensors'));
  const average = await open(exp, { select: 'ema' });
  expect(average.fingerprint).toBe((await open(first)).fingerprint);
  expect(average.fingerprint).toBe((await open(join(last, 'ema.safetensors'))).fingerprint);
  expect(average.fingerprint).not.toBe((await open(last)).fingerprint);

  const tuned = checkpoint(exp, 'finetune', 1);
  expect((await open(exp)).source).toBe(tuned);
  expect((await open(exp, { pretrainingOnly: true })).source).toBe(last);
});

test("a recogniser's best checkpoint is meant, as it was validated, unless another is asked for", async () => {
  const exp = scratch();
  const [, best, , last] = [0.5, 0.2, 0.3, undefined].map((score, i) => checkpoint(exp, 'finetune', i + 1, score));
  const link = join(scratch(), 'link');
  fs.symlinkSync(layout.run(exp, 'finetune'), link);
  for (const reference of [exp, layout.run(exp, 'finetune'), `${link}/`])
    expect(fs.realpathSync((await open(reference)).source)).toBe(fs.realpathSync(best));

  for (const folder of [best, last]) fs.copyFileSync(join(last, 'model.safetensors'), join(folder, 'ema.safetensors'));
  for (const select of [undefined, 'best', 'ema'])
    expect((await open(exp, { select })).source).toBe(join(best, 'ema.safetensors'));
  expect((await open(exp, { select: 'latest' })).source).toBe(last);
  expect((await open(best)).source).toBe(best);
});

test("an engine's parameters are written as they were loaded", async () => {
  const stored = await openModel(writeRandomModel(scratch(), POST_NORM), {}, recorder());
  const { parameters } = loadEncoder(await testEngine(), stored);
  const copy = scratch();
  writeModelTensors(
    copy,
    { encoder: stored.encoder },
    parameters.shapes.map((shape) => ({ ...shape, read: () => parameters.read(shape.name) })),
  );
  parameters.dispose();
  stored.close();
  expect(await open(copy, { normalize: true })).toMatchObject({
    fingerprint: stored.fingerprint,
    encoder: { ...POST_NORM.encoder, normalize: true },
  });
});

test('a description that is damaged, newer, or of other weights is refused', async () => {
  const folder = writeRandomModel(scratch(), POST_NORM);
  const path = join(folder, 'config.json');
  const text = fs.readFileSync(path, 'utf8');
  const openWith = (from: string, to: string) => {
    fs.writeFileSync(path, text.replace(from, to));
    return open(folder);
  };
  await expect(openWith('"version": 3', '"version": 4')).rejects.toThrow(NewerFormatError);
  await expect(openWith('"heads": 2', '"heads": "2"')).rejects.toThrow(/config\.json is damaged: the encoder's heads/);
  await expect(openWith('"layers": 3', '"layers": 4')).rejects.toThrow(/Missing: \S+layers\.3\..* and 11 more/);
  await expect(openWith('"layers": 3', '"layers": 2')).rejects.toThrow(/Unexpected: \S+layers\.2\./);
  await expect(openWith('"classes": 11', '"classes": 12')).rejects.toThrow(
    /label_embeddings is \[11,8\], not \[12,8\]/,
  );
});

test('a mistyped path is not sent to the hub', async () => {
  const names = ['facebook/hubert-base-ls960', 'a/b@refs/pr/1', 'src/typo@main'];
  expect(names.filter(isHubName)).toEqual(names);
  expect(['src/typo', 'typo', './a/b', '/a/b', 'a/b/c', 'models/hubert.pt', 'a/b@../c'].filter(isHubName)).toEqual([]);
  await expect(open(join(scratch(), 'typo'))).rejects.toThrow(/typo does not exist/);
  await expect(open(scratch())).rejects.toThrow(/is not an experiment, a checkpoint or a Hugging Face folder/);
});
