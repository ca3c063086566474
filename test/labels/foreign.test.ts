import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { dictionaryLimit, inferRate, NO_CLASS_LIMIT, readForeignLabels } from '../../src/labels/foreign.js';
import { PretrainError } from '../../src/support/errors.js';
import { realSpeech, scratch } from '../support/helpers.js';

const path = join(scratch(), 'train.km');
const samplesFor = (count, rate = 50) => 400 + ((count - 1) * 16_000) / rate;

function file(content, lengths) {
  writeFileSync(path, content);
  return { path, lengths, name: (i) => `${i}.flac` };
}

const read = (foreign, limit = NO_CLASS_LIMIT) =>
  Array.from(readForeignLabels(foreign, inferRate(foreign), limit), ({ labels }) => [...labels]);

test('labels read the same however the file was saved, at either rate', () => {
  const someLines = fc.array(fc.array(fc.nat(65_534), { minLength: 2, maxLength: 30 }), { minLength: 1, maxLength: 5 });
  const style = fc.record({
    bom: fc.constantFrom('', '\uFEFF'),
    gap: fc.constantFrom(' ', '  ', '\t', '\u00a0'),
    padding: fc.constantFrom('', ' ', '\t'),
    ending: fc.constantFrom('\n', '\r\n', '\r', '\n\n', '\r\n \r\n'),
    last: fc.constantFrom('', '\n', '\n\n'),
    wide: fc.boolean(),
  });
  fc.assert(
    fc.property(
      someLines,
      fc.constantFrom(50, 100),
      style,
      (lines, rate, { bom, gap, padding, ending, last, wide }) => {
        const text = lines.map((line) => padding + line.join(gap) + padding).join(ending) + last;
        const content = wide ? Buffer.from(`\uFEFF${text}`, 'utf16le') : bom + text;
        const foreign = file(
          content,
          lines.map((line) => samplesFor(line.length, rate)),
        );
        expect([inferRate(foreign), read(foreign)]).toEqual([rate, lines]);
      },
    ),
  );
});

test('any text gives labels that fit the audio, or a message that names the file', () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'0123456789  \t\n\r-.,xé\u2003'), maxLength: 20 }), (text) => {
      let lines: number[][];
      try {
        lines = read(file(text, [400]));
      } catch (error) {
        expect(error).toBeInstanceOf(PretrainError);
        return void expect(error.message).toContain(path);
      }
      expect(lines).toEqual([[Number(text.trim().split(/\s/)[0])]]);
    }),
    { numRuns: 500 },
  );
});

test('a line that is up to 0.1 s off is cut, or its last label repeated', () => {
  const line = (count) => Array.from({ length: count }, (_, i) => i);
  const foreign = file(`${line(35).join(' ')}\n${line(25).join(' ')}\n`, [samplesFor(30), samplesFor(30)]);
  expect(read(foreign)).toEqual([line(30), [...line(25), 24, 24, 24, 24, 24]]);
});

test('audio shorter than a frame may have a blank line, or a line of its own', () => {
  for (const text of ['\n1 2\n\n3 4\n', '7\n1 2\n7\n3 4\n']) {
    expect(read(file(text, [399, 720, 10, 720]))).toEqual([[], [1, 2], [], [3, 4]]);
  }
});

test("fairseq's own labels fit their manifest at 50 Hz", (context) => {
  const folder = realSpeech(context, 'formats/fairseq-hubert');
  const samples = Number(readFileSync(join(folder, 'sample.tsv'), 'utf8').trim().split('\t').at(-1));
  const text = readFileSync(join(folder, 'sample.base.L9.km500.km'), 'utf8');
  const foreign = file(text, [samples]);
  expect([inferRate(foreign), read(foreign)]).toEqual([50, [text.trim().split(' ').map(Number)]]);
});

const [twenty, forty] = ['1 '.repeat(20), '1 '.repeat(40)];
test.each([
  [`${twenty}\n`, /has 1 line of labels, and its manifest has 2 utterances/],
  [`${twenty}\n${forty}\n${forty}\n`, /has 3 lines/],
  [`${forty}\n${forty}\n${twenty}`, /has 3 lines.*does not fit its audio is line \d/],
  ['', /has 0 lines/],
  [`${twenty}\n\n${'1 '.repeat(34)}\n`, /line 3: it has 34 labels, and 1\.flac \(0\.81 s\) needs 40 at 50 Hz/],
  [`${twenty}\n1 -1 ${forty}`, /line 2: "-1" is not a class number/],
  [`${twenty}\n1 2.0 ${forty}`, /line 2: "2\.0" is not/],
  [`utt1 ${twenty}\n${forty}`, /line 1: "utt1" is not/],
  [`${twenty}\n1 100 ${forty}`, /line 2: class 100 is too large: why/],
])('a bad file is refused with its line and cause: %#', (content, message) => {
  expect(() => read(file(content, [samplesFor(20), samplesFor(40)]), { classes: 100, reason: 'why' })).toThrow(message);
});

test('a dictionary gives the number of classes, in any order', () => {
  expect(dictionaryLimit(file('\uFEFF2 90\r\n\r\n 0 7 \r\n1\t1\r\n', []).path).classes).toBe(3);
  expect(() => dictionaryLimit(file('0 1\nAH 1\n', []).path)).toThrow(/line 2: a line must start with a class/);
  expect(() => dictionaryLimit(file('\n', []).path)).toThrow(/lists no classes/);
});
