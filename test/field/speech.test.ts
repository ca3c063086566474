import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { speechSpans } from '../../src/audio/speech.js';
import { extractFeatures } from '../../src/pipeline/extract/extract.js';
import { without } from '../../src/pipeline/inference/stretches.js';
import { put, wavBytes } from '../audio/support.js';
import { corpusOf, entries } from '../corpus/support.js';
import { testContext } from '../support/engines.js';
import { scratch } from '../support/helpers.js';
import { POST_NORM, writeRandomModel } from '../support/models.js';
import { talk } from './support.js';

const STARTS = [3, 20, 41, 58];
const LONG = wavBytes(talk(62, STARTS));
const OPTIONS = { seed: 1, numRuns: 60 };

test('spans are in order, at most 20 s long, on the frame grid, and hold all sure speech', () => {
  const runs = fc.array(fc.tuple(fc.constantFrom(0, 0.2, 0.6, 1), fc.integer({ min: 1, max: 900 })), { maxLength: 12 });
  const property = fc.property(runs, (all) => {
    const probabilities = Float32Array.from(all.flatMap(([value, length]) => Array(length).fill(value)));
    const spans = speechSpans(probabilities, 512 * probabilities.length);
    const kept = new Uint8Array(probabilities.length);
    for (const [i, { start, end }] of spans.entries()) {
      expect([start % 320, start >= (spans[i - 1]?.end ?? 0), end > start, end - start <= 320_000]).toEqual([
        0,
        true,
        true,
        true,
      ]);
      kept.fill(1, Math.ceil(start / 512), Math.ceil(end / 512));
    }
    expect(probabilities.every((value, i) => value < 0.5 || kept[i])).toBe(true);
  });
  fc.assert(property, OPTIONS);
});

test('speech that goes on is cut where it is least likely', () => {
  const probabilities = new Float32Array(1000).fill(1).fill(0.4, 300, 307);
  expect(Math.floor(speechSpans(probabilities, 512_000)[0].end / 512)).toBe(303);
});

test('what is left of a span touches no annotation, and lacks only scraps', () => {
  const covered = fc.array(fc.tuple(fc.nat(100), fc.integer({ min: 1, max: 30 })), { maxLength: 6 });
  const property = fc.property(covered, (pairs) => {
    const spans = pairs
      .map(([at, length]) => ({ start: 16000 * at, end: 16000 * (at + length) }))
      .sort((a, b) => a.start - b.start);
    const speech = [
      { start: 160_000, end: 480_000 },
      { start: 800_000, end: 960_000 },
    ];
    const rest = without(speech, spans);
    for (let at = 8000; at < 1_000_000; at += 16000) {
      const has = (all) => all.some(({ start, end }) => start <= at && at < end);
      expect(has(rest)).toBe(has(speech) && !has(spans));
    }
  });
  fc.assert(property, OPTIONS);
});

test('pretraining cuts long recordings at pauses, and a stored run keeps its entries', async () => {
  const files = { 'long.wav': LONG, 'silent.wav': wavBytes(new Float32Array(61 * 16000)), 'short.wav': 48_000 };
  const all = (exp) => ['train', 'valid'].flatMap((split) => entries(exp, split)).sort((a, b) => a[1] - b[1]);
  const [cut, whole] = [corpusOf(files), corpusOf(files)];
  const { notes, warnings } = await cut.prepare();
  expect(notes).toMatch(/Cut 1 long recording at pauses, which leaves [\d.]+ s of 62 s/);
  expect(warnings).toMatch(/No speech was detected in .*silent.wav, so it is used whole/);
  const spans = all(cut.exp).filter(([name]) => name === 'long.wav');
  expect(spans).toHaveLength(4);
  for (const [i, [, offset, samples]] of spans.entries()) {
    expect(offset / 16000 - STARTS[i]).toSatisfy((early) => early <= 0 && early > -0.5);
    expect((offset + samples) / 16000 - STARTS[i]).toSatisfy((end) => end >= 1.8 && end < 2.6);
  }
  await expect(cut.prepare({ segments: null })).rejects.toThrow('were made without --segments none');

  await whole.prepare({ segments: null });
  expect(all(whole.exp).filter(([name]) => name === 'long.wav')).toEqual([['long.wav', 0, 62 * 16000]]);
  for (const { exp, prepare } of [cut, whole]) {
    const before = all(exp);
    fs.rmSync(join(exp, 'manifests/train.entries'));
    await prepare();
    expect(all(exp)).toEqual(before);
  }
});

test('shards of units have a row for each stretch, unless they have the recording whole', async () => {
  const [folder, context] = [scratch(), await testContext()];
  const checkpoint = join(folder, 'model');
  writeRandomModel(checkpoint, POST_NORM);
  const audio = [put(join(folder, 'long.wav'), LONG)];
  const rows = async (output, more = {}) => {
    const options = { checkpoint, audio, output: join(folder, output), format: 'jsonl', workers: 0, ...more };
    const { shards } = await extractFeatures(options, context);
    return shards
      .flatMap((path) => fs.readFileSync(path, 'utf8').trim().split('\n'))
      .map((row) => JSON.parse(row).name);
  };
  const names = await rows('cut');
  expect(names.map((name) => Math.ceil(Number(/^long_(\d+)_\d+$/.exec(name)[1]) / 1000))).toEqual(STARTS);
  expect(await rows('cut')).toEqual(names);
  expect([await rows('whole', { segments: null }), await rows('whole')]).toEqual([['long'], ['long']]);
});
