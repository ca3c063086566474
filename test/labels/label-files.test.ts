import { copyFileSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { writeSafetensors } from '../../src/formats/safetensors.js';
import { makeCodebook, readCodebook, writeCodebook } from '../../src/labels/codebook.js';
import { openLabels } from '../../src/labels/label-files.js';
import { LabelWriter } from '../../src/labels/label-writer.js';
import { writeLabelRecord } from '../../src/labels/record.js';
import { Random } from '../../src/support/random.js';
import { scratch } from '../support/helpers.js';

const ORIGIN = { featureType: 'mfcc', meanNorm: false } as const;
const codebookOf = (...values) => ({
  ...makeCodebook(Float32Array.from(values), 1),
  origin: ORIGIN,
  manifest: 'm',
  seed: 1,
});

function written(lines, { classes = 10, rate = 50, folder = scratch() } = {}) {
  const splits = {};
  for (const split of ['train', 'valid']) {
    const writer = new LabelWriter(folder, split, classes);
    for (const line of lines) writer.append(Uint16Array.from(line));
    splits[split] = writer.commit('m');
  }
  const codebook = codebookOf(1, 2);
  writeCodebook(join(folder, 'codebook.safetensors'), codebook);
  writeLabelRecord(folder, { classes, rate, codebook: codebook.fingerprint, origin: ORIGIN, splits });
  const lengths = lines.map((line) => 400 + ((line.length - 1) * 16_000) / rate);
  return { folder, manifest: { lengths, fingerprint: 'm' } };
}

test("any stretch of any line reads back, from files in fairseq's format", () => {
  const folder = scratch();
  const length = fc.oneof(fc.integer({ min: 1, max: 9000 }), fc.constantFrom(0, 1, 4095, 4096, 4097, 8192));
  const shape = [
    fc.array(length, { minLength: 1, maxLength: 3 }),
    fc.constantFrom(2, 500, 65_535),
    fc.constantFrom(50, 100),
  ];
  fc.assert(
    fc.property(...shape, (counts, classes, rate) => {
      const random = new Random(...counts);
      const lines = counts.map((count) => Array.from({ length: count }, () => random.below(classes)));
      const labels = openLabels(folder, 'train', written(lines, { classes, rate, folder }).manifest);
      expect(readFileSync(join(folder, 'train.km'), 'utf8')).toBe(lines.map((line) => `${line.join(' ')}\n`).join(''));
      expect(labels.counts[1]).toBe(lines.flat().filter((label) => label === 1).length);
      lines.forEach((line, i) => {
        const frames = line.filter((_, t) => rate === 50 || t % 2 === 0);
        const first = random.below(frames.length);
        expect(labels.line(i).join()).toBe(line.join());
        expect(labels.read(i, first, frames.length - first).join()).toBe(frames.slice(first).join());
        expect(() => labels.read(i, first, frames.length - first + 1)).toThrow(RangeError);
      });
      labels.close();
    }),
    { numRuns: 25 },
  );
});

test('the dictionary lists every class', () => {
  expect(readFileSync(join(written([[0]], { classes: 3 }).folder, 'dict.km.txt'), 'utf8')).toBe('0 1\n1 1\n2 1\n');
});

describe('stale or mixed labels are refused on opening, with the remedy', () => {
  const takeFromOthers =
    (...names) =>
    (folder) => {
      const other = written([
        [1, 2, 3],
        [5, 4],
      ]).folder;
      for (const name of names) copyFileSync(join(other, name), join(folder, name));
    };
  test.each([
    ['another manifest', (_, manifest) => Object.assign(manifest, { fingerprint: 'other' }), /another train manifest/],
    ['other text of the same size', takeFromOthers('train.km'), /train\.km has been changed/],
    ['other text with its index', takeFromOthers('train.km', 'train.index'), /train\.index has been changed/],
    ['text cut short', (folder) => truncateSync(join(folder, 'train.km'), 6), /train\.km has been changed/],
    ['no text', (folder) => rmSync(join(folder, 'train.km')), /train\.km is missing/],
    [
      'another codebook',
      (folder) => writeCodebook(join(folder, 'codebook.safetensors'), codebookOf(1, 3)),
      /not the codebook/,
    ],
    [
      'an empty record',
      (folder) => writeFileSync(join(folder, 'labels.json'), '{"format":"hubert-pretrain/labels","version":1}'),
      /damaged/,
    ],
  ])('%s', (_, spoil, message) => {
    const { folder, manifest } = written([
      [1, 2, 3],
      [4, 5],
    ]);
    spoil(folder, manifest);
    expect(() => openLabels(folder, 'train', manifest)).toThrow(message);
    expect(() => openLabels(folder, 'train', manifest)).toThrow(`Remove ${folder}`);
  });
});

test('text that changes after opening is refused when it is read', () => {
  const { folder, manifest } = written([[1, 2, 3]]);
  const labels = openLabels(folder, 'train', manifest);
  writeFileSync(join(folder, 'train.km'), '1 2 4\n');
  expect(() => labels.line(0)).toThrow(/has been changed/);
  labels.close();
});

test('unfinished labels are not opened', () => {
  expect(() => openLabels(scratch(), 'train', { lengths: [], fingerprint: '' })).toThrow(/no finished labels/);
});

test('a codebook reads back from its file or its folder, and other files are refused', () => {
  const { folder } = written([[0]]);
  const path = join(folder, 'codebook.safetensors');
  expect([readCodebook(path), readCodebook(folder)]).toEqual([codebookOf(1, 2), codebookOf(1, 2)]);
  expect(() => readCodebook(scratch())).toThrow(/has no codebook/);
  writeSafetensors(path, []);
  expect(() => readCodebook(path)).toThrow(/is not a codebook/);
  writeSafetensors(path, [], { 'hubert-pretrain/codebook': '{"version":2}' });
  expect(() => readCodebook(path)).toThrow(/Upgrade/);
});
