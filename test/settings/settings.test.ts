import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { writeLabelRecord } from '../../src/labels/record.js';
import { callOf, planIterations, storePlans } from '../../src/pipeline/pretrain/plan.js';
import { readConfigFile } from '../../src/settings/config-file.js';
import { NOTHING_GIVEN } from '../../src/settings/given.js';
import { PRETRAIN_SETTINGS } from '../../src/settings/pretrain.js';
import { readRequest } from '../../src/settings/request.js';
import { readRunSettings } from '../../src/settings/stored.js';
import { duration } from '../../src/settings/values.js';
import { UsageError } from '../../src/support/errors.js';
import { writeStored } from '../../src/support/stored-json.js';
import { recorder, scratch } from '../support/helpers.js';
import { POST_NORM, writeRandomModel } from '../support/models.js';

async function plan(options, { expDir = scratch(), ranks = 1, monitor = recorder() } = {}) {
  const request = readRequest(PRETRAIN_SETTINGS, { expDir, ...options }, 1);
  const plans = await planIterations(callOf(request), ranks, monitor);
  storePlans(plans, request);
  return plans.map(({ settings }) => settings);
}

function configFile(text: string | Buffer) {
  const path = join(scratch(), 'run.toml');
  writeFileSync(path, text);
  return path;
}

const markStarted = (expDir) => mkdirSync(join(expDir, 'iteration-1/checkpoints/step-1'), { recursive: true });

function markLabelled(expDir, iteration, classes, origin) {
  const split = { counts: new Array(classes).fill(1), unlabelled: [] };
  const record = { classes, rate: 50, origin, splits: { train: split, valid: split } };
  writeLabelRecord(join(expDir, `iteration-${iteration}/labels`), record);
}

test("the defaults are the reference recipe's, iteration by iteration", async () => {
  const common = { learningRate: 5e-4, betas: [0.9, 0.98], eps: 1e-6, weightDecay: 0.01, clipNorm: 10, seed: 1337 };
  const base = { ...common, modelName: 'base', warmupUpdates: 32_000, secondsPerBatch: 87.5, featureGradMult: 0.1 };
  expect(await plan({ iterations: 3 })).toMatchObject([
    { ...base, featureType: 'mfcc', numClasses: 100, maxUpdates: 250_000, mfccMeanNorm: false, emaDecay: 0 },
    { ...base, featureType: 'hubert', numClasses: 500, maxUpdates: 400_000, layerIndex: 6 },
    { ...base, featureType: 'hubert', numClasses: 500, maxUpdates: 400_000, layerIndex: 9 },
  ]);
});

test('a list gives each iteration its value, a gap leaves the default, and layers are in proportion to depth', async () => {
  const options = { iterations: '3', modelName: 'tiny,hubert_pretrain_large,xlarge', maxUpdates: '1_000,,3e3' };
  expect(await plan({ ...options, betas: '0.8, 0.9' })).toMatchObject([
    {
      maxUpdates: 1000,
      warmupUpdates: 80,
      learningRate: 1e-3,
      windowSeconds: 4,
      secondsPerBatch: 16,
      betas: [0.8, 0.9],
    },
    { modelName: 'large', maxUpdates: 400_000, layerIndex: 2, normalize: true, dropout: 0, featureGradMult: 1 },
    { modelName: 'xlarge', maxUpdates: 3000, layerIndex: 18, betas: [0.8, 0.9] },
  ]);
});

