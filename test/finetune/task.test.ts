import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { openModel } from '../../src/checkpoints/open.js';
import { collate } from '../../src/data/collate.js';
import { huggingFaceNames } from '../../src/formats/weight-names.js';
import { exportModel } from '../../src/pipeline/export.js';
import { finetuning } from '../../src/pipeline/finetune/training.js';
import { FINETUNE_SETTINGS } from '../../src/settings/finetune.js';
import { updatesFor } from '../../src/settings/finetune-tasks.js';
import { resolve } from '../../src/settings/resolve-finetune.js';
import { withDefaults } from '../../src/settings/table.js';
import { learningRateAt } from '../../src/train/schedule.js';
import { closeTraining } from '../../src/train/tasks/task.js';
import { readFound, writeWaveforms } from '../export/reference.js';
import { ENGINES, testContext } from '../support/engines.js';
import { expectClose, referencePython, scratch } from '../support/helpers.js';
import { POST_NORM, PRE_NORM_CTC, sound, writeRandomModel } from '../support/models.js';
import { askReference } from './support.js';

const context = await testContext();

function planFor(hours: number, given = {}, source = undefined) {
  const facts = { hours, ranks: 1, vocabulary: PRE_NORM_CTC.head.vocabulary, source };
  return resolve(withDefaults(FINETUNE_SETTINGS, { checkpoint: 'model', ...given }), facts);
}

const settingsFor = (hours: number, given = {}) => planFor(hours, given).settings;

function trainingOf(plan, engine = context.engine) {
  const split = { manifest: { lengths: ROWS.map(({ waveform }) => waveform.length) } };
  return finetuning(plan, { train: split, valid: split }, { ...context, engine });
}

describe('defaults', () => {
  test("ten hours give the recipe's", () => {
    expect(settingsFor(9.98)).toMatchObject({
      ...{ maxUpdates: 20_000, warmupUpdates: 2000, holdUpdates: 8000, decayUpdates: 10_000 },
      ...{ freezeEncoderUpdates: 10_000, validInterval: 500, secondsPerBatch: 200 },
      ...{ learningRate: 5e-5, betas: [0.9, 0.98], eps: 1e-8, weightDecay: 0, clipNorm: 5 },
    });
  });

  test('the length follows the hours', () => {
    expect([0.1, 0.5, 0.98, 10, 31.6, 100, 960, 5000].map(updatesFor)).toEqual(
      [2, 7, 13, 20, 40, 80, 320, 320].map((n) => 1000 * n),
    );
    expect(settingsFor(0.2)).toMatchObject({ maxUpdates: 3000, freezeEncoderUpdates: 300, patience: 1200 });
    expect(settingsFor(100).freezeEncoderUpdates).toBe(0);
    expect(settingsFor(1, { maxUpdates: 100 })).toMatchObject({
      patience: null,
      freezeEncoderUpdates: 10,
      headLearningRate: 3e-3,
      warmupUpdates: 10,
      decayUpdates: 50,
    });
  });

  test('a classifier on a few minutes trains only the head of a deep model', () => {
    const layersOf = (hours: number, layers: number) =>
      planFor(hours, { task: 'classify' }, { encoder: { ...POST_NORM.encoder, layers } }).settings.trainLayers;
    expect([layersOf(0.1, 12), layersOf(1, 12), layersOf(0.1, 4)]).toEqual([0, 'all', 'all']);
  });

  test('the head follows the encoder where it has no setting of its own', () => {
    const plan = planFor(10, { headLearningRate: 1e-3, headWarmupUpdates: 0, headWeightDecay: 0.1 }, POST_NORM);
    const { head, encoder } = trainingOf(plan).learner.options.groups;
    expectClose(
      [1000, 10_000, 15_000, 20_000].map((k) => learningRateAt(encoder, k) / 5e-5),
      [0.505, 1, Math.sqrt(0.05), 0.05],
    );
    expectClose(
      [1, 8000, 20_000].map((k) => learningRateAt(head, k) / 1e-3),
      [1, 1, 0.05],
    );
    expect([head.weightDecay, encoder.weightDecay, head.eps]).toEqual([0.1, 0, 1e-8]);
  });
});

test('a new head on a trained encoder starts with four frames in five blank', async () => {
  const training = trainingOf(planFor(1, { checkpoint: writeRandomModel(scratch(), POST_NORM) }, POST_NORM));
  await training.learner.initialize(context);
  const odds = [...training.learner.parameters.read('aux.bias', 'weight')].map(Math.exp);
  closeTraining(training);
  expect(odds[0] / odds.reduce((sum, value) => sum + value)).toBeCloseTo(0.8, 1);
});

