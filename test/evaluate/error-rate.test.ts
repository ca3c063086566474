import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { countErrors, errorRates } from '../../src/evaluate/error-rate.js';
import { referencePython } from '../support/helpers.js';

const rates = (reference: string, hypothesis: string) => errorRates(countErrors([{ reference, hypothesis }]));

test('substitutions, deletions and insertions each count once', () => {
  expect(rates('kitten', 'sitting')).toEqual({ wer: 1, cer: 3 / 6 });
  expect(rates('a b c d', 'a x c d e').wer).toBe(2 / 4);
  expect(rates('a b', '')).toEqual({ wer: 1, cer: 1 });
  expect(rates(' a  b ', 'a b')).toEqual({ wer: 0, cer: 0 });
});

test('a character beyond 16 bits is one character', () => {
  expect(rates('𠮷野', '吉野').cer).toBe(1 / 2);
});

test('the rates are those of jiwer, for single pairs and for a corpus', (context) => {
  const python = referencePython(context);
  const word = fc.constantFrom('A', 'AN', 'AND', "IT'S", 'its', 'ọ̀rọ̀', '𠮷野', 'речь');
  const text = fc.array(word, { maxLength: 12 }).map((words) => words.join(' '));
  const pairs = fc.sample(fc.record({ reference: text, hypothesis: text }), 200);
  const sets = [...pairs.map((pair) => [pair]), pairs];
  const script = `
import jiwer, json, sys
lists = [([p['reference'] for p in s], [p['hypothesis'] for p in s]) for s in json.load(sys.stdin)]
print(json.dumps([{'wer': jiwer.wer(r, h), 'cer': jiwer.cer(r, h)} for r, h in lists]))`;
  const expected = JSON.parse(execFileSync(python, ['-c', script], { input: JSON.stringify(sets) }).toString());
  expect(sets.map((set) => errorRates(countErrors(set)))).toEqual(expected);
});