test("the recipes hold the paper's figures", async () => {
  expect(await plan({ recipe: 'base' })).toMatchObject([
    { maxUpdates: 250_000, secondsPerUpdate: 32 * 87.5 },
    { maxUpdates: 400_000, layerIndex: 6, numClasses: 500 },
  ]);
  const checkpoint = writeRandomModel(scratch(), POST_NORM);
  const deep = writeRandomModel(scratch(), { encoder: { ...POST_NORM.encoder, layers: 12 } });
  const shared = { clipNorm: 1, layerIndex: 9, maxUpdates: 400_000, normalize: true };
  expect(await plan({ recipe: 'large', checkpoint: deep })).toMatchObject([
    { ...shared, learningRate: 1.5e-3, secondsPerUpdate: 128 * 56.25 },
  ]);
  expect(await plan({ recipe: 'xlarge', checkpoint: deep })).toMatchObject([
    { ...shared, learningRate: 3e-3, secondsPerUpdate: 256 * 22.5 },
  ]);
  expect(await plan({ recipe: 'continue', initFrom: checkpoint })).toMatchObject([
    { learningRate: 5e-5, layerIndex: 2 },
  ]);
});

test('flags override a config file, which overrides a recipe, and each override is reported', async () => {
  const config = configFile(
    'recipe = "base"\nclip-norm = 5\nnum_classes = [50, 60]\n[[iteration]]\n[[iteration]]\nseed = 2\n',
  );
  const monitor = recorder();
  expect(await plan({ config, numClasses: ',70' }, { monitor })).toMatchObject([
    { clipNorm: 5, numClasses: 50, seed: 1337 },
    { clipNorm: 5, numClasses: 70, seed: 2 },
  ]);
  expect(monitor.messages()).toEqual([
    '--clip-norm 5 overrides 10 from recipe base.',
    '--num-classes 50,70 overrides 100,500 from recipe base.',
    '--num-classes 50,70 overrides 50,60 from the config file.',
  ]);
});

test('a config file reads the same with a BOM, CRLF, UTF-16 or padding, and its paths start from its folder', () => {
  const text = 'root-path = "speech"\nmax-updates = 7\n';
  const forms = [`\uFEFF${text}`, text.replaceAll('\n', ' \r\n\r\n  '), Buffer.from(`\uFEFF${text}`, 'utf16le')];
  for (const path of forms.map(configFile)) {
    expect(readConfigFile(PRETRAIN_SETTINGS, path).all).toEqual({ rootPath: join(path, '../speech'), maxUpdates: 7 });
  }
});

test.each([
  ['\nlerning-rate = 1', /run.toml, line 2: lerning-rate is not a setting. Did you mean learning-rate\?/],
  ['seed = 1\n[[iteration]]\n\nseed = -1', /line 4: seed cannot be -1/],
  ['[[iteration]]\ngpus = 2', /line 2: gpus holds for all iterations/],
  ['[[iteration]]\nseed = [1, 2]', /line 2: seed takes one value/],
  ['[iteration]\nseed = 1', /line 1: iteration is not a list of tables/],
  ['[training]\nseed = 1', /line 1: training is not a setting/],
  ['seed = 1\nmodel-name = base', /line 2: this is not TOML/],
  [' \n', /run.toml is empty/],
  ['schedule = "tristage"', /Did you mean tri-stage\?/],
])('the config file %j is refused by line', (text, message) => {
  expect(() => readConfigFile(PRETRAIN_SETTINGS, configFile(text))).toThrow(message);
});

test.each([
  [{ maxUpdates: '250,000' }, /--max-updates cannot be 000/],
  [{ maxUpdates: '250,100' }, /--max-updates has 2 values.*--iterations 2/],
  [{ learningRate: 'fast' }, /--learning-rate cannot be fast. It must be a number above 0/],
  [{ betas: '0.9' }, /--betas cannot be 0.9/],
  [{ maxUpdate: 3 }, /Did you mean --max-updates\?/],
  [{ secondsPerUpdate: 10, secondsPerBatch: 20 }, /--seconds-per-update 10 is less than --seconds-per-batch 20/],
  [{ featureType: 'hubert' }, /Name one with --checkpoint/],
  [{ recipe: 'continue' }, /--init-from/],
  [{ iterations: 2, layerIndex: 13 }, /past the 12 layers/],
  [{ iterations: 2, layerIndex: 'auto' }, /needs --phones or --transcripts/],
])('%j is refused', async (options, message) => {
  const failure = plan(options);
  await expect(failure).rejects.toThrow(message);
  await expect(failure).rejects.toBeInstanceOf(UsageError);
});

