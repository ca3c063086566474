import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { mfcc } from '../../src/audio/mfcc.js';
import { readSpan } from '../../src/audio/read.js';
import { writeWav } from '../../src/audio/wav-writer.js';
import { loadEncoder } from '../../src/checkpoints/load.js';
import { openModel } from '../../src/checkpoints/open.js';
import { writeModelTensors } from '../../src/checkpoints/own.js';
import { loadBatches } from '../../src/data/loader.js';
import { readManifest } from '../../src/data/manifest.js';
import { TrainingStream } from '../../src/data/stream.js';
import { readCodebook } from '../../src/labels/codebook.js';
import { openLabels } from '../../src/labels/label-files.js';
import { MODEL_SIZES } from '../../src/model/config.js';
import { Encoder } from '../../src/model/encoder.js';
import { declaredWeights, initialValues } from '../../src/model/weights.js';
import { checkpointsUsedForLabels, importLabels, prepareLabels } from '../../src/pipeline/label/label.js';
import { prepareManifests } from '../../src/pipeline/manifest/manifest.js';
import { StoppedError, UsageError } from '../../src/support/errors.js';
import { packagePath } from '../../src/support/package.js';
import { Random } from '../../src/support/random.js';
import { testContext } from '../support/engines.js';
import { realSpeech, recorder, scratch } from '../support/helpers.js';

const base = await testContext();
const fresh = () => ({ ...base, ...recorder() });
const MFCC = { iteration: 1, featureType: 'mfcc', numClasses: 8, mfccMeanNorm: false, seed: 1 };

/** Tones in noise, with a new pitch every 0.1 s. */
function tones(samples, seed) {
  const random = new Random(seed);
  const audio = random.fillUniform(new Float32Array(samples), -0.02, 0.02);
  for (let at = 0, pitch = 0; at < samples; at++) {
    if (at % 1600 === 0) pitch = 0.1 + 0.3 * random.below(8);
    audio[at] += 0.3 * Math.sin(pitch * at);
  }
  return audio;
}

/** A folder prepared for fairseq, with labels if `labels` gives their text, and an experiment with its manifests. */
async function experiment(train, labels = {}) {
  const [rootPath, expDir] = [scratch(), join(scratch(), 'exp')];
  for (const [split, lengths] of Object.entries({ train, valid: [16_000] })) {
    for (const [i, n] of lengths.entries()) await writeWav(join(rootPath, `${split}${i}.wav`), [tones(n, split + i)]);
    fs.writeFileSync(
      join(rootPath, `${split}.tsv`),
      `${rootPath}\n${lengths.map((n, i) => `${split}${i}.wav\t${n}\n`).join('')}`,
    );
  }
  for (const [name, text] of Object.entries(labels)) fs.writeFileSync(join(rootPath, name), text);
  await prepareManifests({ dataset: 'folder', rootPath, expDir }, recorder());
  return { rootPath, expDir };
}

function copyOf(expDir) {
  const copy = join(scratch(), 'exp');
  fs.cpSync(expDir, copy, { recursive: true });
  return copy;
}

const folderOf = (expDir, iteration = 1) => join(expDir, `iteration-${iteration}`, 'labels');
const contents = (folder) =>
  Object.fromEntries(fs.readdirSync(folder).map((name) => [name, fs.readFileSync(join(folder, name), 'latin1')]));
const linesOf = (folder, split = 'train') =>
  fs
    .readFileSync(join(folder, `${split}.km`), 'utf8')
    .slice(0, -1)
    .split('\n')
    .map((line) => line.match(/\d+/g)?.map(Number) ?? []);

function nearestByHand({ classes, dim, centroids }, frames) {
  return Array.from({ length: frames.length / dim }, (_, t) => {
    const distances = Array.from({ length: classes }, (_, c) =>
      frames.subarray(t * dim, (t + 1) * dim).reduce((sum, value, k) => sum + (value - centroids[c * dim + k]) ** 2, 0),
    );
    return distances.indexOf(Math.min(...distances));
  });
}

const agreement = (a, b) => (a.length === b.length ? a.filter((label, t) => label === b[t]).length / a.length : 0);

