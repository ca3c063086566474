// What --exp-dir alone continues from: flags that were never stored, labels that have lost a file, and a late kill.
import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { chain } from '../../src/pipeline/pretrain/chain.js';
import { callOf } from '../../src/pipeline/pretrain/plan.js';
import { pretrain } from '../../src/pipeline/pretrain/pretrain.js';
import { readPretrainRequest } from '../../src/settings/pretrain-request.js';
import { StoppedError } from '../../src/support/errors.js';
import { testEngine } from '../support/engines.js';
import { recorder, scratch } from '../support/helpers.js';
import { smallCorpus, steps, storedJson } from '../support/runs.js';

test('a call that is stopped before it has stored its settings is remembered, and one that is refused is not', async () => {
  const [rootPath, expDir] = [smallCorpus(2), scratch()];
  const stopped = (options) =>
    expect(pretrain({ expDir, ...options }, { signal: AbortSignal.abort() })).rejects.toThrow(StoppedError);
  const continued = async () => {
    await pretrain({ expDir, stopAfter: 'manifest' });
    return storedJson(join(expDir, 'iteration-1/config.json')).settings;
  };
  await stopped({ rootPath, modelName: 'tiny' });
  expect(fs.existsSync(join(expDir, 'manifests/corpus.json'))).toBe(false);
  await expect(pretrain({ expDir, maskedWeight: 0 })).rejects.toThrow('both 0');
  expect(await continued()).toMatchObject({ 'root-path': rootPath, 'model-name': 'tiny', 'masked-weight': 1 });
  await stopped({ maxUpdates: 7 });
  expect(await continued()).toMatchObject({ 'model-name': 'tiny', 'max-updates': 7 });
  expect(fs.readdirSync(expDir).filter((name) => name.includes('pending'))).toEqual([]);
});

test('label files that are lost or cut are made again, the same, and text that was replaced is left alone', async () => {
  const [rootPath, expDir] = [smallCorpus(3), scratch()];
  const context = { ...recorder(), ranks: SINGLE_RANK, engine: await testEngine() };
  const options = { rootPath, expDir, modelName: 'tiny', numClasses: 8, stopAfter: 'label' };
  const label = () => chain({ ...callOf(readPretrainRequest(options)), command: [], startedAt: Date.now() }, context);
  const at = (name = '') => join(expDir, 'iteration-1/labels', name);
  const files = () => Object.fromEntries(fs.readdirSync(at()).map((name) => [name, fs.readFileSync(at(name), 'hex')]));
  await label();
  const whole = files();
  for (const damage of [
    () => fs.rmSync(at('valid.km')),
    () => fs.truncateSync(at('train.index'), 8),
    () => fs.truncateSync(at('train.km'), fs.statSync(at('train.km')).size - 5),
  ]) {
    damage();
    await label();
    expect(files()).toEqual(whole);
  }
  fs.writeFileSync(at('train.km'), '1 2 3\n');
  await expect(label()).rejects.toThrow('changed or replaced');
  expect(fs.readFileSync(at('train.km'), 'utf8')).toBe('1 2 3\n');
});

test('a run that ended just after its last checkpoint prunes the old ones when it continues', async () => {
  const [rootPath, expDir] = [smallCorpus(2), scratch()];
  const context = { ...recorder(), ranks: SINGLE_RANK, engine: await testEngine() };
  const sizes = { modelName: 'tiny', numClasses: 8, windowSeconds: 1, secondsPerBatch: 1, maxUpdates: 3 };
  const request = readPretrainRequest({ rootPath, expDir, ...sizes, checkpointInterval: 1 });
  const train = (more) => chain({ ...callOf(request), command: [], startedAt: Date.now() }, { ...context, ...more });
  await expect(train({ onValidation: () => Promise.reject(new Error('killed')) })).rejects.toThrow('killed');
  const at = (step) => join(expDir, `iteration-1/checkpoints/step-${step}`);
  fs.cpSync(at(2), at(1), { recursive: true });
  await train({});
  expect(steps(expDir)).toEqual([2, 3]);
});