test('a flag left out keeps its value, and until training starts what followed from a changed one follows anew', async () => {
  const expDir = scratch();
  await plan({ maxUpdates: 500, gpus: 8, stopAfter: 'label' }, { expDir });
  const [again] = await plan({ modelName: 'tiny', ranks: 2 }, { expDir });
  expect(again).toMatchObject({ maxUpdates: 500, learningRate: 1e-3, ranks: 2, gpus: undefined, stopAfter: undefined });
  expect(await plan({ iterations: 2 }, { expDir })).toMatchObject([{ maxUpdates: 500 }, { maxUpdates: 500 }]);
});

test('once training has started, every changed setting is refused by name, but for the free ones', async () => {
  const [expDir, monitor] = [scratch(), recorder()];
  await plan({ maxUpdates: 500 }, { expDir, ranks: 4 });
  markStarted(expDir);
  await expect(plan({ maxUpdates: 600, modelName: 'large', logInterval: 9 }, { expDir })).rejects.toThrow(
    /--model-name from base to large; --max-updates from 500 to 600\. .*--init-from/,
  );
  await expect(plan({ numClasses: 9 }, { expDir })).rejects.toThrow('--num-classes from 100 to 9');
  const [kept] = await plan({ logInterval: 9, learningRate: 5e-4 }, { expDir, ranks: 1, monitor });
  expect(kept).toMatchObject({ secondsPerUpdate: 350, logInterval: 9, maxUpdates: 500 });
  expect(monitor.messages()).toEqual(['Changed --log-interval from 3 to 9.']);
});

test('the default warm-up grows with the length, with no jump', async () => {
  const warmups = [];
  for (const maxUpdates of [1000, 63_999, 64_000, 200_000, 250_000])
    warmups.push((await plan({ maxUpdates }))[0].warmupUpdates);
  expect(warmups).toEqual([80, 5120, 5120, 22_000, 32_000]);
});

test('an older run has the settings that it was trained with, and keeps its warm-up while it keeps its length', async () => {
  const [expDir, given] = [scratch(), { flags: { all: { 'max-updates': 100_000 }, each: [] }, file: NOTHING_GIVEN }];
  const store = (run, settings) =>
    writeStored(join(expDir, run, 'config.json'), { name: 'settings', version: 1 }, { settings, given });
  store('finetune', { train: 'speech' });
  expect(readRunSettings(join(expDir, 'finetune')).settings).toMatchObject({ batching: 'buckets', patience: null });
  store('iteration-1', { 'max-updates': 100_000, 'warmup-updates': 32_000, 'head-only-updates': 0 });
  for (const _ of [1, 2]) expect(await plan({}, { expDir })).toMatchObject([{ warmupUpdates: 32_000 }]);
  expect(await plan({ maxUpdates: 1000 }, { expDir })).toMatchObject([{ warmupUpdates: 80 }]);
});

test('a model to start from may move, but may not be another', async () => {
  const expDir = scratch();
  const [first, copy, other] = [1, 1, 2].map((seed) => writeRandomModel(scratch(), POST_NORM, seed));
  await plan({ initFrom: first }, { expDir });
  markStarted(expDir);
  expect(await plan({ initFrom: copy }, { expDir })).toMatchObject([{ initFrom: copy }]);
  await expect(plan({ initFrom: other }, { expDir })).rejects.toThrow(/--init-from from/);
});

test('a single --checkpoint is for the first iteration, also when the second is continued', async () => {
  const expDir = scratch();
  const options = { checkpoint: writeRandomModel(scratch(), POST_NORM), iterations: 2 };
  const planned = await plan(options, { expDir });
  expect(planned.map(({ checkpoint }) => checkpoint)).toEqual([options.checkpoint, null]);
  markLabelled(expDir, 2, 500, { featureType: 'hubert', model: 'that of iteration 1' });
  expect(await plan(options, { expDir })).toEqual(planned);
});

