// Later rounds of one experiment: on corrected transcripts, and on a model's own.
import fs from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { findCheckpoint } from '../../src/checkpoints/find.js';
import { withMoreClasses } from '../../src/checkpoints/more-classes.js';
import { openModel } from '../../src/checkpoints/open.js';
import { divide } from '../../src/data/corpus/hold-out.js';
import * as gathering from '../../src/data/transcripts/gather.js';
import { storedEntries, storedSymbols } from '../../src/data/transcripts/record.js';
import { bestClasses } from '../../src/decode/greedy.js';
import { exportModel } from '../../src/pipeline/export.js';
import { openRecogniser } from '../../src/pipeline/inference/recogniser.js';
import { StoppedError } from '../../src/support/errors.js';
import { layout, roundsIn } from '../../src/support/layout.js';
import { put, wavBytes } from '../audio/support.js';
import { testContext } from '../support/engines.js';
import { expectClose, recorder, scratch } from '../support/helpers.js';
import { PRE_NORM_CTC, runOn, sound, writeRandomModel } from '../support/models.js';
import { allWeights } from '../support/runs.js';
import { finetuneHere, phrase, sing } from './support.js';

const context = await testContext();
const root = scratch();
/** The first 20 have no ж. */
const texts = Array.from({ length: 44 }, (_, i) => (i < 20 ? phrase(i).replaceAll('ж', 'a') : phrase(i)));
for (const [i, text] of texts.entries()) {
  put(join(root, 'clips', `${i}.wav`), wavBytes(sing(text).map((x) => x * (1 - i / 1000))));
}
const tableOf = (count: number, name = 'set.tsv') =>
  put(
    join(root, name),
    texts
      .slice(0, count)
      .map((text, i) => `clips/${i}.wav\t${text}\n`)
      .join(''),
  );
const SMALL = { checkpoint: null, modelName: 'tiny', frontEnd: 'mel', width: 32, layers: 1 };
const QUIET = { maskProb: 0, maskChannelProb: 0, encoderLayerDrop: 0, learningRate: 0.01, logInterval: 50 };
const runOf = (expDir: string) => layout.run(expDir, 'finetune');
const namesIn = (run: string, split: string, kind = 'given') => storedEntries(run, split)[kind].map(({ name }) => name);

/** A message that matches stops the run. */
function stoppingAt(pattern: RegExp) {
  const stop = new AbortController();
  const report = (event) => pattern.test(event.message ?? `${event.task} ${event.done}`) && stop.abort();
  return { ...recorder(), signal: stop.signal, report };
}

const expDir = scratch();
const options = { ...SMALL, ...QUIET, expDir, train: tableOf(20), maxUpdates: 100 };
let [first, second] = [];
beforeAll(async () => {
  first = await finetuneHere(context, options);
  tableOf(44);
  await expect(finetuneHere(context, options, stoppingAt(/^Fine-tuning 5$/))).rejects.toThrow(StoppedError);
  expect(findCheckpoint(expDir)).toBe(layout.checkpoint(layout.round(expDir, 1), 100));
  second = await finetuneHere(context, { expDir });
});

function copied() {
  const copy = join(root, `exp-${fs.readdirSync(root).length}`);
  fs.cpSync(expDir, copy, { recursive: true });
  return copy;
}

test('a finished run that is given the same --train gathers its data once, and begins no round', async () => {
  const [copy, gather] = [copied(), vi.spyOn(gathering, 'gatherData')];
  await finetuneHere(context, { expDir: copy, train: options.train });
  expect([gather.mock.calls.length, roundsIn(copy)]).toEqual([1, [1]]);
  gather.mockRestore();
});

describe('a second round', () => {
  test('learns new letters, keeps what was held out and adds to it, and is compared with the first', () => {
    const runs = [layout.round(expDir, 1), runOf(expDir)];
    const [before, after] = runs.map((run) => storedSymbols(run).vocabulary.tokens);
    expect(after).toEqual([...before, 'ж']);
    const [heldBefore, held] = runs.map((run) => namesIn(run, 'valid'));
    expect(held.filter((name) => Number.parseInt(name, 10) < 20)).toEqual(heldBefore);
    expect([first.round, heldBefore.length, held.length]).toEqual([undefined, 1, 3]);
    expect(second.round).toMatchObject({ number: 2, from: 1, isChosen: true, after: second.best.cer });
    expect(second.round.before - second.round.after).toBeGreaterThan(0.05);
    expect(second.round.interval[0]).toBeLessThan(0);
    expect(findCheckpoint(expDir)).toBe(second.best.checkpoint);
    expect(fs.readFileSync(layout.report(expDir), 'utf8')).toMatch(/round-1\/checkpoints.*finetune\/checkpoints/s);
  });

  test('is not made again, nor for another model, nor when it is refused', async () => {
    expect(await finetuneHere(context, options)).toEqual(second);
    const train = tableOf(43, 'fewer.tsv');
    await expect(finetuneHere(context, { expDir, train, width: 64 })).rejects.toThrow(/cannot change: --width/);
    await expect(finetuneHere(context, { expDir, untranscribed: train })).rejects.toThrow(/no speech that lacks a/);
    expect([roundsIn(expDir), findCheckpoint(expDir)]).toEqual([[1], second.best.checkpoint]);
  });

  test('that is worse is not chosen, and the next starts from the one that was', async () => {
    const expDir = copied();
    const worse = await finetuneHere(context, {
      expDir,
      train: tableOf(43, 'fewer.tsv'),
      maxUpdates: 3,
      learningRate: 3,
    });
    expect(worse.round).toMatchObject({ number: 3, from: 2, isChosen: false });
    const checkpoint = layout.checkpoint(layout.round(expDir, 2), 100);
    expect([worse.best, findCheckpoint(expDir)]).toEqual([{ ...second.best, checkpoint }, checkpoint]);
    const next = await finetuneHere(context, { expDir, train: tableOf(42, 'fewer.tsv'), learningRate: 1e-9 });
    expect(next.round).toMatchObject({ number: 4, from: 2, before: next.round.after });
  });
});

