import fc from 'fast-check';
import { expect, test } from 'vitest';
import { greedyText } from '../../src/model/greedy.js';
import {
  buildVocabulary,
  framesToSpell,
  LETTER_CASES,
  normalizeText,
  PUNCTUATION_RULES,
  speller,
} from '../../src/model/vocabulary.js';

const LOWER = { letterCase: 'lower', punctuation: 'remove' } as const;

test.each([
  ['“Don’t,” she said—twice…', "don't she said twice"],
  ["'TIS THE BOYS' DOG ' ", "'tis the boys' dog"],
  ['‘Well-known’ (really)', 'well known really'],
  ['O\u0323\u0300ro\u0323\u0300 Yoru\u0300ba\u0301.', '\u1ecd\u0300r\u1ecd\u0300 yor\u00f9b\u00e1'],
  ['Tiếng Việt'.normalize('NFD'), 'tiếng việt'.normalize('NFC')],
  ['Straße\u00a0ΟΔΟΣ İzmir', 'straße οδος izmir'],
  ['你好，世界。 コーヒー、ください', '你好世界 コーヒーください'],
  ['यह हिंदी है। ठीक|', 'यह हिंदी है ठीक'],
  ['น้ำ ไม้', 'น้ำ ไม้'],
  ['\u200fمی\u200cروم؟', 'می\u200cروم'],
  ['Col·legi o‘zbek ma˧˥ soft\u00adly', "col·legi o'zbek ma˧˥ softly"],
  ['?!', ''],
])('normalises %s', (text, expected) => {
  expect(normalizeText(text, LOWER)).toBe(expected);
});

test('case and punctuation can be kept', () => {
  expect(normalizeText(' Oui,\tc’est  ça! ', { letterCase: 'keep', punctuation: 'keep' })).toBe('Oui, c’est ça!');
  expect(normalizeText('ça va', { ...LOWER, letterCase: 'upper' })).toBe('ÇA VA');
});

test('the vocabulary is the blank, the separator, then code points by frequency', () => {
  const vocabulary = buildVocabulary(['baa 𐐷', 'a\u1ecd\u0300b'], LOWER);
  expect(vocabulary).toEqual({
    tokens: ['<pad>', '|', 'a', 'b', '\u0300', '\u1ecd', '𐐷'],
    wordSeparator: '|',
    ...LOWER,
  });
  expect([...speller(vocabulary)('ab z𐐷')]).toEqual([2, 3, 1, 6, 1]);
  expect(framesToSpell('baa 𐐷')).toBe(7);
});

test('any text, spelt in the fewest frames, decodes to itself', () => {
  const rules = fc.record({
    letterCase: fc.constantFrom(...LETTER_CASES),
    punctuation: fc.constantFrom(...PUNCTUATION_RULES),
  });
  const texts = fc.oneof(fc.string({ unit: 'grapheme' }), fc.string({ unit: fc.constantFrom(..."aaA'’ |-.\n\u0301") }));
  fc.assert(
    fc.property(texts, rules, (raw, rule) => {
      const text = normalizeText(raw, rule);
      const vocabulary = buildVocabulary([text], rule);
      const frames = [...speller(vocabulary)(text)].flatMap((id, i, ids) => (id === ids[i - 1] ? [0, id] : [id]));
      expect(frames.length).toBe(framesToSpell(text));
      expect(greedyText(vocabulary, frames)).toBe(text);
      expect(normalizeText(text, rule)).toBe(text);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
