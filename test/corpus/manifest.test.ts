import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join, resolve } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { readSpan } from '../../src/audio/read.js';
import { resample } from '../../src/audio/resample.js';
import { checkFiles } from '../../src/data/corpus/checked-files.js';
import { holdOut } from '../../src/data/corpus/hold-out.js';
import { quoteName, readManifest, unquoteName } from '../../src/data/manifest.js';
import { demoAlignments, readCorpusSummary } from '../../src/pipeline/manifest/manifest.js';
import { packagePath } from '../../src/support/package.js';
import { largestDifference, sound, wavBytes } from '../audio/support.js';
import { fixture, realSpeech, recorder, referencePython } from '../support/helpers.js';
import { corpusOf, entries, names } from './support.js';

const at8k = (length, seed = 0) => wavBytes(sound(length, seed), { rate: 8000 });
const SPLIT = { 'train/a.wav': 900, 'train/b.wav': at8k(700), 'dev/c.wav': 800 };

describe('splits', () => {
  test('LibriSpeech trains on train-*, validates on dev-*, and leaves test-* alone', async () => {
    const files = ['train-clean-100/1/a', 'train-other-500/2/b', 'dev-clean/3/c', 'test-clean/4/d'];
    const { exp, prepare } = corpusOf(Object.fromEntries(files.map((name) => [`LibriSpeech/${name}.wav`, 500])));
    expect((await prepare({ dataset: 'librispeech' })).notes).toMatch(/Not used.*test-clean/);
    expect(names(exp, 'train')).toEqual(['train-clean-100/1/a.wav', 'train-other-500/2/b.wav']);
    expect(names(exp, 'valid')).toEqual(['dev-clean/3/c.wav']);
  });

  test('a missing corpus is answered with how to get it', async () => {
    const { exp, prepare } = corpusOf({});
    await expect(prepare({ dataset: 'librispeech' })).rejects.toThrow(/--download train-clean-100,dev-clean/);
    await expect(prepare({ dataset: 'librilight' })).rejects.toThrow(/--download small/);
    await expect(prepare()).rejects.toThrow(/--root-path.*does not exist/);
    expect(fs.existsSync(exp)).toBe(false);
  });

  test('--valid-path inside the root is not trained on, though names repeat', async () => {
    const { root, exp, prepare } = corpusOf({ 'a.wav': at8k(500), 'held/a.wav': at8k(600) });
    await prepare({ validPath: join(root, 'held') });
    expect(entries(exp, 'train')).toEqual([['a.wav', 0, 1000]]);
    expect(await readSpan(readManifest(exp, 'valid').span(0))).toHaveLength(1200);
    expect((await prepare()).warnings).toBe('');
  });

  test('the held-out share is never empty or all, and does not depend on order', () => {
    const recordings = fc.uniqueArray(fc.tuple(fc.string(), fc.integer({ min: 400, max: 1e8 })), {
      minLength: 2,
      selector: ([name]) => name,
    });
    const chosen = (list) => {
      const held = holdOut(
        list.map(([name]) => name),
        list.map(([, length]) => length),
      );
      return list
        .filter((_, i) => held[i])
        .map(([name]) => name)
        .sort();
    };
    fc.assert(
      fc.property(recordings, (list) => {
        expect(chosen(list).length).toBeGreaterThan(0);
        expect(chosen(list).length).toBeLessThan(list.length);
        expect(chosen(list.toReversed())).toEqual(chosen(list));
      }),
    );
  });

  test('about 1% is held out, and stays so as the corpus grows', () => {
    const all = Array.from({ length: 8000 }, (_, i) => `${i}.flac`);
    const [small, large] = [4000, 8000].map((count) => holdOut(all.slice(0, count), Array(count).fill(1e5)));
    expect(large.subarray(0, 4000)).toEqual(small);
    expect(Math.abs(large.reduce((a, b) => a + b) - 80)).toBeLessThan(27);
  });

  test('one recording gives its end to validation, and says so', async () => {
    const { exp, prepare } = corpusOf({ 'talk.wav': 160_000 });
    expect((await prepare()).warnings).toMatch(/one recording/);
    expect(entries(exp, 'train')).toEqual([['talk.wav', 0, 128_000]]);
    expect(entries(exp, 'valid')).toEqual([['talk.wav', 128_000, 32_000]]);
  });
});

