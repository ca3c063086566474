// A classifier from its training to its exports.

import fs from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { openModel } from '../../src/checkpoints/open.js';
import { collate } from '../../src/data/collate.js';
import { classStatistics } from '../../src/evaluate/classification.js';
import { scoreClassifier } from '../../src/pipeline/evaluate/classifier.js';
import { exportModel } from '../../src/pipeline/export.js';
import { extractFeatures } from '../../src/pipeline/extract/extract.js';
import { finetuning } from '../../src/pipeline/finetune/training.js';
import { classifyAudio } from '../../src/pipeline/inference/classify.js';
import { transcribeAudio } from '../../src/pipeline/inference/transcribe.js';
import { loadModel } from '../../src/runtime/index.js';
import { FINETUNE_SETTINGS } from '../../src/settings/finetune.js';
import { resolve } from '../../src/settings/resolve-finetune.js';
import { withDefaults } from '../../src/settings/table.js';
import { layout } from '../../src/support/layout.js';
import { packagePath } from '../../src/support/package.js';
import { closeTraining } from '../../src/train/tasks/task.js';
import { put, wavBytes } from '../audio/support.js';
import { finetuneHere, sing } from '../finetune/support.js';
import { testContext } from '../support/engines.js';
import { expectClose, fixture, recorder, referencePython, scratch } from '../support/helpers.js';
import { POST_NORM, PRE_NORM_CTC, runOn, sound, writeRandomModel } from '../support/models.js';
import { askPython } from '../support/python.js';

const context = await testContext();
const LABELS = ['<i>low</i>', '=高', '__proto__'];
const [root, expDir, base] = [scratch(), scratch(), join(scratch(), 'base')];
const clips = ['secret-ann', 'secret-bo', 'secret-cy'].flatMap((speaker, s) =>
  LABELS.map((label, i) => {
    const waveform = sing('aжß'[i].repeat(2)).map((x) => x * (1 - s / 10));
    return { label, speaker, waveform, path: put(join(root, `${s}-${i}.wav`), wavBytes(waveform, { float: true })) };
  }),
);
const train = put(
  join(root, 'set.tsv'),
  `path\tlabel\tspeaker\n${clips.map(({ path, label, speaker }) => `${path}\t${label}\t${speaker}\n`).join('')}`,
);
const exported = async (checkpoint: string, more = {}) =>
  (await exportModel({ checkpoint, format: 'huggingface', output: scratch(), ...more }, context)).path;
const classified = async (checkpoint: string, ...audio: string[]) =>
  (await classifyAudio({ checkpoint, audio }, context)).files;
const inOrder = ({ probabilities }) =>
  Object.keys(probabilities)
    .sort()
    .map((label) => probabilities[label]);

const monitor = recorder();
let [result, folder] = [];
beforeAll(async () => {
  await exported(writeRandomModel(scratch(), { encoder: PRE_NORM_CTC.encoder }), { output: base });
  put(join(base, 'README.md'), '---\nlanguage: en\nlicense: cc-by-nc-4.0\n---\n');
  const options = { task: 'classify', checkpoint: base, train, expDir, trainLayers: 1, maxUpdates: 40 };
  result = await finetuneHere(context, { ...options, headLearningRate: 0.01 }, monitor);
  folder = await exported(expDir);
});

test('it learns, on a speaker who is held out, and its report has the confusions, as text', () => {
  expect(result).toMatchObject({ verdict: 'learning', best: { accuracy: 1, macroF1: 1 } });
  expect(monitor.messages('note').join()).toMatch(/3 utterances of \S+ \(held out\), by 1 speaker, none of them in/);
  const page = fs.readFileSync(layout.report(expDir), 'utf8');
  expect(page).toMatch(
    /<th scope="row">&#60;i&#62;low&#60;\/i&#62;<\/th><td class="none">0<\/td><td style="[^"]+">1<\/td>/,
  );
  expect(page).not.toContain('<i>low');
});