test("a later iteration's --checkpoint is opened at the start, unless this experiment will make it", async () => {
  const [expDir, options] = [scratch(), { iterations: 2, layerIndex: 6 }];
  const second = (checkpoint) => plan({ ...options, checkpoint: [undefined, checkpoint] }, { expDir });
  await expect(second(join(scratch(), 'typo'))).rejects.toThrow(/typo does not exist/);
  await expect(second(writeRandomModel(scratch(), POST_NORM))).rejects.toThrow(/--layer-index 6 is past the/);
  expect(await second(join(expDir, 'iteration-1'))).toHaveLength(2);
});

test('labels that are imported after the manifests were made decide the number of classes', async () => {
  const expDir = scratch();
  await plan({}, { expDir });
  markLabelled(expDir, 1, 500, { featureType: 'imported' });
  expect(await plan({}, { expDir })).toMatchObject([{ numClasses: 500, featureType: 'hubert' }]);
});

test("a flag that chooses the hardware overrules a config file's other choice", async () => {
  const config = configFile('gpus = 8');
  expect(await plan({ config, device: 'cpu' })).toMatchObject([{ device: 'cpu', gpus: undefined }]);
  expect(await plan({ config, ranks: 2 })).toMatchObject([{ ranks: 2, gpus: undefined }]);
});

test('a time reads the same however it is spelt', () => {
  fc.assert(
    fc.property(fc.nat(9), fc.nat(23), fc.nat(59), fc.nat(59), (d, h, m, s) => {
      const [seconds, two] = [((d * 24 + h) * 60 + m) * 60 + s, (n) => `${n}`.padStart(2, '0')];
      const forms = [
        `${seconds}`,
        `${d}d${h}h${m}m${s}s`,
        `${d}-${h}:${two(m)}:${two(s)}`,
        `${24 * d + h}:${two(m)}:${two(s)}`,
      ];
      expect(forms.map(duration.parse)).toEqual(forms.map(() => seconds));
    }),
  );
  expect(duration.accepts(duration.parse('10:30'))).toBe(false);
});

test('any text for any setting is either a value that its type accepts, or a usage error', () => {
  const names = Object.keys(PRETRAIN_SETTINGS).filter((name) => !['config', 'expDir'].includes(name));
  const words = fc.constantFrom(
    '',
    ',',
    '1',
    '0',
    '-1',
    '.5',
    '1e999',
    'none',
    'auto',
    'base',
    'constructor',
    '__proto__',
  );
  const text = fc.oneof(
    fc.string(),
    fc.array(words, { maxLength: 3 }).map((parts) => parts.join('')),
  );
  const expDir = scratch();
  fc.assert(
    fc.property(fc.constantFrom(...names), text, (name, value) => {
      let given: object[];
      try {
        const { now } = readRequest(PRETRAIN_SETTINGS, { expDir, [name]: value }, 1);
        given = [now.all, ...now.each].filter((values) => name in values);
      } catch (error) {
        return error instanceof UsageError;
      }
      return given.every((values) => PRETRAIN_SETTINGS[name].type.accepts(values[name]));
    }),
    { numRuns: 2000 },
  );
});

test("a narrow model that is not tiny gets the paper's settings, unless tiny's are asked for", async () => {
  const initFrom = writeRandomModel(scratch(), POST_NORM);
  const [paper] = await plan({ initFrom });
  expect(paper).toMatchObject({ modelName: undefined, learningRate: 5e-5, secondsPerBatch: 87.5, dropout: 0.1 });
  expect(Object.isFrozen(paper)).toBe(true);
  expect(await plan({ initFrom, modelName: 'tiny' })).toMatchObject([{ learningRate: 1e-4, secondsPerBatch: 16 }]);
});
