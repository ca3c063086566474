import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readAlignments } from '../../src/evaluate/alignments.js';
import { UnitTally } from '../../src/evaluate/unit-scores.js';
import { scoreUnitsFile } from '../../src/evaluate/units-file.js';
import { realSpeech, scratch } from '../support/helpers.js';

const TWO_PHONES = [
  { phone: 'A', start: 0, end: 4 },
  { phone: 'B', start: 4, end: 8 },
];

function scores(clusters: number, units: number[], phones = TWO_PHONES) {
  const tally = new UnitTally(clusters);
  tally.add(units, phones);
  return tally.scores();
}

test('clusters that split each phone in two are pure in phones, and half pure in clusters', () => {
  expect(scores(6, [0, 1, 2, 3])).toEqual({
    clusters: 6,
    used: 4,
    perplexity: expect.closeTo(4, 9),
    pnmi: expect.closeTo(1, 9),
    phonePurity: 1,
    clusterPurity: 0.5,
  });
});

test('clusters that ignore the phones score a PNMI of 0', () => {
  expect(scores(2, [0, 1, 0, 1]).pnmi).toBeCloseTo(0, 9);
  expect(scores(2, [1, 1, 1, 1])).toMatchObject({ used: 1, perplexity: 1, pnmi: 0, clusterPurity: 1 });
});

test('without phones there is only cluster use', () => {
  expect(Object.keys(scores(2, [0, 1], []))).toEqual(['clusters', 'used', 'perplexity']);
});

test('the scores are those that the authors of SpidR published', async (context) => {
  const folder = realSpeech(context, 'phones/known-answer');
  const result = await scoreUnitsFile(join(folder, 'units.jsonl.gz'), readAlignments(join(folder, 'phones.jsonl.gz')));
  expect(result).toMatchObject({
    utterances: 5567,
    pnmi: expect.closeTo(0.636159, 5),
    phonePurity: expect.closeTo(0.672862, 5),
    clusterPurity: expect.closeTo(0.144676, 5),
  });
});

test.each([
  ['a unit that is no cluster', { name: 'a', units: [0, -1] }, /units.jsonl, line 1: unit 2 is not a whole number/],
  ['names that do not match', { name: 'b', units: [0] }, /No name in .*"b".*"a"/],
  ['units at 100 Hz', { name: 'a', units: Array(300).fill(0) }, /last 3.00 s, and its recording 6.00 s/],
])('a units file is refused for %s', async (_, row, message) => {
  const folder = scratch();
  fs.writeFileSync(join(folder, 'phones.jsonl'), JSON.stringify({ name: 'a', phones: Array(300).fill('A') }));
  fs.writeFileSync(join(folder, 'units.jsonl'), JSON.stringify(row));
  const alignments = readAlignments(join(folder, 'phones.jsonl'));
  await expect(async () => scoreUnitsFile(join(folder, 'units.jsonl'), alignments)).rejects.toThrow(message);
});