test('classify prints a table that evaluate reads, and goes on past audio that is too short', async () => {
  const [own, short] = [recorder(), put(join(scratch(), 'short.wav'), wavBytes(sound(100)))];
  const audio = [short, ...clips.map(({ path }) => path)];
  const { failed } = await classifyAudio({ checkpoint: expDir, audio }, { ...context, ...own });
  expect(failed).toEqual([{ audio: short, reason: expect.stringMatching(/shorter than/) }]);
  const lines = own.messages('output');
  expect(lines).toEqual(clips.map(({ path, label }) => `${path}\t${label.replace('=', "'=")}`));
  const labelled = put(join(scratch(), 'guesses.tsv'), lines.with(0, `${clips[0].path}\tother`).join('\n'));
  expect(await scoreClassifier({ expDir, labelled }, context)).toMatchObject({
    accuracy: 8 / 9,
    trainedOn: { finetuning: 6 },
  });
  await expect(transcribeAudio({ checkpoint: expDir, audio }, context)).rejects.toThrow(
    /is a classifier.*Use classify/,
  );
  await expect(classified(base, short)).rejects.toThrow(/not a classifier/);
});

test('the runtime gives the same, for a recording of two windows too, and nearly the same in int8', async () => {
  const waveform = sing('ж'.repeat(510));
  const paths = [clips[0].path, put(join(scratch(), 'long.wav'), wavBytes(waveform, { float: true }))];
  const [short, long] = await classified(expDir, ...paths);
  const model = await loadModel(folder, { intraOpNumThreads: 1 });
  expectClose(inOrder(await model.classify(clips[0].waveform, 16_000)), inOrder(short), { floor: 1e-4 });
  expectClose(inOrder(await model.classify(waveform, 16_000)), inOrder(long), { floor: 1e-4 });
  await model.close();
  const [small] = await classified(await exported(expDir, { format: 'onnx', quantize: 'int8' }), paths[0]);
  expectClose(inOrder(small), inOrder(short), { floor: 0.05 });
  await expect(exported(expDir, { layers: 2 })).rejects.toThrow(/needs all its layers/);
});

test("its card has the licence, the data and the scores, nothing private, and never replaces one's own", async () => {
  const path = join(folder, 'README.md');
  const card = fs.readFileSync(path, 'utf8');
  expect(card).toMatch(
    /license: "cc-by-nc-4.0"[\s\S]*in 6 utterances \| 40 \|.*--train-layers 1[\s\S]*Accuracy \| 100.0%/,
  );
  expect(card).not.toMatch(/secret|low<|高|\/tmp|set\.tsv/);
  const again = await exported(expDir, { output: await exported(base) });
  expect(fs.readFileSync(join(again, 'README.md'), 'utf8')).toBe(card);
  put(join(again, 'README.md'), 'mine');
  expect(fs.readFileSync(join(await exported(expDir, { output: again }), 'README.md'), 'utf8')).toBe('mine');
});

test("every family gives transformers' probabilities, before and after an export, and the scores are scikit-learn's", async (test) => {
  const python = referencePython(test);
  const { encoder: conformer } = await openModel(fixture('families/w2v-bert'), {}, context);
  const random = [POST_NORM.encoder, conformer].map((encoder) => {
    const head = { kind: 'classifier', labels: ['b', 'a', 'c'], projection: 8, mixedLayers: encoder.layers + 1 };
    return writeRandomModel(scratch(), { encoder, head });
  });
  const checkpoints = [expDir, ...random, fixture('families/wavlm-classifier')];
  const folders = [folder];
  for (const checkpoint of checkpoints.slice(1)) folders.push(await exported(checkpoint));
  const file = put(join(scratch(), 'sound.wav'), wavBytes(sound(9000), { float: true }));
  const [labels, guesses] = [[...'aaabbcd'], [...'aabbece']];
  const job = JSON.stringify({ folders, file, labels, guesses });
  const script = fs.readFileSync(packagePath('test/classify/reference.py'), 'utf8');
  const { models, scores } = await askPython(python, script, job);

  expect(models.map(({ kind }) => kind.replace('ForSequenceClassification', ''))).toEqual([
    'Hubert',
    'Hubert',
    'Wav2Vec2Bert',
    'WavLM',
  ]);
  for (const [i, model] of models.entries()) {
    for (const checkpoint of [checkpoints[i], folders[i]]) {
      expectClose(inOrder((await classified(checkpoint, file))[0]), inOrder(model), { floor: 1e-5 });
    }
  }
  expect(models[0].card).toEqual({ task: 'audio-classification', metrics: { accuracy: 100, f1: 100 } });
  const ours = classStatistics(labels.map((label, i) => ({ name: `${i}`, label, guess: guesses[i] })));
  expectClose([ours.accuracy, ours.macroF1], [scores.accuracy, scores.macroF1]);
});