describe('MFCC labels', async () => {
  // Three shards, a recording of several windows, and entries that have no frame.
  const lengths = [399, 2_000_170, 400, ...Array(13).fill(640_000), 10];
  const { expDir: unlabelled, rootPath } = await experiment(lengths);
  const expDir = copyOf(unlabelled);
  const summary = await prepareLabels({ ...MFCC, expDir, workers: 2 }, fresh());
  const expected = contents(folderOf(expDir));

  test('each frame gets its nearest centroid, also across the windows of a long recording', async () => {
    const lines = linesOf(summary.folder);
    expect(lines.map((line) => line.length)).toEqual(
      lengths.map((n) => (n < 400 ? 0 : Math.floor((n - 400) / 160) + 1)),
    );
    for (const i of [1, 2, 15]) {
      const frames = mfcc(await readSpan(readManifest(expDir, 'train').span(i)));
      expect(agreement(lines[i], nearestByHand(readCodebook(summary.folder), frames))).toBeGreaterThan(0.999);
    }
    expect(summary).toMatchObject({
      classes: 8,
      rate: 100,
      reused: false,
      trainLabels: lines.flat().length,
      unlabelled: 0,
    });
    expect(Object.keys(expected)).toHaveLength(7);
  });

  test('three ranks with one thread each write the same bytes, and share the work', async () => {
    const copy = copyOf(unlabelled);
    const waiting = [];
    const barrier = () =>
      new Promise((resolve) => {
        if (waiting.push(resolve) === 3) for (const release of waiting.splice(0)) release();
      });
    const contexts = [0, 1, 2].map((rank) => ({ ...fresh(), ranks: { ...base.ranks, rank, size: 3, barrier } }));
    const summaries = await Promise.all(
      contexts.map((context) => prepareLabels({ ...MFCC, expDir: copy, workers: 1 }, context)),
    );
    expect(contents(folderOf(copy))).toEqual(expected);
    expect(summaries).toEqual(Array(3).fill({ ...summary, folder: folderOf(copy) }));
    const windows = contexts.map(({ events }) => events.filter(({ task }) => task === 'Labelling train').length);
    expect(windows).toEqual([9, 8, 0]);
  });

  test('SIGKILL in each phase, then the same call, gives the same bytes and keeps what was done', async () => {
    const copy = copyOf(unlabelled);
    const dist = (path) => JSON.stringify(packagePath(`dist/${path}.js`));
    const script = `
      import { openEngine } from ${dist('engine/open')};
      import { SINGLE_RANK as ranks } from ${dist('engine/ranks')};
      import { prepareLabels } from ${dist('pipeline/label/label')};
      const [options, task, share] = JSON.parse(process.argv[1]);
      const report = (event) => event.task === task && event.done >= share * event.total && process.kill(process.pid, 'SIGKILL');
      await prepareLabels(options, { engine: await openEngine({ device: 'cpu' }), ranks, report, signal: new AbortController().signal });`;
    for (const moment of [
      ['Fitting k-means', 0.5],
      ['Labelling train', 0.7],
    ]) {
      const job = JSON.stringify([{ ...MFCC, expDir: copy }, ...moment]);
      const child = spawn(process.execPath, ['--input-type=module', '-e', script, job], { stdio: 'inherit' });
      expect(await once(child, 'exit')).toEqual([null, 'SIGKILL']);
    }
    fs.writeFileSync(join(folderOf(copy), '.train.km.tmp-0123abcd'), 'left by a kill while joining');
    const context = fresh();
    await prepareLabels({ ...MFCC, expDir: copy }, context);
    expect(contents(folderOf(copy))).toEqual(expected);
    const [first] = context.events.filter(({ type }) => type === 'progress');
    expect([first.task, first.done > first.total / 2]).toEqual(['Labelling train', true]);
  });

  test('unfinished labels of other settings are not continued', async () => {
    const [copy, context] = [copyOf(unlabelled), fresh()];
    context.report = ({ task }) => task === 'Labelling valid' && context.controller.abort();
    await expect(prepareLabels({ ...MFCC, expDir: copy, mfccMeanNorm: true }, context)).rejects.toThrow(StoppedError);
    await prepareLabels({ ...MFCC, expDir: copy }, fresh());
    expect(contents(folderOf(copy))).toEqual(expected);
  });

  test('finished labels are kept, in a moved experiment and for another seed', async () => {
    const [copy, context] = [copyOf(expDir), fresh()];
    expect(await prepareLabels({ ...MFCC, expDir: copy, seed: 2 }, context)).toMatchObject({
      reused: true,
      codebook: summary.codebook,
    });
    expect(context.events.map(({ type }) => type)).toEqual(['note']);
  });

  test.each([
    [{ numClasses: 9 }, '--num-classes 8, and this run asks for 9'],
    [{ mfccMeanNorm: true }, '--mfcc-mean-norm off, and this run asks for on'],
    [{ featureType: 'hubert' }, '--feature-type mfcc'],
    [{ iteration: 2, numClasses: 70_000 }, '--num-classes must be'],
    [{ iteration: 2, featureType: 'hubert' }, '--checkpoint'],
  ])('%j is refused by name', async (change, message) => {
    const error = await prepareLabels({ ...MFCC, expDir, ...change }, fresh()).catch((error) => error);
    expect([error instanceof UsageError, error.message]).toEqual([true, expect.stringContaining(message)]);
  });

  test("another corpus's labels are refused", async () => {
    const other = await experiment([16_000]);
    fs.cpSync(folderOf(expDir), folderOf(other.expDir), { recursive: true });
    await expect(prepareLabels({ ...MFCC, expDir: other.expDir }, fresh())).rejects.toThrow(/another train manifest/);
  });

  test('a file that was unreadable before an interruption is tried again', async () => {
    const [copy, context, path] = [copyOf(expDir), fresh(), join(rootPath, 'train3.wav')];
    fs.rmSync(join(folderOf(copy), 'labels.json'));
    fs.renameSync(path, `${path}.away`);
    context.report = ({ task }) => task === 'Labelling valid' && context.controller.abort();
    await expect(prepareLabels({ ...MFCC, expDir: copy }, context)).rejects.toThrow(StoppedError);
    fs.renameSync(`${path}.away`, path);
    await prepareLabels({ ...MFCC, expDir: copy }, fresh());
    expect(contents(folderOf(copy))).toEqual(expected);
  });
});