describe('files', () => {
  test('bad ones are left out with their reasons, and others are passed over', async () => {
    const flac = fs.readFileSync(fixture('audio/tones.flac'));
    const { root, exp, prepare } = corpusOf({
      'train/GOOD.FLAC': flac,
      'train/no extension': 400,
      'train/empty.wav': '',
      'train/header.wav': 0,
      'train/short.wav': 399,
      'train/cut.flac': flac.subarray(0, 5000),
      'train/cut.wav': at8k(900).subarray(0, 1000),
      'train/page.mp3': '<html>Not found</html>',
      'train/nan.wav': wavBytes(sound(900).fill(Number.NaN, 899), { float: true, rate: 8000 }),
      'train/notes.txt': 'words',
      'train/._GOOD.wav': 'resource fork',
      'train/.trash/old.wav': 500,
      'dev/a.wav': 500,
    });
    fs.symlinkSync('nowhere', join(root, 'train/link.wav'));
    fs.symlinkSync('..', join(root, 'train/loop'));
    execFileSync('mkfifo', [join(root, 'train/pipe.wav')]);
    const { warnings } = await prepare();
    expect(names(exp, 'train')).toEqual(['train/GOOD.FLAC', 'train/no extension']);
    expect(
      readCorpusSummary(exp).leftOut.map(({ name, reason }) => `${name.slice(6)} ${reason.split(':')[0]}`),
    ).toEqual([
      'cut.flac truncated',
      'cut.wav truncated',
      'empty.wav empty',
      'header.wav empty',
      'link.wav it does not exist',
      'nan.wav it has NaN or infinite samples',
      'page.mp3 not audio',
      'pipe.wav it is not an ordinary file',
      'short.wav too short',
    ]);
    expect(warnings).toMatch(/2 truncated, 2 empty/);
    expect(fs.readdirSync(exp, { recursive: true }).filter((name) => name.includes('.wav'))).toEqual([]);
    expect((await prepare()).warnings).toBe(warnings);
  });

  test('a corpus with nothing usable gives examples', async () => {
    await expect(corpusOf({ 'a.wav': 10 }).prepare()).rejects.toThrow(/No file.*\n {2}a\.wav: too short/);
  });

  test('a copy keeps the signal at any level', async () => {
    const levels = [1, 1e-4, 30000];
    const scaled = (level) => sound(900).map((value) => value * level);
    const files = levels.map((level, i) => [`train/${i}.wav`, wavBytes(scaled(level), { rate: 8000, float: true })]);
    const { exp, prepare } = corpusOf({ ...Object.fromEntries(files), 'dev/a.wav': 500 });
    await prepare();
    for (const [i, level] of levels.entries()) {
      const copy = await readSpan(readManifest(exp, 'train').span(i));
      expect(largestDifference(copy, resample(scaled(level), 8000))).toBeLessThanOrEqual(level / 65536);
    }
  });

  test('any name is only a name, and the fairseq manifest keeps a line for each', async () => {
    const odd = ['tab\t.wav', 'line\n.wav', '"quoted".wav', ' space ', '$(x) `y` %d.wav', 'ünï/字.wav', '-v'];
    const { root, exp, prepare } = corpusOf({
      ...Object.fromEntries(odd.map((name) => [name, 500])),
      'held/a.wav': 500,
    });
    if (process.platform === 'linux') {
      fs.writeFileSync(Buffer.from(`${root}/latin\xe9.wav`, 'latin1'), wavBytes(sound(500)));
      odd.push('latin\udce9.wav');
    }
    await prepare({ validPath: join(root, 'held') });
    expect(names(exp, 'train').sort()).toEqual(odd.sort());
    const [top, ...lines] = fs.readFileSync(join(exp, 'manifests/train.tsv'), 'utf8').trimEnd().split('\n');
    expect(lines).toHaveLength(odd.length);
    for (const [name, samples] of lines.map((line) => line.trim().split('\t'))) {
      expect(await readSpan({ path: resolve(top, name), offset: 0, samples: Number(samples) })).toEqual(sound(500));
    }
    expect((await prepare()).warnings).toBe('');
    fc.assert(
      fc.property(fc.string({ unit: 'binary' }), (name) => {
        expect(quoteName(name)).not.toMatch(/[\t\n\r]/);
        expect(unquoteName(Buffer.from(quoteName(name)).toString())).toBe(name);
      }),
    );
  });

  test('much silence is valid, and remarked on', async () => {
    const { warnings, leftOut } = await corpusOf({
      'a.wav': wavBytes(new Float32Array(6000).fill(0.25)),
      'b.wav': 2000,
    }).prepare();
    expect(warnings).toMatch(/75\.0% of this audio is silent/);
    expect(leftOut).toEqual([]);
  });

  test('copies that would not fit are refused before the first', async () => {
    const { exp, prepare } = corpusOf(SPLIT);
    const disk = vi.spyOn(fs, 'statfsSync').mockReturnValue({ bavail: 1, bsize: 1000, blocks: 9 });
    await expect(prepare().finally(() => disk.mockRestore())).rejects.toThrow(/needs about 2\.8 kB.*1\.0 kB is free/);
    expect(fs.existsSync(join(exp, 'audio'))).toBe(false);
  });

  test('one that changed since it was checked is checked again', async () => {
    const { root, exp, add } = corpusOf(SPLIT);
    const keys = ['train/a.wav', 'train/b.wav'];
    const job = {
      keys,
      audioOf: (i) => ({ path: join(root, keys[i]) }),
      cacheDir: exp,
      journal: join(exp, 'checked.jsonl'),
    };
    expect([...(await checkFiles(job, recorder())).samples]).toEqual([900, 1400]);
    add(keys[1], at8k(300));
    expect([...(await checkFiles(job, recorder())).samples]).toEqual([900, 600]);
  });
});

