// The loop in this process, where the engine can be watched and made to fail.
import { join } from 'node:path';
import fc from 'fast-check';
import { afterEach, beforeAll, expect, test, vi } from 'vitest';
import { writeModelTensors } from '../../src/checkpoints/own.js';
import { OutOfMemoryError } from '../../src/engine/engine.js';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { MODEL_SIZES } from '../../src/model/config.js';
import { Encoder } from '../../src/model/encoder.js';
import { declaredWeights, initialValues } from '../../src/model/weights.js';
import { prepareLabels } from '../../src/pipeline/label/label.js';
import { chain } from '../../src/pipeline/pretrain/chain.js';
import { callOf } from '../../src/pipeline/pretrain/plan.js';
import { readPretrainRequest } from '../../src/settings/pretrain-request.js';
import { Optimizer } from '../../src/train/optimizers/optimizer.js';
import { splitRows } from '../../src/train/pieces.js';
import { MaskedPrediction } from '../../src/train/tasks/masked-prediction.js';
import { Updates } from '../../src/train/updates.js';
import { failingAbove, testContext, testEngine } from '../support/engines.js';
import { expectClose, recorder, scratch } from '../support/helpers.js';
import { allWeights, lastCheckpoint, records, smallCorpus, steps, storedJson, tensorsOf } from '../support/runs.js';

let rootPath: string;
beforeAll(() => {
  rootPath = smallCorpus();
});
afterEach(() => vi.restoreAllMocks());

const QUICK = {
  ...{ modelName: 'tiny', width: 32, numClasses: 8 },
  ...{ windowSeconds: 1, secondsPerBatch: 4, maxUpdates: 6, logInterval: 1 },
};
/** The convolutions are most of the work, and in 16 bits a CPU is slow at them. */
const SHORT = { windowSeconds: 0.5, secondsPerBatch: 1 };

async function train(options = {}, { engine = undefined, expDir = scratch(), monitor = recorder() } = {}) {
  const context = { ...monitor, ranks: SINGLE_RANK, engine: engine ?? (await testEngine(options)) };
  const request = readPretrainRequest({ ...QUICK, rootPath, expDir, ...options });
  await chain({ ...callOf(request), command: [], startedAt: Date.now() }, context);
  return expDir;
}

/** Asks the run to stop once it has made this many updates. */
function stoppingAt(step: number) {
  const monitor = recorder();
  const report = (event) => event.task === 'Iteration 1' && event.done >= step && monitor.controller.abort();
  return { ...monitor, report };
}

const column = (exp, name, split = 'train') => records(exp, split).map((record) => record[name]);
const finalWeights = (exp, name?) => allWeights(lastCheckpoint(exp), name);

test('pieces cover every row once, evenly, and within the limit where a row allows', () => {
  fc.assert(
    fc.property(
      fc.nat(50),
      fc.integer({ min: 1, max: 100 }),
      fc.integer({ min: 1, max: 2000 }),
      (rows, length, limit) => {
        const all = Array.from({ length: rows }, (_, i) => i);
        const pieces = splitRows(rows, length, limit).map(({ of }) => of(all));
        expect(pieces.flat()).toEqual(all);
        for (const piece of pieces) {
          expect(piece.length * length).toBeLessThanOrEqual(Math.max(limit, length));
          expect(Math.abs(piece.length - pieces[0].length)).toBeLessThanOrEqual(1);
        }
      },
    ),
  );
});

test.each([false, true])(
  'a batch in pieces, or with activation checkpointing, trains as a whole one (pad: %s)',
  async (pad) => {
    const options = { pad, layerDrop: 0.3, ...(pad ? { windowSeconds: 3, secondsPerBatch: 9 } : {}) };
    const whole = await train(options);
    for (const variant of [{ secondsPerPiece: 1 }, { activationCheckpointing: true }]) {
      const other = await train({ ...options, ...variant });
      for (const name of ['loss', 'feature_penalty', 'grad_norm'])
        expectClose(column(other, name), column(whole, name), { name });
      expectClose(finalWeights(other), finalWeights(whole));
    }
  },
);