test('a file that has gone bad gets a placeholder line, which is marked', async () => {
  const { expDir, rootPath } = await experiment([8000, 9000, 10_000]);
  fs.truncateSync(join(rootPath, 'train1.wav'), 100);
  const context = fresh();
  const { folder, trainLabels } = await prepareLabels({ ...MFCC, expDir }, context);
  expect(context.messages('warning')).toEqual([
    expect.stringContaining('train1.wav'),
    expect.stringContaining('1 utterance'),
  ]);
  expect([linesOf(folder)[1], trainLabels]).toEqual([Array(54).fill(0), 48 + 61]);
  const labels = openLabels(folder, 'train', readManifest(expDir, 'train'));
  expect([0, 1, 2].map(labels.has)).toEqual([true, false, true]);
  labels.close();
});

test.each(['train0.wav', 'valid0.wav'])('with %s, all of its split, gone, no labels are finished', async (name) => {
  const { expDir, rootPath } = await experiment([8000]);
  fs.rmSync(join(rootPath, name));
  await expect(prepareLabels({ ...MFCC, expDir }, fresh())).rejects.toThrow(/--root-path/);
  expect(fs.existsSync(join(folderOf(expDir), 'labels.json'))).toBe(false);
});

describe("labels from a model's layer", async () => {
  const { encoder } = MODEL_SIZES.tiny;
  function checkpointAt(folder, seed) {
    const specs = declaredWeights((weights) => new Encoder(encoder, weights));
    const tensors = specs.map(({ name, shape }) => ({ name, shape, read: () => initialValues(specs, name, seed) }));
    writeModelTensors(folder, { encoder }, tensors);
    return folder;
  }
  const { expDir } = await experiment([20_000, 1_000_000]);
  const checkpoint = checkpointAt(join(expDir, 'iteration-1', 'checkpoints', 'step-7'), 1);
  const options = { ...MFCC, expDir, iteration: 2, featureType: 'hubert', checkpoint: expDir, layerIndex: 2 };
  const { tensors } = base.engine.memory();
  const { folder } = await prepareLabels(options, fresh());

  test("they are the nearest centroids of that layer's frames, and know their checkpoint", async () => {
    const { engine } = base;
    expect(engine.memory().tensors).toBe(tensors);
    const stored = await openModel(checkpoint, {}, recorder());
    const { model, parameters } = loadEncoder(engine, stored);
    const samples = await readSpan(readManifest(expDir, 'train').span(0));
    const layers = [];
    const onLayer = (_, x) => layers.push(engine.read(x));
    engine.scope(() => void model.forward(engine, engine.upload(samples, [1, samples.length]), undefined, { onLayer }));
    parameters.dispose();
    stored.close();
    expect(linesOf(folder)[0]).toEqual(nearestByHand(readCodebook(folder), layers[2]));
    expect(linesOf(folder)[1]).toHaveLength(3124);
    expect(readCodebook(folder).origin).toEqual({
      featureType: 'hubert',
      layer: 2,
      model: stored.fingerprint,
      normalize: false,
    });
    expect(checkpointsUsedForLabels(expDir)).toEqual([checkpoint]);
  });

  test('they are kept when the checkpoint is gone, or has moved', async () => {
    const copy = copyOf(expDir);
    fs.rmSync(join(copy, 'iteration-1'), { recursive: true });
    for (const checkpoint of [copy, checkpointAt(scratch(), 1)]) {
      expect((await prepareLabels({ ...options, expDir: copy, checkpoint }, fresh())).reused).toBe(true);
    }
  });

  test.each([
    [{ checkpoint: checkpointAt(scratch(), 2) }, /--checkpoint .* other weights/],
    [{ layerIndex: 3 }, /--layer-index 2/],
    [{ normalize: true }, /--normalize off/],
    [{ iteration: 3, layerIndex: 6 }, /--layer-index 6 is not a layer.*1 to 3/],
  ])('other settings are refused by name: %#', async (change, message) => {
    await expect(prepareLabels({ ...options, ...change }, fresh())).rejects.toThrow(message);
  });
});