describe('a snapshot', () => {
  test('reports files that came and went, and does not change', async () => {
    const { root, exp, add, prepare } = corpusOf(SPLIT);
    await prepare();
    const { fingerprint } = readManifest(exp, 'train');
    add('train/new.wav', 500);
    add('train/new.txt', 'words');
    fs.rmSync(join(root, 'train/a.wav'));
    expect((await prepare()).warnings).toMatch(/Unused: 1 file added.*train\/new\.wav.*\nGone.*1 file/);
    expect(readManifest(exp, 'train').fingerprint).toBe(fingerprint);
  });

  test('follows its corpus and its experiment, and refuses another corpus', async () => {
    const { base, root, exp, prepare } = corpusOf(SPLIT);
    await prepare();
    const { fingerprint } = readManifest(exp, 'train');
    const [rootPath, expDir] = [join(base, 'new/place'), join(base, 'new/deeper/exp')];
    fs.mkdirSync(join(base, 'new/deeper'), { recursive: true });
    fs.renameSync(root, rootPath);
    fs.renameSync(exp, expDir);
    await expect(prepare({ expDir, rootPath: undefined })).rejects.toThrow(/new place with --root-path/);
    const other = corpusOf({ ...SPLIT, 'train/a.wav': 950, 'dev/c.wav': 850 });
    await expect(prepare({ expDir, rootPath: other.root })).rejects.toThrow(/another corpus/);
    await prepare({ expDir, rootPath });
    const manifest = readManifest(expDir, 'train');
    expect(manifest.fingerprint).toBe(fingerprint);
    expect(await readSpan(manifest.span(0))).toEqual(sound(900));
    expect(fs.readFileSync(join(expDir, 'manifests/train.tsv'), 'utf8')).toBe(
      `${rootPath}\ntrain/a.wav\t900\n${manifest.span(1).path}\t1400\n`,
    );
  });

  test('has a fingerprint of the audio, not of its place', async () => {
    const corpora = [SPLIT, SPLIT, { ...SPLIT, 'train/a.wav': wavBytes(sound(900, 1)) }].map((files) =>
      corpusOf(files),
    );
    for (const { prepare } of corpora) await prepare();
    const [first, same, other] = corpora.map(({ exp }) => readManifest(exp, 'train').fingerprint);
    expect(same).toBe(first);
    expect(other).not.toBe(first);
  });

  test('refuses flags that would change it, and edits', async () => {
    const { root, exp, prepare } = corpusOf(SPLIT);
    await prepare();
    await expect(prepare({ dataset: 'librispeech' })).rejects.toThrow(/made with --dataset folder/);
    await expect(prepare({ validPath: join(root, 'dev') })).rejects.toThrow(/without --valid-path/);
    fs.appendFileSync(join(exp, 'manifests/train.entries'), '1\t\t\t\tx\n');
    expect(() => readManifest(exp, 'train')).toThrow(/changed or damaged/);
  });

  test('is never written among the audio', async () => {
    const { root, prepare } = corpusOf({ 'audio/a.wav': 900 });
    for (const rootPath of [root, join(root, 'audio')]) {
      await expect(prepare({ rootPath, expDir: root })).rejects.toThrow(/among the audio/);
    }
  });

  test('leaves out an experiment that lies in the corpus', async () => {
    const { root, prepare } = corpusOf(SPLIT);
    for (const name of ['one', 'one', 'two']) {
      expect(await prepare({ expDir: join(root, name) })).toMatchObject({
        warnings: '',
        splits: { train: { files: 2 } },
      });
    }
  });

  test('is the same after a stop and a kill, which lose no finished work', async () => {
    const { root, exp, prepare } = corpusOf(
      Object.fromEntries(Array.from({ length: 40 }, (_, i) => [`${i}.wav`, at8k(500, i)])),
    );
    const contents = () =>
      fs
        .readdirSync(exp, { recursive: true })
        .sort()
        .map((name) => [name, fs.statSync(join(exp, name)).isFile() && fs.readFileSync(join(exp, name), 'latin1')]);
    await prepare();
    const expected = contents();
    fs.rmSync(exp, { recursive: true });

    const stopping = recorder();
    stopping.report = ({ task, done }) => task === 'Checking audio' && done === 10 && stopping.controller.abort();
    await expect(prepare({}, stopping)).rejects.toMatchObject({ exitCode: 75 });
    const script = `import('${packagePath('dist/pipeline/manifest/manifest.js')}').then((m) => m.prepareManifests(
      ${JSON.stringify({ dataset: 'folder', rootPath: root, expDir: exp })},
      { signal: new AbortController().signal, report: (e) => e.task === 'Checking audio' && e.done === 25 && process.kill(process.pid, 'SIGKILL') }))`;
    expect(spawnSync(process.execPath, ['-e', script]).signal).toBe('SIGKILL');
    const monitor = recorder();
    await prepare({}, monitor);
    expect(monitor.events.filter(({ task }) => task === 'Checking audio')).toHaveLength(15);
    expect(contents()).toEqual(expected);
  });
});

