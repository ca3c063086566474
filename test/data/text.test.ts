import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readLines } from '../../src/support/text.js';
import { put } from '../audio/support.js';
import { scratch } from '../support/helpers.js';

const folder = scratch();
const read = (name: string, bytes) => [...readLines(put(join(folder, name), bytes))];

test('lines are the same in any encoding, with any ending, gzipped or not, wherever a chunk ends', () => {
  const lines = fc.array(fc.string({ unit: fc.constantFrom(...'aé字😀\uFFFD'), maxLength: 3 }), { maxLength: 5 });
  const oneOf = fc.constantFrom;
  fc.assert(
    fc.property(
      lines,
      oneOf('\n', '\r\n', '\r'),
      oneOf('utf8', 'utf16le'),
      fc.boolean(),
      fc.nat(12),
      (texts, ending, encoding, packed, short) => {
        const first = 'x'.repeat(2 ** (encoding === 'utf8' ? 20 : 19) - short);
        const bytes = Buffer.from(`\uFEFF${[first, ...texts].join(ending)}`, encoding);
        const found = packed ? read('a.gz', gzipSync(bytes, { level: 0 })) : read('a', bytes);
        expect(found.slice(1)).toEqual(texts.map((text, i) => ({ number: i + 2, text })).filter(({ text }) => text));
      },
    ),
    { seed: 1, numRuns: 40 },
  );
});

test('what is not text, or is one huge line, is refused with its line', () => {
  expect(() => read('a', Buffer.from('one\n\ncaf\xe9 noir\n', 'latin1'))).toThrow(/line 3: this is not UTF-8/);
  expect(() => read('a', Buffer.from('\xe9t\xe9\ntwo\n', 'latin1'))).toThrow(/line 1: this is not UTF-8/);
  expect(() => read('a', `one\n${'x'.repeat(65e6)}`)).toThrow(/line 2: this is over 64 MB/);
  expect(() => read('a.gz', gzipSync('one').subarray(0, 15))).toThrow(/not a whole gzip file/);
});
