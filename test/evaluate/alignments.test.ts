import fs from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readAlignments } from '../../src/evaluate/alignments.js';
import { readTextGrid } from '../../src/evaluate/textgrid.js';
import { PretrainError } from '../../src/support/errors.js';
import { scratch } from '../support/helpers.js';

type Tiers = Record<string, [number, number, string][]>;

/** As Praat writes it, with a point tier first. */
function longGrid(tiers: Tiers) {
  const quoted = (text: string) => `"${text.replaceAll('"', '""')}"`;
  const items = Object.entries(tiers).map(([name, intervals], i) =>
    [
      `item [${i + 2}]:\nclass = "IntervalTier"\nname = ${quoted(name)}\nxmin = 0\nxmax = 9`,
      `intervals: size = ${intervals.length}`,
      ...intervals.map(
        ([a, b, text], j) => `intervals [${j + 1}]:\nxmin = ${a} \nxmax = ${b} \ntext = ${quoted(text)} `,
      ),
    ].join('\n'),
  );
  return [
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0\nxmax = 9\ntiers? <exists>',
    `size = ${items.length + 1}\nitem []:\nitem [1]:\nclass = "TextTier"\nname = "bell"\nxmin = 0\nxmax = 9`,
    'points: size = 1\npoints [1]:\nnumber = 0.9\nmark = "ding"',
    ...items,
  ].join('\n');
}

const shortGrid = (tiers: Tiers) =>
  longGrid(tiers).replace(/^(?!File|Object)([a-z: ]+ = |(item|points|intervals) \[\d*\]:\n|tiers\? )/gm, '');

function saved(name: string, content: string | Buffer, folder = scratch()) {
  fs.mkdirSync(dirname(join(folder, name)), { recursive: true });
  fs.writeFileSync(join(folder, name), content);
  return join(folder, name);
}

const spelled = (path: string, name = 'a') =>
  readAlignments(path)
    .track(name)
    .map(({ phone, start, end }) => `${phone} ${start}-${end}`);

describe('TextGrids', () => {
  const tiers: Tiers = {
    words: [[0, 0.5, 'the']],
    phones: [
      [0, 0.1, ''],
      [0.1, 0.204, 'ð'],
      [0.204, 0.29, 'AH0'],
      [0.29, 0.4, 'sp'],
      [0.4, 0.5, 'sil'],
    ],
  };
  const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16();

  test.each([
    ['long', longGrid(tiers)],
    ['short', shortGrid(tiers)],
    ['UTF-16, as Praat saves IPA', utf16(longGrid(tiers))],
    ['CRLF', longGrid(tiers).replaceAll('\n', '\r\n')],
    ['commented', shortGrid(tiers).replace('<exists>', '<exists> ! 2 "tiers"')],
  ])('are read in the form: %s', (_, content) => {
    expect(spelled(saved('a.TextGrid', content))).toEqual(['SIL 0-10', 'ð 10-20', 'AH 20-29', 'SIL 29-50']);
  });

  test('give back any intervals that were written', () => {
    const folder = scratch();
    const time = fc.double({ min: 0, max: 1e4, noNaN: true });
    const interval = fc.tuple(time, time, fc.string()).map(([a, b, text]) => [a, a + b, text] as Tiers[string][0]);
    fc.assert(
      fc.property(fc.array(interval), fc.constantFrom(longGrid, shortGrid), (phones, write) => {
        const [tier] = readTextGrid(saved('a.TextGrid', write({ phones }), folder));
        expect(tier.intervals.map(({ start, end, text }) => [start, end, text])).toEqual(phones);
      }),
    );
  });

  test('cut anywhere are refused with a message', () => {
    const [folder, whole] = [scratch(), longGrid(tiers).trimEnd()];
    fc.assert(
      fc.property(fc.nat(whole.length - 1), (length) => {
        expect(() => readTextGrid(saved('a.TextGrid', whole.slice(0, length), folder))).toThrow(PretrainError);
      }),
    );
  });

  test("merge the speakers' tiers", () => {
    const grid = longGrid({
      'ann - phones': [
        [0, 0.1, 'M_B'],
        [0.1, 0.4, ''],
      ],
      'bo - phones': [
        [0, 0.2, ''],
        [0.2, 0.3, 'N'],
      ],
    });
    expect(spelled(saved('a.TextGrid', grid))).toEqual(['M 0-10', 'SIL 10-20', 'N 20-30', 'SIL 30-40']);
  });

  test.each([
    [longGrid({ words: tiers.words }), /no tier of phones.*"words"/],
    [longGrid(tiers).replace('0.204', '0,204'), /line 40: a number belongs here, and 0,204 is none/],
    [longGrid({ phones: [[2, 1, 'A']] }), /ends at 1 s, before its start at 2 s/],
    ['name,phone', /is not a TextGrid/],
  ])('name their fault (%#)', (content, message) => {
    expect(() => spelled(saved('a.TextGrid', content))).toThrow(message);
  });

  test('are matched to recordings by the longest ending of the path', () => {
    const folder = scratch();
    for (const name of ['ann/1', 'bo/1', 'v1.2', 'é']) saved(`${name}.TextGrid`, longGrid(tiers), folder);
    const alignments = readAlignments(folder);
    const paths = ['x/ann/1.wav', 'bo/1.flac', 'cy/1.wav', 'x/v1.2.mp3', 'e\u0301.wav', 'other.wav'];
    expect(paths.map(alignments.namesAmong(paths))).toEqual(['ann/1', 'bo/1', undefined, 'v1.2', 'é', undefined]);
  });

  test('are not lent to a namesake that has none', () => {
    const folder = scratch();
    for (const name of ['ann/1', 'ann/2']) saved(`${name}.TextGrid`, longGrid(tiers), folder);
    const paths = ['ann/1.wav', 'bo/1.wav', 'elsewhere/2.wav'];
    expect(paths.map(readAlignments(folder).namesAmong(paths))).toEqual(['ann/1', undefined, 'ann/2']);
  });

  test('pass over a tier of whole utterances beside the phones', () => {
    const grid = longGrid({ phono: [[0, 0.5, 'ð ə']], segments: [[0, 0.5, 'one']], ...tiers });
    expect(spelled(saved('a.TextGrid', grid))).toEqual(['SIL 0-10', 'ð 10-20', 'AH 20-29', 'SIL 29-50']);
  });

  test('must be in the folder', () => {
    expect(() => readAlignments(scratch())).toThrow(/holds no .TextGrid file/);
  });
});

describe('JSON Lines', () => {
  test('give back a phone for each 10 ms', () => {
    const folder = scratch();
    fc.assert(
      fc.property(fc.array(fc.constantFrom('SIL', 'AA', 'ʃ', 'ma1')), (phones) => {
        const track = readAlignments(saved('p.jsonl', JSON.stringify({ name: 'a', phones }), folder)).track('a');
        expect(track.flatMap(({ phone, start, end }) => Array(end - start).fill(phone))).toEqual(phones);
      }),
    );
  });

  test.each([
    ['', /is empty/],
    ['{"name":"a","phones":["A"]}\n{"name":', /line 2: this is not JSON/],
    ['null', /line 1: there is no "name"/],
    ['{"name":"a","phones":"A A"}', /no list of "phones"/],
    ['{"name":"a","phones":[["A",0,1]]}', /phone 1 is not a name/],
    ['{"name":"a","phones":[]}\n\n{"name":"a","phones":[]}', /line 3: "a" is on line 1 too/],
  ])('name their fault (%#)', (content, message) => {
    expect(() => readAlignments(saved('p.jsonl', content))).toThrow(message);
  });
});
