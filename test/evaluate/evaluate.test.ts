import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { loadEncoder } from '../../src/checkpoints/load.js';
import { openOwnModel } from '../../src/checkpoints/own.js';
import { readManifest } from '../../src/data/manifest.js';
import { readAlignments } from '../../src/evaluate/alignments.js';
import { diagnose, featureSpread } from '../../src/evaluate/diagnostics.js';
import { readEvaluation } from '../../src/evaluate/evaluation.js';
import { labelAudioFit } from '../../src/evaluate/label-fit.js';
import { type Labels, openLabels } from '../../src/labels/label-files.js';
import { bestLayer, checkScoring, evaluateExperiment, measureExperiment } from '../../src/pipeline/evaluate.js';
import { prepareLabels } from '../../src/pipeline/label/label.js';
import { prepareManifests } from '../../src/pipeline/manifest/manifest.js';
import { writeReport } from '../../src/pipeline/report.js';
import { layout } from '../../src/support/layout.js';
import { packagePath } from '../../src/support/package.js';
import { Random } from '../../src/support/random.js';
import { sungCorpus } from '../finetune/support.js';
import { testContext } from '../support/engines.js';
import { realSpeech, recorder, scratch } from '../support/helpers.js';
import { CLASSES, prepare, saveCheckpoint, toneCorpus, writeLines } from './experiment.js';

let corpus: Awaited<ReturnType<typeof toneCorpus>>;
beforeAll(async () => {
  corpus = await toneCorpus();
  await prepare(corpus);
});

/** A copy of the labelled experiment. */
function experiment() {
  const expDir = join(scratch(), 'exp');
  fs.cpSync(corpus.expDir, expDir, { recursive: true });
  return { expDir, phones: corpus.phones };
}

const cli = (...args: string[]) =>
  spawnSync(process.execPath, [packagePath('bin/hubert-pretrain.js'), 'evaluate', ...args], { encoding: 'utf8' });

/** Beside so large a bias, float32 has no digits left for the speech. */
const spoilSecondLayer = (name: string, values: Float32Array) =>
  name.endsWith('layers.1.feed_forward.output_dense.bias') ? values.fill(1e9) : values;