test('a padded batch, with frozen layers or without, has the loss of its rows alone, and classes weigh alike', async () => {
  const [labels, texts] = [
    ['common', 'rare'],
    ['common', 'rare', 'common', 'common'],
  ];
  const head = { kind: 'classifier', labels, projection: 8, mixedLayers: 4 };
  const checkpoint = writeRandomModel(scratch(), { encoder: PRE_NORM_CTC.encoder, head });
  const source = await openModel(checkpoint, {}, context);
  const rows = [3000, 8000, 5000, 401].map((samples, index) => ({
    crop: { index, samples },
    waveform: sound(samples, index + 1),
  }));
  const losses = rows.map(({ waveform }, b) => {
    const { logits } = runOn(context.engine, source, waveform);
    return Math.log(Math.exp(logits[0]) + Math.exp(logits[1])) - logits[labels.indexOf(texts[b])];
  });
  const expected = 2 * losses[1] + (2 / 3) * (losses[0] + losses[2] + losses[3]);
  const quiet = { maskProb: 0, maskChannelProb: 0, encoderFfIntermDropout: 0, encoderLayerDrop: 0 };
  const gradients = [];
  for (const trainLayers of ['all', 1, 0]) {
    const given = { task: 'classify', checkpoint, keepHead: true, expDir: scratch(), trainLayers, ...quiet };
    const plan = resolve(withDefaults(FINETUNE_SETTINGS, given), { hours: 1, ranks: 1, labels, source });
    const split = { manifest: { lengths: rows.map(({ crop }) => crop.samples) }, texts };
    const training = finetuning(plan, { train: split, valid: split }, context);
    await training.learner.initialize(context);
    training.learner.parameters.setTrainable(() => true);
    const batch = { ...collate(rows), texts, plan: { cursor: { epoch: 0, index: 0 } } };
    const [piece] = training.task.prepare(batch, 1e6).pieces({});
    const { engine } = context;
    expectClose(
      engine.scope(() => engine.read(engine.differentiate(piece).loss)),
      [expected],
      { floor: 1e-4 },
    );
    gradients.push(training.learner.parameters.read('utterance_head.layer_weights', 'gradient'));
    closeTraining(training);
  }
  expect(gradients[0].every((value) => value !== 0)).toBe(true);
  for (const other of gradients.slice(1)) expectClose(other, gradients[0], { floor: 1e-5 });
});

test('extract --pool mean gives the mean of the frames, and does not mix with them', async () => {
  const options = { checkpoint: expDir, audio: [clips[0].path], layerIndex: 2, workers: 1 };
  const read = async (more) => {
    const bytes = fs.readFileSync((await extractFeatures({ ...options, ...more }, context)).files[0].output);
    const start = 10 + bytes.readUInt16LE(8);
    return {
      header: `${bytes.subarray(10, start)}`,
      values: new Float32Array(new Uint8Array(bytes.subarray(start)).buffer),
    };
  };
  const output = scratch();
  const [{ values: frames }, pooled] = [await read({ output }), await read({ output: scratch(), pool: 'mean' })];
  expect(pooled.header).toContain("'shape': (24,)");
  const mean = (d: number) =>
    frames.reduce((sum, value, i) => sum + (i % 24 === d ? value : 0), 0) / (frames.length / 24);
  expectClose(
    pooled.values,
    Array.from({ length: 24 }, (_, d) => mean(d)),
  );
  await expect(read({ output, pool: 'mean' })).rejects.toThrow(/another pool/);
});
