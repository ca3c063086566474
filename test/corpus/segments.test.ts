import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readSpan } from '../../src/audio/read.js';
import { readManifest } from '../../src/data/manifest.js';
import { readRows } from '../../src/data/sources/rows.js';
import { PretrainError } from '../../src/support/errors.js';
import { put, sound } from '../audio/support.js';
import { scratch } from '../support/helpers.js';
import { corpusOf, entries } from './support.js';

const file = join(scratch(), 'segments.csv');
const parse = (text) =>
  Array.from(readRows(put(file, text), 'segment'), ({ path, segment }) => [path, segment.start, segment.end]);

test.for([
  'my talk.wav\t0.5\t61.25',
  'my talk.wav 0.5  61.25',
  '\uFEFF\r\npath,start,end\r\n\r\n  my talk.wav , 0.5 , 61.25 \r\n,,\r\n',
  'sep=;\n"my talk.wav";"0,5";"61,25";',
  '# from a detector\n,End (s),speaker,File,Start (s)\n0,61.25,A,my talk.wav,.5',
  'path,start,duration\nmy talk.wav,0.5,60.75',
  'path start end\nmy talk.wav 00:00:00.500 1:01.25',
])('%j is one segment', (text) => {
  expect(parse(text)).toEqual([['my talk.wav', 8000, 980_000]]);
});

test.for([
  ['a.wav,1,2\na.wav,3', /line 2: this has no end/],
  ['a.wav,1,2\n\na.wav,4,3', /line 3: the end, 3, is before the start, 4/],
  ['a.wav,-1,2', /line 1: "-1" is not a time/],
  ['a.wav,1,5,2,5', /line 1/],
  ['path,start\na.wav,1', /line 1/],
  ['path,start,end\n', /lists no segments/],
])('%j is refused', ([text, message]) => {
  expect(() => parse(text)).toThrow(message);
});

test('any quoted path reads back, and any text gives segments or a message', () => {
  const paths = fc.string({ minLength: 1 });
  fc.assert(
    fc.property(paths, fc.constantFrom(',', ';', '\t'), fc.nat(1e8), (path, delimiter, start) => {
      const rows = [
        ['path', 'start', 'end'],
        [`"${path.replaceAll('"', '""')}"`, start / 16000, (start + 7) / 16000],
      ];
      expect(parse(rows.map((row) => row.join(delimiter)).join('\n'))).toEqual([[path, start, start + 7]]);
    }),
  );
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'a1.,;:" \t\n'), size: 'medium' }), (text) => {
      try {
        for (const [, start, end] of parse(text)) expect(start >= 0 && end >= start).toBe(true);
      } catch (error) {
        expect(error).toBeInstanceOf(PretrainError);
      }
    }),
  );
});

test('--segments cuts recordings, and holds out whole ones', async () => {
  const { base, root, exp, prepare } = corpusOf({ 'x/a.wav': 64000, 'b.wav': 32000, 'unnamed.wav': 900 });
  const table = `x/a.wav,2,4.1\n${root}/b.wav,0,0.25\nx\\a.wav,0.5,1.5\nb.wav,1,1.25\nx/a.wav,2,4.1\nb.wav,1.5,1.51`;
  const segments = put(join(base, 'vad.csv'), table);
  const { leftOut, notes } = await prepare({ segments });
  expect(entries(exp, 'train')).toEqual([
    ['x/a.wav', 8000, 16000],
    ['x/a.wav', 32000, 32000],
  ]);
  expect(entries(exp, 'valid')).toEqual([
    ['b.wav', 0, 4000],
    ['b.wav', 16000, 4000],
  ]);
  expect(leftOut).toEqual([{ name: 'b.wav', reason: expect.stringMatching(/segment at 1\.5 s/) }]);
  expect(notes).toMatch(/no segment: 1 file.*2 segments of 1 file/s);
  expect(await readSpan(readManifest(exp, 'train').span(1))).toEqual(sound(64000).subarray(32000));
  expect(fs.readFileSync(join(exp, 'manifests/valid.tsv'), 'utf8')).toBe(
    `${root}\nb.wav\t4000\t0\nb.wav\t4000\t16000\n`,
  );

  await prepare({ segments });
  await expect(prepare({ segments: put(segments, 'b.wav,0,1') })).rejects.toThrow(/with other --segments/);
});

test('a segment of no file, or past its end, names its line', async () => {
  const { prepare } = corpusOf({ 'a.wav': 16000 });
  await expect(prepare({ segments: put(file, 'a.wav,0,1\nb.wav,0,1') })).rejects.toThrow(
    /line 2: b\.wav is not a file/,
  );
  await expect(prepare({ segments: put(file, 'a.wav,0,16000') })).rejects.toThrow(/line 1: .*Times are in seconds/);
});

test('Libri-Light chapters are cut by their voice activity, where they have it', async () => {
  const activity = (pairs) => `{"snr": NaN, "voice_activity": ${JSON.stringify(pairs)}}`;
  const { exp, add, prepare } = corpusOf(
    {
      'small/1/book/a.flac': 160_000,
      'small/1/book/a.json': '{"voice_activity": [[1, ',
      'small/1/book/b.flac': 900,
      'small/1/book/c.flac': 900,
      'small/1/book/c.json': activity([]),
      'duplicate/1/book/a.flac': 900,
      'LibriSpeech/dev-clean/a.flac': 800,
    },
    { dataset: 'librilight' },
  );
  await expect(prepare()).rejects.toThrow(/a\.json is not JSON/);
  add(
    'small/1/book/a.json',
    activity([
      [0.5, 2],
      [2.5, 4],
      [7, 10.04],
    ]),
  );
  expect((await prepare()).leftOut).toEqual([
    { name: 'small/1/book/c.flac', reason: expect.stringMatching(/^no speech/) },
  ]);
  expect(entries(exp, 'train')).toEqual([
    ['small/1/book/a.flac', 8000, 56000],
    ['small/1/book/a.flac', 112_000, 48000],
    ['small/1/book/b.flac', 0, 900],
  ]);
  expect(entries(exp, 'valid')).toEqual([['LibriSpeech/dev-clean/a.flac', 0, 800]]);
});