describe('evaluate', () => {
  test('scores the labels and every layer, and frees what it used', async () => {
    const [options, context] = [experiment(), await testContext()];
    saveCheckpoint(options.expDir, 5);
    const before = context.engine.memory().tensors;
    const scores = await evaluateExperiment(options, context);
    expect(scores).toMatchObject({ iteration: 1, checkpoint: { step: 5 }, utterances: 20 });
    expect(scores.labels?.pnmi).toBeGreaterThan(0.9);
    expect(scores.layers.map(({ layer, clusters }) => [layer, clusters])).toEqual(
      [0, 1, 2, 3].map((i) => [i, CLASSES]),
    );
    for (const { pnmi } of scores.layers) expect(pnmi).toBeGreaterThan(0.7);
    expect(context.engine.memory().tensors).toBe(before);
  });

  test("scores near 0 against other utterances' phones", async () => {
    const { rows } = corpus;
    const phones = writeLines(rows.map(({ name }, i) => ({ name, phones: rows[(i + 1) % rows.length].phones })));
    expect((await evaluateExperiment({ ...experiment(), phones }, recorder())).labels?.pnmi).toBeLessThan(0.1);
  });

  test('finds the phones of a segment in those of its recording', async () => {
    const segments = join(scratch(), 'segments.csv');
    fs.writeFileSync(segments, corpus.rows.map(({ name }) => `${name}.wav,1.25,3.9\n`).join(''));
    const expDir = join(scratch(), 'exp');
    await prepare({ ...corpus, expDir }, segments);
    const { labels, seconds } = await evaluateExperiment({ expDir, phones: corpus.phones }, recorder());
    expect(seconds).toBeLessThan(70);
    expect(labels?.pnmi).toBeGreaterThan(0.9);
  });

  test('does its work once for each checkpoint, and keeps the fuller scores', async () => {
    const options = experiment();
    const works = async (changes = {}) => {
      const context = await testContext();
      await evaluateExperiment({ ...options, ...changes }, context);
      return context.events.some(({ type }) => type === 'progress');
    };
    saveCheckpoint(options.expDir, 5);
    expect([await works(), await works()]).toEqual([true, false]);
    saveCheckpoint(options.expDir, 6);
    expect([await works(), await works({ phones: undefined }), await works()]).toEqual([true, true, false]);
    expect(readEvaluation(layout.run(options.expDir, 1))?.checkpoint?.step).toBe(6);
  });

  test('picks the layer before the one that spoils the features', async () => {
    const options = experiment();
    const checkpoint = saveCheckpoint(options.expDir, 5, spoilSecondLayer);
    const context = await testContext();
    expect(await bestLayer({ ...options, checkpoint, numClasses: CLASSES, seed: 1 }, context)).toBe(1);
    expect(context.messages()).toEqual([
      expect.stringMatching(/^Layer 1 has the highest PNMI \(1: 0\.[789]/),
      expect.stringMatching(/was pretrained on 10 of the 20/),
    ]);
  });

  test('names alignments that do not fit', async () => {
    const scoreWith = (rows: object[]) => evaluateExperiment({ ...experiment(), phones: writeLines(rows) }, recorder());
    await expect(scoreWith([{ name: 'other', phones: ['A'] }])).rejects.toThrow(/covers none.*"other".*"tone1\d.wav"/);
    const halved = corpus.rows.map(({ name, phones }) => ({ name, phones: phones.filter((_, i) => i % 2) }));
    await expect(scoreWith(halved)).rejects.toThrow(/last 2.00 s, and its recording 4.00 s/);
  });

  test('refuses an alignment that is longer than its audio', async () => {
    const phones = writeLines(corpus.rows.map(({ name, phones }) => ({ name, phones: [...phones, ...phones] })));
    await expect(checkScoring({ ...experiment(), phones, seed: 1 }, recorder())).rejects.toThrow(
      /last 8.00 s, and its recording 4.00 s/,
    );
  });

  test("keeps the run's own figures beside those made with other flags", async () => {
    const [options, context] = [experiment(), await testContext()];
    saveCheckpoint(options.expDir, 5);
    const run = layout.run(options.expDir, 1);
    await evaluateExperiment(options, context);
    const own = readEvaluation(run);
    await evaluateExperiment({ ...options, numClasses: 5, seed: 2 }, context);
    expect(readEvaluation(run)).toEqual(own);
    expect(readEvaluation(run, '--num-classes 5 --seed 2')?.layers[0].clusters).toBe(5);

    await measureExperiment({ ...options, measures: ['abx'] }, context);
    expect(readEvaluation(run)).toMatchObject({
      layers: own?.layers,
      probes: { abxWithin: { layers: { length: 4 } } },
    });
    const page = fs.readFileSync(await writeReport(options.expDir), 'utf8');
    expect(page).toMatch(/PNMI by layer.*ABX within by layer.*Scores with --num-classes 5 --seed 2/s);

    const again = await testContext();
    await measureExperiment({ ...options, measures: ['units', 'abx'] }, again);
    expect(new Set(again.events.flatMap((event) => ('task' in event ? event.task : [])))).toEqual(
      new Set(['Reading the audio']),
    );
  });

  test('picks that layer from transcripts alone, too', async () => {
    const { expDir } = experiment();
    const [checkpoint, context] = [saveCheckpoint(expDir, 5, spoilSecondLayer), await testContext()];
    const options = { expDir, checkpoint, transcripts: sungCorpus(8).train, numClasses: CLASSES, seed: 1 };
    expect(await bestLayer(options, context)).toBe(1);
    expect(context.messages()).toEqual([expect.stringMatching(/^Layer 1 has the .* in the CTC probe/)]);
  });

  test('as a command prints a table or JSON, and one line for a wrong call', () => {
    const { expDir, phones } = experiment();
    expect(cli('--exp-dir', expDir).stdout).toMatch(/Perplexity\nlabels +\d+\/20 +[\d.]+\n$/);
    saveCheckpoint(expDir, 5);
    const { layers, probes } = JSON.parse(cli('--exp-dir', expDir, '--phones', phones, '--json').stdout);
    expect([layers.length, Object.keys(probes)]).toEqual([4, ['phoneAccuracy', 'abxWithin']]);
    expect(probes.phoneAccuracy.layers[1].value).toBeGreaterThan(0.9);
    expect(fs.readFileSync(layout.report(expDir), 'utf8')).toContain('PNMI by layer');
    const wrong = cli('--exp-dir', expDir, '--iteration', '2');
    expect(wrong).toMatchObject({ status: 2, stdout: '', stderr: expect.stringMatching(/^.*no iteration 2.*\n$/) });
  });

  test('MFCC labels of real speech reach PNMI 0.28, and 0.31 when their mean is removed', async (testCase) => {
    const [train, validPath, phones] = [
      'LibriSpeech/train-clean-5',
      'LibriSpeech/dev-clean',
      'phones/dev-clean.phones.jsonl',
    ].map((path) => realSpeech(testCase, path));
    // Ten minutes, of every speaker, are enough to fit 100 centroids.
    const rootPath = scratch();
    const files = fs.readdirSync(train, { recursive: true }).filter((name) => name.endsWith('.flac'));
    for (const [i, name] of files.sort().entries()) if (i % 9 === 0) fs.cpSync(join(train, name), join(rootPath, name));
    const [expDir, context] = [scratch(), await testContext()];
    await prepareManifests({ dataset: 'folder', rootPath, validPath, expDir }, context);
    for (const [iteration, mfccMeanNorm, least] of [
      [1, false, 0.28],
      [2, true, 0.31],
    ]) {
      await prepareLabels(
        { expDir, iteration, featureType: 'mfcc', numClasses: 100, mfccMeanNorm, seed: 1337 },
        context,
      );
      const { labels, utterances } = await evaluateExperiment({ expDir, iteration, phones }, context);
      expect(utterances).toBe(178);
      expect(labels?.pnmi).toBeGreaterThan(least);
    }
  });
});

describe('diagnostics', () => {
  async function probed(change?: Parameters<typeof saveCheckpoint>[2]) {
    const { engine } = await testContext();
    const stored = openOwnModel(saveCheckpoint(scratch(), 1, change));
    const { model, parameters } = loadEncoder(engine, stored);
    const options = { seed: 1, alignments: readAlignments(corpus.phones) };
    const measures = await diagnose(engine, model, readManifest(corpus.expDir, 'valid'), options);
    parameters.dispose();
    stored.close();
    return measures;
  }

  test('tells a model that listens from one that does not', async () => {
    const healthy = await probed();
    expect(healthy.feature_spread).toBeGreaterThan(0.2);
    expect(healthy.pnmi).toBeGreaterThan(0.8);
    const deaf = await probed((name, values) => (name.includes('feature_extractor') ? values.fill(0) : values));
    expect(deaf.feature_spread).toBeLessThan(0.01);
    expect(deaf.pnmi).toBeLessThan(0.1);
  });

  test('survives weights that are not finite', async () => {
    expect(await probed((_, values) => values.fill(Number.NaN))).toEqual({ feature_spread: Number.NaN });
  });

  test('gives a spread of 0 for frames that a layer norm makes alike, and 1 for opposite ones', () => {
    expect(featureSpread(Float32Array.of(1, 2, 3, 12, 14, 16), 3)).toBeCloseTo(0, 6);
    expect(featureSpread(Float32Array.of(1, 2, 3, 3, 2, 1), 3)).toBeCloseTo(1, 6);
  });
});

test('labels fit their own audio, and not when their frames or their lines are shuffled', async () => {
  const manifest = readManifest(corpus.expDir, 'valid');
  const real = openLabels(layout.labels(layout.run(corpus.expDir, 1)), 'valid', manifest);
  const fit = async (read: Labels['read']) =>
    (
      await labelAudioFit(
        [real, { ...real, read }].map((labels) => ({ manifest, labels })),
        1,
      )
    ).label_audio_fit;
  expect(await fit(real.read)).toBeGreaterThan(0.8);
  expect(await fit((i, first, frames) => new Random(i).shuffle(real.read(i, first, frames)))).toBeLessThan(0.05);
  expect(await fit((i, first, frames) => real.read((i + 1) % manifest.size, first, frames))).toBeLessThan(0.1);
  real.close();
});