test('the loss is its three logged terms, weighted, and the model learns', async () => {
  const exp = await train({ frontEnd: 'mel', width: 64, maxUpdates: 120, unmaskedWeight: 0, featureWeight: 3 });
  for (const record of records(exp))
    expect(record.loss).toBeCloseTo(record.masked_loss + 3 * record.feature_penalty, 4);
  const valid = records(exp, 'valid').at(-1);
  expect(valid.masked_loss).toBeLessThan(valid.label_entropy - 0.3);
  expect(valid.masked_accuracy).toBeGreaterThan(valid.majority_accuracy);
});

test('a dropped layer is left untouched unless some batch of the update used it', async () => {
  const counts = async (secondsPerUpdate) => {
    const exp = await train({ frontEnd: 'mel', layerDrop: 0.5, maxUpdates: 8, secondsPerUpdate });
    const { steps } = storedJson(join(lastCheckpoint(exp), 'state.json')).optimizer;
    expect(steps['logit_generator.label_embeddings']).toBe(8);
    return [0, 1, 2].reduce((sum, i) => sum + steps[`wav2vec2.encoder.transformer.layers.${i}.layer_norm.bias`], 0);
  };
  const [one, three] = [await counts(4), await counts(12)];
  expect(one).toBeLessThan(18);
  expect(three).toBeGreaterThan(one);
});

test.each(['fp32', 'bf16'])(
  'in %s updates read nothing back between two logs, call nothing that waits, and leak nothing',
  async (precision) => {
    vi.stubEnv('HUBERT_PRETRAIN_KERNELS', 'aten');
    const engine = await testEngine({ precision });
    vi.unstubAllEnvs();
    const [read, invoke] = [vi.spyOn(engine.aten, 'read'), vi.spyOn(engine.aten, 'invoke')];
    const marks = [];
    const { launch } = Updates.prototype;
    vi.spyOn(Updates.prototype, 'launch').mockImplementation(function (...values) {
      marks.push({ reads: read.mock.calls.length, calls: invoke.mock.calls.length, tensors: engine.memory().tensors });
      return launch.apply(this, values);
    });
    const options = {
      logInterval: 6,
      secondsPerUpdate: 8,
      secondsPerPiece: 2,
      dropout: 0.1,
      emaDecay: 0.9,
      pad: true,
      windowSeconds: 2.2,
    };
    await train({ ...options, secondsPerBatch: 5 }, { engine });

    expect(marks.slice(1).map(({ reads }, i) => reads - marks[i].reads)).toEqual([0, 0, 0, 0, 0]);
    expect(new Set(marks.slice(1).map(({ tensors }) => tensors)).size).toBe(1);
    const used = new Set(
      invoke.mock.calls.slice(marks[0].calls, marks.at(-1).calls).map(([name]) => name.split('.')[0]),
    );
    expect(used).toContain('scaled_dot_product_attention');
    const waits = ['item', '_local_scalar_dense', 'nonzero', 'masked_select', 'index', 'index_put_', 'equal', 'unique'];
    expect([...used].filter((name) => waits.includes(name) || name.includes('::'))).toEqual([]);
  },
);

test('a host tensor in device arithmetic is an error even on the CPU, which is what makes the runs here a proof', async () => {
  const engine = await testEngine();
  engine.scope(() => {
    const [host, device] = [engine.aten.onHost(Float32Array.of(1), [1]), engine.upload(Float32Array.of(1), [1])];
    expect(() => engine.residual(host, device, undefined)).toThrow(/both host and device/);
  });
});