describe('labels that come with the corpus', () => {
  const files = { 'train.km': '\uFEFF3 1  4 \r\n\r\n01 5\r\n', 'valid.km': '2 '.repeat(49) };
  const imported = async (more = {}, numClasses = undefined) => {
    const made = await experiment([1040, 720], { ...files, ...more });
    return { ...made, summary: await importLabels({ expDir: made.expDir, iteration: 1, numClasses }, recorder()) };
  };

  test('they are copied in plain form, and the classes come from the flag, the dictionary or the labels', async () => {
    const dictionary = { 'dict.km.txt': '0 1\n6 1\n' };
    const summaries = [await imported(), await imported(dictionary), await imported(dictionary, 9)].map(
      (made) => made.summary,
    );
    expect(summaries.map(({ classes, rate }) => [classes, rate])).toEqual([
      [6, 50],
      [7, 50],
      [9, 50],
    ]);
    expect(contents(summaries[0].folder)['train.km']).toBe('3 1 4\n1 5\n');
    await expect(imported({}, 5)).rejects.toThrow(/train\.km, line 3: class 5 is too large: --num-classes 5/);
  });

  test('their fingerprint is that of their content', async () => {
    const [first, same, other] = [
      await imported(),
      await imported({ 'train.km': '3 1 4\n1 5' }),
      await imported({ 'train.km': '3 1 4\n5 1' }),
    ];
    expect(same.summary.codebook).toBe(first.summary.codebook);
    expect(other.summary.codebook).not.toBe(first.summary.codebook);
  });

  test('the originals may be deleted but not changed, and are not replaced by ours', async () => {
    const { expDir, rootPath } = await imported();
    const again = (numClasses) => importLabels({ expDir, iteration: 1, numClasses }, recorder());
    await expect(again(7)).rejects.toThrow(/--num-classes 6/);
    await expect(prepareLabels({ ...MFCC, expDir }, fresh())).rejects.toThrow(/came with the corpus/);
    fs.writeFileSync(join(rootPath, 'valid.km'), '3 '.repeat(49));
    await expect(again()).rejects.toThrow(/valid\.km has changed/);
    fs.rmSync(join(rootPath, 'valid.km'));
    expect((await again()).reused).toBe(true);
  });
});

describe('real speech', () => {
  test('spoken digits at 8 kHz are labelled and batched, once the length filter allows', async (context) => {
    const expDir = scratch();
    await prepareManifests({ dataset: 'folder', rootPath: realSpeech(context, 'digits'), expDir }, recorder());
    const { folder, usedClasses } = await prepareLabels({ ...MFCC, expDir, numClasses: 100 }, fresh());
    const manifest = readManifest(expDir, 'train');
    const stream = (minSamples) =>
      new TrainingStream(manifest.lengths, {
        seed: 0,
        windowSamples: 64_000,
        minSamples,
        batchSamples: 256_000,
        pad: false,
      });
    expect(() => stream(32_000)).toThrow(/--min-seconds 2 leaves none/);
    const labels = openLabels(folder, 'train', manifest);
    const batches = loadBatches(stream(3200).from({ epoch: 0, index: 0 }), { manifest, labels }, recorder());
    const { value: batch } = await batches.next();
    await batches.return();
    labels.close();
    const frames = batch.labels.length / batch.lengths.length;
    const [{ index, offset }] = batch.plan.crops;
    const halved = linesOf(folder)[index].filter((_, t) => t % 2 === 0);
    expect([...batch.labels.subarray(0, frames)]).toEqual(halved.slice(offset / 320, offset / 320 + frames));
    expect([usedClasses, frames > 5]).toEqual([100, true]);
  });
});
