import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { vocabularyOf } from '../../src/checkpoints/foreign.js';
import { openModel } from '../../src/checkpoints/open.js';
import { openOwnModel } from '../../src/checkpoints/own.js';
import { readTokenizer } from '../../src/checkpoints/tokenizer.js';
import { writeHuggingFace } from '../../src/export/huggingface.js';
import { speller, tokenTexts } from '../../src/model/vocabulary.js';
import { recorder, referencePython, scratch } from '../support/helpers.js';
import { PRE_NORM_CTC, writeRandomModel } from '../support/models.js';
import { askPython } from '../support/python.js';

const LETTERS = {
  tokens: ['<pad>', '|', 't', 'h', 'th', 'a', '%'],
  wordSeparator: '|',
  letterCase: 'keep',
  punctuation: 'remove',
  edition: 2,
};
const PHONEMES = { ...LETTERS, tokens: ['<pad>', 't', 'ʃ', 'tʃ', 'a'], phonemes: true, punctuation: 'keep' };

/** An export, with some of its files then replaced. */
function exported(vocabulary, files = {}) {
  const model = openOwnModel(writeRandomModel(scratch(), { ...PRE_NORM_CTC, head: { kind: 'ctc', vocabulary } }));
  const folder = scratch();
  writeHuggingFace(folder, model, false);
  model.close();
  for (const [name, content] of Object.entries(files)) fs.writeFileSync(join(folder, name), JSON.stringify(content));
  return folder;
}

async function imported(folder, options = {}) {
  const monitor = recorder();
  const model = await openModel(folder, options, monitor);
  model.close();
  return { vocabulary: model.head?.vocabulary, warnings: monitor.messages('warning') };
}

test('an export comes back with its tokens and its rules', async () => {
  for (const vocabulary of [
    LETTERS,
    { ...LETTERS, edition: undefined },
    { ...LETTERS, edition: 3, turkic: true, innerMarks: '-', edgeApostrophes: 'letters' },
    { ...PHONEMES, wordSeparator: ' ' },
  ]) {
    expect(await imported(exported(vocabulary))).toEqual({ vocabulary, warnings: [] });
  }
});

test('an export of release 0.1 keeps the first edition of the rules', async () => {
  const folder = exported(LETTERS, { 'tokenizer_config.json': { pad_token: '<pad>', unk_token: '<pad>' } });
  expect((await imported(folder)).vocabulary).toEqual({ ...LETTERS, letterCase: 'lower', edition: undefined });
});

test("transformers spells as we do with an export's tokenizer, and an unknown letter is no class", async (context) => {
  const script = `
import json, sys, transformers
letters, phonemes = map(transformers.AutoTokenizer.from_pretrained, sys.argv[1:])
print(json.dumps([letters("that hat ").input_ids, letters("z").input_ids, phonemes("t ʃ tʃ").input_ids, phonemes.decode([1, 2, 0, 3])]))`;
  expect(await askPython(referencePython(context), script, exported(LETTERS), exported(PHONEMES))).toEqual([
    [...speller(LETTERS)('that hat')],
    [LETTERS.tokens.length],
    [...speller(PHONEMES)('t ʃ tʃ')],
    't ʃ tʃ',
  ]);
});

test('of a vocabulary for each language, target_lang chooses one, and without it the encoder still serves', async () => {
  const table = (letters) => Object.fromEntries(['<pad>', '|', ...letters].map((token, id) => [token, id]));
  const files = { 'vocab.json': { eng: table('abcde'), yor: table('aẹọṣb') } };
  const chosen = await imported(exported(LETTERS, { ...files, 'tokenizer_config.json': { target_lang: 'yor' } }));
  expect(chosen.vocabulary.tokens.join('')).toBe('<pad>|aẹọṣb');

  const folder = exported(LETTERS, files);
  expect(await imported(folder)).toEqual({
    warnings: [expect.stringMatching(/each language \(eng, yor\).*target_lang/)],
  });
  fs.writeFileSync(join(folder, 'vocab.json'), 'not JSON');
  expect(await imported(folder, { withoutCtcHead: true })).toEqual({ warnings: [] });
});

test('a tokenizer of another kind is named, and not taken for one of letters', async () => {
  const folder = exported(LETTERS, { 'tokenizer_config.json': { tokenizer_class: 'GPT2Tokenizer' } });
  expect(await imported(folder)).toEqual({ warnings: [expect.stringContaining('not implemented, "GPT2Tokenizer"')] });
});

test("tags and spoken signs among another's tokens do not decide its rules", () => {
  const rulesOf = (...tokens) => vocabularyOf(['<pad>', '|', ...tokens], '|', []);
  expect(rulesOf('a', '%', '་', '[NOISE]')).toMatchObject({ letterCase: 'lower', punctuation: 'remove' });
  expect(rulesOf('a', 'A', '?')).toMatchObject({ letterCase: 'keep', punctuation: 'keep' });
});

test.each([
  ['<s>', '<s> <pad> </s> <unk> | a', 0, 1],
  ['<pad>', '<s> <pad> </s> <unk> | a', 1, 1],
  ['<blank>', '<blank> <pad> </s> <unk> | a', 0, 1],
  ['_', 'a | <pad> </s> <unk> _', 5, 5],
])('the blank is %s in "%s", if that is what the head was trained with', (name, tokens, blank, configured) => {
  const table = Object.fromEntries(tokens.split(' ').map((token, id) => [token, id]));
  // The classes that are never a target have learnt the same row.
  const weight = tokens
    .split(' ')
    .flatMap((token, id) => (id === blank ? [1, 0.2] : /^</.test(token) ? [-2, 1 + id / 10] : [0, -1]));
  const read = (file) => (file === 'vocab.json' ? table : undefined);
  const { vocabulary, rows } = readTokenizer(read, { pad_token_id: configured }, 6, false, () =>
    Float32Array.from(weight),
  );
  expect([rows[0], vocabulary.tokens[0]]).toEqual([blank, name]);
  expect(tokenTexts(vocabulary).join('').trim()).toBe('a');
});