describe('self-training', () => {
  const untranscribed = join(root, 'clips');

  test("teaches a new model the teacher's confident text, which is marked, and never validates", async () => {
    const student = {
      ...SMALL,
      ...QUIET,
      train: tableOf(24, 'some.tsv'),
      untranscribed,
      teacher: expDir,
      maxUpdates: 4,
    };
    const [straight, stopped] = [scratch(), scratch()];
    const { checkpoint, round } = await finetuneHere(context, { ...student, expDir: straight });
    const run = runOf(straight);
    const { given, modelLabelled } = storedEntries(run, 'train');
    expect([round, given.length + namesIn(run, 'valid').length, modelLabelled.length]).toEqual([undefined, 24, 14]);
    const numbers = modelLabelled.map(({ name }) => Number.parseInt(name, 10));
    expect(Math.min(...numbers)).toBeGreaterThanOrEqual(24);
    expect(modelLabelled.filter(({ text }, i) => text === texts[numbers[i]]).length).toBeGreaterThan(10);
    const lines = (name: string) =>
      fs
        .readFileSync(join(layout.manifests(run), name), 'utf8')
        .trim()
        .split('\n').length;
    expect([lines('train.txt'), lines('model-labelled.txt')]).toEqual([given.length, 14]);

    for (const place of [/^Transcribing [1-9]/, /^Fine-tuning 2$/]) {
      const stopping = finetuneHere(context, { ...student, expDir: stopped }, stoppingAt(place));
      await expect(stopping).rejects.toThrow(StoppedError);
    }
    const resumed = await finetuneHere(context, { ...student, expDir: stopped });
    expect(allWeights(resumed.checkpoint)).toEqual(allWeights(checkpoint));
  });

  test('with no teacher follows a round on the transcripts alone, once, and the card counts it', async () => {
    const own = {
      ...options,
      block: 'wav2vec2-bert',
      expDir: scratch(),
      train: tableOf(24, 'some.tsv'),
      untranscribed,
    };
    const result = await finetuneHere(context, own);
    expect(result.round).toMatchObject({ number: 2, from: 1 });
    expect(await finetuneHere(context, own)).toEqual(result);
    // On so little validation audio, which round is chosen is chance. So the second is named.
    const checkpoint = runOf(own.expDir);
    const { path } = await exportModel({ checkpoint, format: 'huggingface', output: scratch() }, context);
    expect(fs.readFileSync(join(path, 'README.md'), 'utf8')).toMatch(
      /\| Fine-tuning .*\n.*, \d+ of them model-labelled/,
    );
  });

  test('hears in a padded batch what it would alone', async () => {
    const model = await openRecogniser({ checkpoint: expDir }, context);
    const waveforms = [sound(9000), sound(4000, 2)];
    for (const [i, logits] of (await model.computeAll(waveforms)).entries()) {
      expectClose(logits, await model.compute(waveforms[i]));
    }
    await model.close();
  });
});

test('a head with new letters at first writes what it wrote', async () => {
  const model = await openModel(writeRandomModel(scratch(), PRE_NORM_CTC), {}, context);
  const { vocabulary } = PRE_NORM_CTC.head;
  const head = { kind: 'ctc', vocabulary: { ...vocabulary, tokens: [...vocabulary.tokens, 'x', 'y'] } };
  const best = (stored) =>
    bestClasses(runOn(context.engine, stored, sound(16_000)).logits, stored.head.vocabulary.tokens.length);
  expect(best(withMoreClasses(model, { ...PRE_NORM_CTC, head }))).toEqual(best(model));
});

test('fine-tuning holds out a twentieth of its recordings, up to 200, and pretraining ten', () => {
  const heldOf = (count: number, mayCut: boolean) => {
    const entries = Array.from({ length: count }, (_, i) => ({
      name: `${i}.wav`,
      samples: 48_000,
      whole: 48_000,
      checksum: i,
    }));
    return divide(entries, { trained: [], mayCut }).valid.length;
  };
  expect([heldOf(569, false), heldOf(8000, false), heldOf(569, true)]).toEqual([29, 200, 10]);
});