test('the demo says that it is synthetic, and its alignments fit its audio', async () => {
  const { exp, prepare } = corpusOf({}, { dataset: 'demo' });
  const { notes, warnings, splits } = await prepare();
  expect(notes).toMatch(/synthetic/);
  expect(warnings).toBe('');
  expect(splits.train.seconds).toBeGreaterThan(180);
  const lines = fs.readFileSync(demoAlignments(exp), 'utf8').trim().split('\n');
  const alignments = new Map(lines.map((line) => Object.values(JSON.parse(line))));
  const valid = readManifest(exp, 'valid');
  for (let i = 0; i < valid.size; i++) {
    const [, name, chapter] = /((\d+-\d+)-\d+)\.wav$/.exec(valid.name(i));
    const [phones, samples] = [alignments.get(name), await readSpan(valid.span(i))];
    expect(samples).toHaveLength(160 * phones.length);
    expect(Math.max(...samples.map(Math.abs))).toBeLessThan(0.99);
    const power = (kind) => {
      const chosen = samples.filter((_, at) => kind.test(phones[Math.floor(at / 160)]));
      return chosen.reduce((sum, value) => sum + value * value, 0) / chosen.length;
    };
    expect(power(/^[AEIU]/)).toBeGreaterThan(20 * power(/SIL/));
    expect(fs.readFileSync(join(valid.span(i).path, `../${chapter}.trans.txt`), 'utf8')).toMatch(
      new RegExp(`^${name} [A-Z ]+$`, 'm'),
    );
  }
});

test("real speech has libsndfile's lengths in the fairseq manifest", async (context) => {
  const script = `
import os, sys, soundfile
root, *lines = open(sys.argv[1]).read().splitlines()
print(sum(soundfile.info(os.path.join(root, name)).frames == int(n) for name, n in (line.split('\\t') for line in lines)))`;
  const python = referencePython(context);
  const { exp, prepare } = corpusOf({});
  const rootPath = realSpeech(context, 'digits');
  expect(await prepare({ rootPath, validPath: realSpeech(context, 'LibriSpeech/dev-clean') })).toMatchObject({
    leftOut: [],
    warnings: '',
  });
  const matching = (split) => Number(execFileSync(python, ['-c', script, join(exp, `manifests/${split}.tsv`)]));
  expect([matching('train'), matching('valid')]).toEqual([360, 178]);
});