test('bf16 and fp16 track fp32, and the loss scale is checkpointed', async () => {
  const options = { ...SHORT, maxUpdates: 12 };
  const full = await train(options);
  for (const [precision, tolerance] of [
    ['bf16', 0.02],
    ['fp16', 0.005],
  ]) {
    const half = await train({ ...options, precision });
    expect(column(half, 'loss')).not.toEqual(column(full, 'loss'));
    expectClose(column(half, 'loss'), column(full, 'loss'), { tolerance, name: `${precision} loss` });
    expectClose(column(half, 'grad_norm'), column(full, 'grad_norm'), { tolerance: 5 * tolerance, name: precision });
  }
});

test('fp16 lowers its loss scale until gradients fit, and continues at that scale', async () => {
  const [options, expDir] = [{ ...SHORT, precision: 'fp16', maskedWeight: 300, maxUpdates: 4 }, scratch()];
  await expect(train(options, { expDir, monitor: stoppingAt(2) })).rejects.toThrow(/Stopped/);
  const { optimizer, skippedUpdates } = storedJson(join(lastCheckpoint(expDir), 'state.json'));
  expect(skippedUpdates).toBeGreaterThan(0);
  expect(optimizer.lossScale).toBe(128 / 2 ** skippedUpdates);
  await train(options, { expDir });
  expect(column(expDir, 'loss_scale')).toEqual(column(await train(options), 'loss_scale'));
});

test('a batch that does not fit is split and made again, with the same result', async () => {
  const [engine, monitor] = [failingAbove(await testEngine(), 1), recorder()];
  const exp = await train({ secondsPerUpdate: 8 }, { engine, monitor });
  expect(monitor.messages('warning').map((text) => /pieces of (\d) s/.exec(text)?.[1])).toEqual(['2', '1']);
  const plain = await train({ secondsPerUpdate: 8 });
  expectClose(column(exp, 'grad_norm'), column(plain, 'grad_norm'));
  expect(column(exp, 'audio_seconds')).toEqual(column(plain, 'audio_seconds'));
  expect(engine.memory().tensors).toBe(0);
});

test('an utterance that does not fit alone ends the run with a remedy', async () => {
  const engine = failingAbove(await testEngine(), 0);
  expect(() => engine.scope(() => engine.aten.create('zeros', [2 ** 50], 6))).toThrow(OutOfMemoryError);
  await expect(train({}, { engine })).rejects.toThrow(/single utterance.*--activation-checkpointing/);
});

test('a long row of non-finite updates ends the run, and keeps the last good checkpoint', async () => {
  const [engine, expDir, monitor] = [await testEngine(), scratch(), recorder()];
  const step = vi.spyOn(Optimizer.prototype, 'step');
  const sum = engine.sum.bind(engine);
  vi.spyOn(engine, 'sum').mockImplementation((x, weights) =>
    engine.weightedSum([[weights && step.mock.calls.length >= 3 ? Number.NaN : 1, sum(x, weights)]]),
  );
  const failure = train({ checkpointInterval: 2, secondsPerBatch: 1 }, { engine, expDir, monitor });
  await expect(failure).rejects.toThrow(/Update 4 was skipped 25 times in a row.*step-2/);
  expect(steps(expDir)).toEqual([2]);
  expect(finalWeights(expDir).every(Number.isFinite)).toBe(true);
  expect(monitor.messages('warning')).toHaveLength(1);
});

test('the moving average follows its formula, is what is validated, and starts from the weights when new', async () => {
  const options = { maxUpdates: 2, schedule: 'constant', warmupUpdates: 0, checkpointInterval: 1, learningRate: 0.01 };
  const expDir = scratch();
  await expect(train(options, { expDir, monitor: stoppingAt(1) })).rejects.toThrow(/Stopped/);
  const first = finalWeights(expDir);
  await train({ ...options, emaDecay: 0.75 }, { expDir });
  const [second, average] = [finalWeights(expDir), finalWeights(expDir, 'ema.safetensors')];
  const expected = first.map((value, i) => 0.75 * value + 0.25 * second[i]);
  expectClose(average, expected, { tolerance: 1e-6 });
  const distance = second.reduce((sum, value, i) => sum + Math.abs(value - average[i]), 0) / second.length;
  expectClose(column(expDir, 'ema_distance', 'valid'), [distance]);

  const live = await train(options);
  expect(finalWeights(live)).toEqual(second);
  expect(column(live, 'masked_loss', 'valid')).not.toEqual(column(expDir, 'masked_loss', 'valid'));
});

