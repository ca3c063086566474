import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  AdamW,
  evaluateUnits,
  exportModel,
  extract,
  HubertDataset,
  HubertPretrainModule,
  hubertLoss,
  LinearDecayLRScheduler,
  makeLabels,
  makeManifests,
  openEngine,
  pretrain,
  StoppedError,
  transcribe,
  UsageError,
  writeReport,
} from '../../src/index.js';
import { packagePath } from '../../src/support/package.js';
import { expectClose, scratch } from '../support/helpers.js';
import { CLI, records, smallCorpus, steps, succeed } from '../support/runs.js';

let quick: object;
beforeAll(() => {
  quick = {
    rootPath: smallCorpus(),
    modelName: 'tiny',
    numClasses: 8,
    windowSeconds: 1,
    secondsPerBatch: 2,
    threads: 1,
  };
});

test('the examples run with no environment but what they ask for', async () => {
  const env = { LD_LIBRARY_PATH: '' };
  const stages = await succeed([packagePath('examples/stages.js'), scratch()], { command: [process.execPath], env });
  expect(stages.stdout).toMatch(/Perplexity: \d.*\n.*gives 49 frames of 128/);
  const loop = await succeed(['exec', process.execPath, packagePath('examples/own-loop.js'), scratch()], {
    command: CLI,
    env,
  });
  const [first, second] = loop.stdout.match(/\d\.\d+/g).map(Number);
  expect(second).toBeLessThan(first);
});

test('an AbortSignal stops a run with its progress saved, and hooks read each checkpoint, add metrics and hear them', async () => {
  const [expDir, stop] = [scratch(), new AbortController()];
  const options = { ...quick, expDir, maxUpdates: 4, validInterval: 2 };
  const onValidation = async ({ checkpoint, step, metrics }) => {
    const { files } = await extract({ checkpoint, audio: [join(quick.rootPath, 'dev-small')], output: scratch() });
    stop.abort();
    return { files: files.length, twice: 2 * metrics.masked_loss, masked_loss: step, broken: 0 / 0 };
  };
  const events = [];
  const onProgress = (event) => events.push(event);
  await expect(pretrain(options, { signal: stop.signal, onValidation, onProgress })).rejects.toBeInstanceOf(
    StoppedError,
  );
  expect(steps(expDir)).toEqual([2]);
  const [record] = records(expDir, 'valid');
  expect(record).toMatchObject({ files: 2, twice: 2 * record.masked_loss });

  const failure = new Error('my own');
  await expect(pretrain(options, { onValidation: () => Promise.reject(failure), onProgress })).rejects.toBe(failure);
  const { iterations } = await pretrain(options, { onProgress });
  expect(iterations).toMatchObject([
    { checkpoint: join(expDir, 'iteration-1/checkpoints/step-4'), validation: { step: 4 } },
  ]);
  expect(events).toContainEqual(expect.objectContaining({ type: 'progress', task: 'Validating' }));

  // Over the three calls, each line of the log has arrived once, as numbers.
  const lines = readFileSync(join(expDir, 'iteration-1/metrics.jsonl'), 'utf8').trim().split('\n');
  const expected = lines.map((line) => {
    const { step, split, time, version: _, ...metrics } = JSON.parse(line, (_, value) => value ?? Number.NaN);
    return { type: 'metrics', run: 'iteration-1', iteration: 1, step, split, time, metrics };
  });
  expect(events.filter(({ type }) => type === 'metrics')).toEqual(expected);
  expect(expected.map(({ step }) => step)).toEqual([1, 2, 2, 3, 4, 4]);
  expect(expected[2].metrics.broken).toBeNaN();
  await expect(pretrain({ maxUpdate: 4 })).rejects.toBeInstanceOf(UsageError);
});

test("a loop of one's own makes AdamW's first step, and its module survives saving", async () => {
  const expDir = scratch();
  await makeManifests({ rootPath: quick.rootPath, expDir });
  await makeLabels({ expDir, numClasses: 8 });
  const dataset = new HubertDataset({ expDir });
  const batch = await dataset.batch([0, 7], { seed: 1, pad: true, maxSamples: 40_000 });
  expect(batch.lengths).toEqual([32_000, 40_000]);
  expect(batch.labels).toHaveLength(2 * 124);
  expect((await dataset.batch([0, 7], { seed: 1 })).lengths).toEqual([32_000, 32_000]);
  dataset.close();

  const engine = await openEngine({ engine: 'torch', device: 'cpu' });
  const model = HubertPretrainModule.create(engine, { modelName: 'tiny', numClasses: 8 });
  const name = 'logit_generator.final_proj.bias';
  const before = model.readWeight(name);
  const maskedFrames = engine.scope(() => {
    const forward = () => {
      const output = model.forward(batch, { seed: 1 });
      return { ...hubertLoss(engine, output), frames: output.masked.labels.length };
    };
    return engine.differentiate(forward).frames;
  });
  expect(() => new AdamW(engine, model).step({ maskedFrames })).toThrow('step: learningRate is needed');
  expect(() => model.writeWeight(name, new Float32Array(1))).toThrow(UsageError);
  const learningRate = new LinearDecayLRScheduler().at(16_000);
  expect(new AdamW(engine, model, { weightDecay: 0, eps: 1e-12 }).step({ learningRate, maskedFrames })).toBeGreaterThan(
    0,
  );
  // Adam's first step moves every weight by the learning rate.
  expectClose(
    model.readWeight(name).map((value, i) => Math.abs(value - before[i])),
    before.map(() => 2.5e-4),
  );

  const folder = join(expDir, 'model');
  for (const _ of [0, 1]) await model.save(folder);
  const loaded = await HubertPretrainModule.load(engine, folder);
  for (const key of model.weightShapes.keys())
    expectClose(loaded.readWeight(key), model.readWeight(key), { tolerance: 0 });
  writeFileSync(join(folder, 'notes.txt'), 'mine');
  await expect(model.save(folder)).rejects.toThrow('holds other files');
});

test.each([
  [() => pretrain(), 'must be an object'],
  [() => makeLabels({ iteration: 0 }), 'iteration cannot be 0'],
  [() => exportModel({ format: 'onnx', output: 'a.onnx' }), 'exportModel: checkpoint is needed'],
  [() => extract({ checkpoint: 'exp', audio: 'a.wav', output: 'out' }), 'audio cannot be a.wav. It must be an array'],
  [() => extract({ checkpoint: 'exp', audio: [], output: 'out', layerIdx: 6 }), 'Did you mean layerIndex?'],
  [() => transcribe('a.wav'), 'takes an object of options'],
  [() => evaluateUnits({}), 'expDir is needed'],
  [() => writeReport('exp'), 'takes an object of options'],
  [() => openEngine({ device: 'gpu' }), 'It must be auto, cpu or cuda'],
  [async () => new HubertDataset({ expDir: 'exp', split: 'dev' }), 'It must be train or valid'],
  [async () => HubertPretrainModule.create(Promise.resolve()), 'await openEngine()'],
  [async () => new LinearDecayLRScheduler({ lr: 1 }), 'lr is not a setting. There are learningRate, '],
  [async () => new LinearDecayLRScheduler({ maxUpdates: [1, 2] }), 'maxUpdates cannot be [ 1, 2 ]'],
])('the wrong call %# is a UsageError', async (call, message) => {
  const failure = call();
  await expect(failure).rejects.toThrow(message);
  await expect(failure).rejects.toBeInstanceOf(UsageError);
});