const ROWS = [
  { text: 'aa éọ', ids: [2, 2, 1, 3, 4, 1], waveform: sound(6000, 1) },
  { text: 'ß', ids: [6, 1], waveform: sound(16_000, 2) },
  { text: "ọ'a a ßß", ids: [4, 5, 2, 1, 2, 1, 6, 6, 1], waveform: sound(11_111, 3) },
];
const QUIET = { maskProb: 0, maskChannelProb: 0, encoderFfIntermDropout: 0, encoderLayerDrop: 0 };

/** The loss of the ragged batch, and each weight's gradient, as the loop would get them. */
async function differentiate(checkpoint: string, given: object, { engine = context.engine, maxSamples = 1e6 } = {}) {
  const source = await openModel(checkpoint, {}, context);
  source.close();
  const training = trainingOf(
    planFor(1, { checkpoint, keepHead: true, maskChannelLength: 4, ...given }, source),
    engine,
  );
  const { task, learner } = training;
  await learner.initialize(context);
  const rows = ROWS.map(({ waveform }, index) => ({ waveform, crop: { index, offset: 0, samples: waveform.length } }));
  const batch = { ...collate(rows), texts: ROWS.map(({ text }) => text), plan: { cursor: { epoch: 0, index: 0 } } };
  const losses = task
    .prepare(batch, maxSamples)
    .pieces({})
    .map((piece) => engine.scope(() => engine.read(engine.differentiate(piece).loss)[0]));
  const gradients = new Map(
    learner.parameters.shapes.map(({ name }) => [name, learner.parameters.read(name, 'gradient')]),
  );
  closeTraining(training);
  return { loss: losses.reduce((sum, loss) => sum + loss), pieces: losses.length, gradients };
}

const joined = (arrays) => [...arrays].flatMap((values) => [...values]);
const MODELS = [
  { ...POST_NORM, head: PRE_NORM_CTC.head },
  { ...PRE_NORM_CTC, encoder: { ...PRE_NORM_CTC.encoder, normalize: false } },
];

test("the loss and every gradient of a ragged batch are those of transformers' HubertForCTC", async (test) => {
  const python = referencePython(test);
  const jobs = [];
  for (const description of MODELS) {
    const folder = scratch();
    const [checkpoint, model] = [writeRandomModel(join(folder, 'checkpoint'), description), join(folder, 'exported')];
    await exportModel({ checkpoint, format: 'huggingface', output: model }, context);
    writeWaveforms(folder, Object.fromEntries(ROWS.map(({ waveform }, b) => [b, waveform])));
    jobs.push({ task: 'gradients', model, folder, targets: ROWS.map(({ ids }) => ids) });
  }
  const answers = await askReference(python, jobs);

  const names = huggingFaceNames('hubert.');
  for (const [i, { folder }] of jobs.entries()) {
    const found = readFound(folder);
    const floor = 1e-6 * Math.max(...Object.values(found).map((values) => Math.hypot(...values)));
    for (const { open } of ENGINES) {
      const { loss, gradients } = await differentiate(join(folder, 'checkpoint'), QUIET, { engine: await open() });
      expectClose([loss], [answers[i].loss], { tolerance: 1e-5 });
      gradients.delete('mask_generator.mask_embedding');
      expect(gradients.size).toBe(Object.keys(found).length);
      for (const [name, values] of gradients)
        expectClose(values, found[names.theirs(name)], { tolerance: 1e-4, floor, name });
    }
  }
});

test('masks act, and do not depend on how the batch is split', async () => {
  const checkpoint = writeRandomModel(scratch(), MODELS[0]);
  const masked = { ...QUIET, maskProb: 0.5, maskLength: 3, maskChannelProb: 0.5 };
  const whole = await differentiate(checkpoint, masked);
  const split = await differentiate(checkpoint, masked, { maxSamples: 16_000 });
  expect([whole.pieces, split.pieces]).toEqual([1, 3]);
  expectClose(joined(split.gradients.values()), joined(whole.gradients.values()));
  for (const without of [{ maskProb: 0 }, { maskChannelProb: 0 }]) {
    const { loss } = await differentiate(checkpoint, { ...masked, ...without });
    expect(Math.abs(loss - whole.loss)).toBeGreaterThan(0.01);
  }
});