test('the latest two checkpoints and the best are kept, and one that labels were made from', async () => {
  const scores = [5, 1, 4, Number.NaN, 2, 6, 7, 8];
  vi.spyOn(MaskedPrediction.prototype, 'inspect').mockImplementation(async (step) => ({
    masked_loss: scores[step - 1],
  }));
  const [options, expDir] = [{ maxUpdates: [8, 1], iterations: 2, validInterval: 1, keepBest: 2 }, scratch()];
  await expect(train(options, { expDir, monitor: stoppingAt(1) })).rejects.toThrow(/Stopped/);
  const labels = { expDir, iteration: 2, featureType: 'hubert', numClasses: 8, layerIndex: 2, seed: 1 };
  await prepareLabels({ ...labels, checkpoint: lastCheckpoint(expDir) }, await testContext());
  await train(options, { expDir });
  expect(steps(expDir)).toEqual([1, 2, 5, 7, 8]);
});

test('a padded batch has a gradient of ordinary size where every convolution has a layer norm', async () => {
  const initFrom = writeModelOf({ ...MODEL_SIZES.tiny.encoder, convNorm: 'layer' });
  const options = {
    initFrom,
    width: undefined,
    featureType: 'mfcc',
    headOnlyUpdates: 0,
    pad: true,
    windowSeconds: 3,
    secondsPerBatch: 9,
  };
  const exp = await train({ ...options, maxUpdates: 1 });
  expect(column(exp, 'grad_norm')[0]).toBeLessThan(1000);
});

function writeModelOf(encoder) {
  const [folder, specs] = [scratch(), declaredWeights((weights) => new Encoder(encoder, weights))];
  const tensors = specs.map(({ name, shape }) => ({ name, shape, read: () => initialValues(specs, name, 0) }));
  writeModelTensors(folder, { encoder }, tensors);
  return folder;
}

test('--init-from keeps the encoder, trains a new head alone at first, and labels with its own layer', async () => {
  const source = await train({ width: undefined, maxUpdates: 1 });
  const options = {
    initFrom: source,
    modelName: undefined,
    width: undefined,
    maxUpdates: 4,
    headOnlyUpdates: 3,
    checkpointInterval: 3,
    schedule: 'constant',
  };
  const exp = await train(options);
  const [before, frozen, after] = [
    lastCheckpoint(source),
    lastCheckpoint(exp).replace(/4$/, '3'),
    lastCheckpoint(exp),
  ].map((folder) => tensorsOf(folder));
  for (const [name, values] of before) {
    if (name.startsWith('logit_generator')) expect(frozen.get(name)).not.toEqual(values);
    else expect(frozen.get(name), name).toEqual(values);
    expect(after.get(name), name).not.toEqual(frozen.get(name));
  }
  expect(after.size).toBe(before.size);
  const { settings } = storedJson(join(exp, 'iteration-1/config.json'));
  expect(settings).toMatchObject({
    'feature-type': 'hubert',
    'layer-index': 2,
    'learning-rate': 1e-4,
    'model-name': 'tiny',
  });
});

test('--init-from keeps a head that was trained on the same codebook', async () => {
  const [source, monitor] = [await train({ maxUpdates: 1 }), recorder()];
  const exp = await train(
    { initFrom: source, modelName: undefined, featureType: 'mfcc', learningRate: 1e-12, maxUpdates: 2 },
    { monitor },
  );
  expect(monitor.messages().join()).toMatch(/head knows these labels/);
  expectClose(finalWeights(exp), finalWeights(source), { tolerance: 1e-8 });
});
