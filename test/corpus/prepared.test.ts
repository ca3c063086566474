import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readSpan } from '../../src/audio/read.js';
import { readManifest } from '../../src/data/manifest.js';
import { preparedLabels } from '../../src/data/manifest-snapshot.js';
import { preparedEntries } from '../../src/data/sources/prepared.js';
import { put, sound, wavBytes } from '../audio/support.js';
import { scratch } from '../support/helpers.js';
import { corpusOf, entries } from './support.js';

const AUDIO = { 'audio/a.wav': 900, 'audio/b c.wav': 800, 'audio/tiny.wav': 10 };
const TRAIN = 'audio\nb c.wav\t800\ntiny.wav\t10\na.wav\t900\nb c.wav\t800\n';
const FAIRSEQ = { ...AUDIO, 'train.tsv': TRAIN, 'valid.tsv': 'audio\na.wav\t900\n', 'train.km': '', 'valid.km': '' };

test("fairseq's manifests are kept line for line, and follow their folder", async () => {
  const { base, root, exp, prepare } = corpusOf({ ...FAIRSEQ, 'dict.km.txt': '' });
  await prepare();
  expect(entries(exp, 'train')).toEqual([
    ['b c.wav', 0, 800],
    ['tiny.wav', 0, 10],
    ['a.wav', 0, 900],
    ['b c.wav', 0, 800],
  ]);
  const rootPath = join(base, 'moved');
  fs.renameSync(root, rootPath);
  await prepare({ rootPath });
  const [train, valid, dictionary] = ['train.km', 'valid.km', 'dict.km.txt'].map((name) => join(rootPath, name));
  expect(preparedLabels(exp)).toEqual({ train, valid, dictionary });
  expect(await readSpan(readManifest(exp, 'valid').span(0))).toEqual(sound(900));

  put(join(rootPath, 'valid.tsv'), 'audio\nb c.wav\t800\n');
  await expect(prepare({ rootPath })).rejects.toThrow(/valid\.tsv lists other audio/);
});

test("torchaudio's root is found from the folder where it was typed", async () => {
  const files = [
    'tsv/librispeech_train.tsv',
    'tsv/librispeech_valid.tsv',
    'label/label_train.pt',
    'label/label_valid.pt',
  ];
  const { root, exp, prepare } = corpusOf({
    ...AUDIO,
    ...Object.fromEntries(files.map((name) => [`exp/data/mfcc/${name}`, TRAIN])),
  });
  const rootPath = join(root, 'exp/data/mfcc');
  await prepare({ dataset: 'librispeech', rootPath });
  expect(readManifest(exp, 'train').span(2).path).toBe(join(root, 'audio/a.wav'));
  expect(preparedLabels(exp)).toEqual({ train: join(rootPath, files[2]), valid: join(rootPath, files[3]) });
});

test('our own manifests read back as a prepared folder, segments included', async () => {
  const { base, exp, prepare } = corpusOf({ 'talk.wav': wavBytes(sound(40000), { rate: 8000 }) });
  await prepare();
  const expDir = join(base, 'second');
  await prepare({ rootPath: join(exp, 'manifests'), expDir });
  expect(readManifest(expDir, 'valid').span(0)).toEqual(readManifest(exp, 'valid').span(0));
  expect(preparedLabels(expDir)).toBeUndefined();
});

test("Common Voice's train.tsv is not a manifest", async () => {
  const { validation } = await corpusOf({ ...AUDIO, 'train.tsv': 'client_id\tpath\nx\ta.wav\n' }).prepare();
  expect(validation).toBe('held-out');
});

test.for([
  [{ 'train.tsv': 'audio\n\na.wav\tmany\n' }, /train\.tsv, line 3: this is not a path and a number/],
  [{ 'train.tsv': 'a.wav\t900\na.wav\t900\n' }, /train\.tsv, line 1: this is not a folder/],
  [{ 'train.tsv': '/no/such/folder\na.wav\t900\n' }, /train\.tsv, line 1: the folder .* does not exist/],
  [{ 'valid.tsv': 'audio\n' }, /valid\.tsv lists no audio/],
  [{ 'train.tsv': 'audio\na.wav\t900\n', 'audio/a.wav': wavBytes(sound(900), { rate: 8000 }) }, /line 2: .*8000 Hz/],
])('a prepared folder with %j is refused', async ([changes, message]) => {
  await expect(corpusOf({ ...FAIRSEQ, ...changes }).prepare()).rejects.toThrow(message);
});

test("a spreadsheet's quotes and numbers are understood, unless they could mean two things", () => {
  const read = (text) => [...preparedEntries(put(join(scratch(), 'train.tsv'), `"/audio"\t""\n${text}`))];
  expect(read('"a,""b"".wav"\t"1.6E+04"')).toEqual([{ name: 'a,"b".wav', samples: 16000 }]);
  expect(() => read('a.wav\t16.000')).toThrow(/line 2/);
});

test('a manifest reads the same however it was saved', () => {
  const path = join(scratch(), 'train.tsv');
  const rows = fc.array(fc.record({ name: fc.stringMatching(/^[\w/]([\w ,./é]*\w)?$/), samples: fc.nat(1e9) }), {
    minLength: 1,
  });
  const oneOf = fc.constantFrom;
  fc.assert(
    fc.property(rows, oneOf('', '\uFEFF'), oneOf('\n', '\r\n', '\n\n', ' \n ', '\t\n'), (expected, mark, ending) => {
      put(path, mark + ['/audio', ...expected.map(({ name, samples }) => `${name}\t${samples}`)].join(ending));
      expect([...preparedEntries(path)]).toEqual(expected);
    }),
  );
});
