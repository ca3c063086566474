import { rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { listUtterances } from '../../src/data/sources/list.js';
import { readRows } from '../../src/data/sources/rows.js';
import { gatherData } from '../../src/data/transcripts/gather.js';
import { readTranscribed } from '../../src/data/transcripts/source.js';
import { put, sound, wavBytes } from '../audio/support.js';
import { recorder, scratch } from '../support/helpers.js';

describe('tables', () => {
  const root = scratch();
  for (const name of ['a.wav', 'b c.wav']) put(join(root, 'clips', name), '');
  const read = (content) => listUtterances(put(join(root, 'table.txt'), content), true, recorder());

  test.each([
    ['path and text', 'clips/a.wav\tOne, "two"\nclips/b c.wav\tthree\n'],
    [
      'Common Voice',
      'client_id\tpath\tsentence_id\tsentence\tage\nx\ta.wav\t1\tOne, "two"\t\ny\tb c.wav\t2\tthree\t\n',
    ],
    ['a CSV file', '\uFEFFtranscription,file_name\r\n"One, ""two""",clips/a.wav\r\n,\r\nthree,clips/b c.wav'],
    [
      'a sheet with a title',
      'Field recordings;;\n\nFile name;Text;\nclips\\a.wav;"One, ""two""";\nclips\\b c.wav;three;\n',
    ],
    ['a cell of two lines', 'path,text\na.wav,"One,\n""two"""\nb c.wav,three'],
    ['comments', '# by hand\n# old.wav\tnone\na.wav\tOne, "two"\nb c.wav\tthree'],
    ['ids', 'id,text\na,"One, ""two"""\nb c,three'],
    ['a JSON list', '[\n {"path": "a.wav", "text": "One, \\"two\\""},\n {"path": "b c.wav", "text": "three"}\n]'],
    ['bars', `${root}/clips/a.wav|One, "two"\n${root}/clips/b c.wav | three\n`],
    ['UTF-16', Buffer.from('\uFEFFpath\ttext\na.wav\tOne, "two"\nb c.wav\tthree', 'utf16le')],
  ])('reads %s', async (_, content) => {
    const utterances = [
      { name: 'a.wav', text: 'One, "two"' },
      { name: 'b c.wav', text: 'three' },
    ];
    expect(await read(content)).toMatchObject({ root: join(root, 'clips'), utterances, leftOut: [] });
  });

  test('no row is lost to a "# ", a decomposed name or a U+FFFD', async () => {
    const folder = scratch();
    for (const name of ['# 1 talk.wav', 'cafe\u0301.wav']) put(join(folder, name), '');
    const table = put(join(folder, 't.tsv'), '# 1 talk.wav\to\uFFFDne\ncaf\u00e9.wav\ttwo\ngone.wav\tthree');
    expect(await listUtterances(table, true, recorder())).toMatchObject({
      utterances: [
        { name: '# 1 talk.wav', text: 'o\uFFFDne' },
        { name: 'cafe\u0301.wav', text: 'two' },
      ],
      leftOut: [{ name: 'gone.wav', reason: 'no audio: named on line 3 of t.tsv' }],
    });
  });

  test.each([
    'path,start,end,text,confidence\na.wav,0.5,2,one,0.9',
    'text;duration;file;offset\none;1,5;a.wav;0,5',
    'path\tstart_ms\tend_ms\ttext\na.wav\t500\t2000\tone',
    'a.wav\t0.5\t2\tone',
    '# from Python\n{"audio_filepath": "a.wav", "snr": NaN, "offset": 0.5, "duration": 1.5, "text": "one"}',
  ])('%j is a segment with its text', async (content) => {
    expect((await read(content)).utterances).toMatchObject([{ segment: { start: 8000, end: 32000 }, text: 'one' }]);
  });

  test('a quote that is never closed stays in its own row', async () => {
    const { utterances } = await read('path\tsentence\tage\na.wav\t"One\t\nb c.wav\ttwo"\t\n');
    expect(utterances.map(({ text }) => text)).toEqual(['"One', 'two"']);
  });

  test.each([
    ['', /lists no utterances/],
    ['path\ttext\n', /lists no utterances/],
    ['id\twords\na.wav\tone\n', /line 1: this is neither a header nor a row/],
    ['a.wav,one, two\n', /line 1: this has 3 columns, not 2. Put double quotes/],
    ['a.wav\t1.5\tone\n', /line 1: .*start the table with a header/],
    ['path,text\na.wav,"one\nb c.wav,two"\n', /line 2: a quoted text does not end/],
    ['a.wav\tone\ntwo\n', /line 2: this has no text/],
    ['gone.wav\tone\n', /such as gone.wav, is not in /],
  ])('refuses %j', async (content, message) => {
    await expect(read(content)).rejects.toThrow(message);
  });

  test('any quoted text comes back as it was', () => {
    const text = fc.string({ unit: fc.constantFrom(...'aé "\t,;|#.'), minLength: 1 });
    fc.assert(
      fc.property(
        fc.array(text, { minLength: 1 }),
        fc.constantFrom(...'\t,;|'),
        fc.boolean(),
        (texts, delimiter, header) => {
          const rows = texts.map((cell) => `a.wav${delimiter}"${cell.replaceAll('"', '""')}"\n`);
          const file = put(join(root, 'quoted.txt'), (header ? `path${delimiter}text\n` : '') + rows.join(''));
          expect(Array.from(readRows(file, 'utterance'), (row) => row.text)).toEqual(texts);
        },
      ),
      { seed: 1 },
    );
  });
});

describe('folders', () => {
  const root = scratch();
  const chapter = (folder: string, id: string) => {
    put(join(root, folder, `${id}-0.flac`), '');
    put(join(root, folder, `${id}.trans.txt`), `${id}-0 TEXT OF ${id}\r\n`);
  };
  for (const [i, part] of ['1h/0', '1h/1', '9h'].entries())
    chapter(`light/librispeech_finetuning/${part}/clean/1/2`, `l${i}`);
  for (const split of ['train-a', 'train-b', 'dev-c', 'test-d']) chapter(`data/LibriSpeech/${split}/1/2`, split);
  const ids = async (path: string, split = 'train', subset = null) => {
    const { utterances } = await readTranscribed(join(root, path), split, { expDir: scratch(), subset }, recorder());
    return utterances.map(({ text }) => text.replace('TEXT OF ', ''));
  };

  test("Libri-Light's limited sets", async () => {
    expect(await ids('light', 'train', '10min')).toEqual(['l0']);
    expect(await ids('light/librispeech_finetuning', 'train', '1h')).toEqual(['l0', 'l1']);
    expect(await ids('light', 'train', '10h')).toEqual(['l0', 'l1', 'l2']);
    await expect(ids('data', 'train', '1h')).rejects.toThrow(/--subset is for Libri-Light/);
  });

  test('dev and test splits are not trained on, unless they are named', async () => {
    expect(await ids('data')).toEqual(['train-a', 'train-b']);
    expect(await ids('data/LibriSpeech', 'valid')).toEqual(['dev-c']);
    expect(await ids('data/LibriSpeech/test-d')).toEqual(['test-d']);
  });

  test('a folder without transcripts says what is wrong with its table', async () => {
    put(join(root, 'cv/train.tsv'), '');
    await expect(ids('cv')).rejects.toThrow(/no audio with transcripts.*cv\/train.tsv lists no utterances/);
  });
});

test('what cannot be used is left out with its reason, and a share is held out', async () => {
  const [root, expDir] = [scratch(), scratch()];
  // 3,280 samples are 10 frames: just enough for "aabbcc" and its separator.
  const lengths = { fits: 3280, short: 3279, long: 32_001, blank: 8000, alone: 8000, x: 9000, y: 9000, z: 9000 };
  for (const [name, samples] of Object.entries(lengths)) put(join(root, `${name}.wav`), wavBytes(sound(samples)));
  put(join(root, 'broken.wav'), 'RIFF');
  put(join(root, 'slow.wav'), wavBytes(sound(4000), { rate: 8000 }));
  const lines = [
    'fits Aabbcc',
    'short aabbcc',
    'long a',
    'blank ...',
    'broken a',
    'gone a',
    'x a',
    'x b',
    'y a',
    'z a',
    'slow.wav a',
  ];
  put(join(root, 'all.trans.txt'), lines.join('\n'));
  const options = { expDir, train: root, valid: null, subset: null, maxSeconds: 2 };

  const { splits, leftOut, validation, vocabulary } = await gatherData(options, recorder());
  const kept = [...splits.train.entries, ...splits.valid.entries];
  expect(kept.map(({ name }) => name).sort()).toEqual(['fits.wav', 'slow.wav', 'x.wav', 'y.wav', 'z.wav']);
  expect(kept.find(({ name }) => name === 'slow.wav')).toMatchObject({ samples: 8000, copy: expect.any(String) });
  expect([validation, splits.valid.entries.length, vocabulary.letterCase]).toEqual(['held-out', 1, 'lower']);
  expect(Object.fromEntries(leftOut.map(({ name, reason }) => [name.slice(root.length + 1), reason]))).toEqual({
    'short.wav': 'too short for its text: it has 9 frames, and needs 10',
    'long.wav': 'too long: 2.0 s, and --max-seconds is 2',
    'blank.wav': 'no text',
    'broken.wav': expect.any(String),
    'alone.wav': 'no transcript',
    'x.wav': 'listed again: its first text is used',
    gone: 'no audio: named on line 6 of all.trans.txt',
  });

  for (const name of ['fits', 'slow', 'x', 'y', 'z']) rmSync(join(root, `${name}.wav`));
  await expect(gatherData(options, recorder())).rejects.toThrow(/None of the 4 utterances of --train can be used/);
});
