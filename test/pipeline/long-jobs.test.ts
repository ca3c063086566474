// What a job over a large corpus meets: lost shards, added ones, tables in any order, and being stopped.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { openAudio } from '../../src/audio/read.js';
import { DecodePool } from '../../src/data/decode-pool.js';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { readUnits } from '../../src/evaluate/units-file.js';
import { makeManifests } from '../../src/index.js';
import { alignAudio } from '../../src/pipeline/inference/align.js';
import { transcribeAudio } from '../../src/pipeline/inference/transcribe.js';
import { scoreRecognition } from '../../src/pipeline/inference/transcribe-score.js';
import { compute } from '../../src/pipeline/process/compute.js';
import { StoppedError } from '../../src/support/errors.js';
import { systemPath } from '../../src/support/paths.js';
import { put, wavBytes } from '../audio/support.js';
import { engine, extractor, visible } from '../extract/support.js';
import { recorder, scratch } from '../support/helpers.js';
import { PRE_NORM_CTC, sound, writeRandomModel } from '../support/models.js';
import { run } from '../support/runs.js';

vi.mock('../../src/audio/read.js', { spy: true });

const checkpoint = writeRandomModel(scratch(), PRE_NORM_CTC);
const extract = extractor({ format: 'jsonl' });
const clip = (seed, samples = 8000) => wavBytes(sound(samples, seed));

/** With members numbered from 0. */
function shard(path, ...seeds) {
  const folder = scratch();
  for (const [i, seed] of seeds.entries()) {
    put(join(folder, `${i}.wav`), clip(seed));
    put(join(folder, `${i}.txt`), 'a');
  }
  execFileSync('tar', ['cf', path, '-C', folder, ...fs.readdirSync(folder).sort()]);
  return path;
}

async function namesIn(output) {
  const names = [];
  for await (const { name } of readUnits(output)) names.push(name);
  return names;
}

const COMMANDS = {
  extract: (source, context) => extract({ audio: [source] }, context),
  transcribe: (source, context) => transcribeAudio({ checkpoint, audio: [source] }, context),
  align: (source, context) => alignAudio({ checkpoint, audio: [source], format: 'json' }, context),
  evaluate: (source, context) => scoreRecognition({ checkpoint, transcripts: source, expDir: scratch() }, context),
};

async function outcomeOf(command, source) {
  const context = { ...recorder(), engine, ranks: SINGLE_RANK };
  const { failed = [] } = await COMMANDS[command](source, context);
  return { failed: failed.map(({ audio }) => basename(audio)).sort(), context };
}

const shards = scratch();
shard(join(shards, 'a.tar'), 1, 2);
fs.truncateSync(shard(join(shards, 'b.tar'), 3, 4, 5), 18_000);
put(join(shards, 'c.tar'), '');
put(join(shards, 'd.parquet'), '<html>Not found</html>');
put(join(shards, 'speakers.csv'), 'name,age\nAnn,40\n');

test.each(Object.keys(COMMANDS))(
  '%s fails by name for each unreadable shard and each missing file',
  async (command) => {
    const folder = scratch();
    put(join(folder, 'here.wav'), clip(1));
    const table = put(join(folder, 'all.tsv'), 'path\ttext\nlost.wav\ta\nhere.wav\ta\ngone.wav\ta\n');
    for (const [source, names] of [
      [shards, ['b.tar', 'c.tar', 'd.parquet']],
      [table, ['gone.wav', 'lost.wav']],
    ]) {
      const { failed, context } = await outcomeOf(command, source);
      expect(failed).toEqual(names);
      for (const name of names) expect(context.messages('warning').join()).toContain(name);
    }
  },
);

test('every missing file of a table of segments is named once, and the rest is done', async () => {
  const folder = scratch();
  put(join(folder, 'here.wav'), clip(1));
  const tableOf = (...names) => put(join(scratch(), 'cuts.csv'), names.map((name) => `${name}.wav,0,0.4\n`).join(''));
  const options = { audio: [folder], segments: tableOf('lost', 'here', 'gone', 'lost') };
  const context = { ...recorder(), engine, ranks: SINGLE_RANK };
  const [extracted, heard] = [await extract(options), await transcribeAudio({ checkpoint, ...options }, context)];
  for (const { failed } of [extracted, heard]) {
    expect(failed.map(({ audio }) => basename(audio))).toEqual(['lost.wav', 'gone.wav']);
  }
  expect(context.messages('warning').join()).toMatch(/lost.wav.*line 1 of.*gone.wav.*line 3 of/);
  expect(await namesIn(extracted.output)).toEqual(['here_0_400']);

  await expect(
    makeManifests({ dataset: 'folder', rootPath: folder, segments: options.segments, expDir: scratch() }),
  ).rejects.toThrow(/line 1: lost.wav.*\n.*line 3: gone.wav.*\nGive paths/);
  await expect(extract({ audio: [folder], segments: tableOf(...'abcdefghijkl') })).rejects.toThrow(
    'None of its 12 files is found',
  );
});

test('shards that are named one by one each fail alone, and all missing paths are refused at once', async () => {
  const [a, c, d, x, y] = ['a.tar', 'c.tar', 'd.parquet', 'x.tar', 'y.tar'].map((name) => join(shards, name));
  const { failed, output } = await extract({ audio: [c, a, d] });
  expect([failed.map(({ audio }) => audio), await namesIn(output)]).toEqual([
    [c, d],
    ['0', '1'],
  ]);
  await expect(extract({ audio: [x, a, y] })).rejects.toThrow(/x\.tar.*\n.*y\.tar/);
  await expect(extract({ audio: [c, d] })).rejects.toThrow('None of the audio could be read');
});

test('evaluate prints the scores of the rest, and exits with 1', async () => {
  const { status, stdout } = await run([
    'evaluate',
    '--checkpoint',
    checkpoint,
    '--transcripts',
    shards,
    '--threads',
    '1',
  ]);
  expect([status, stdout]).toEqual([1, expect.stringContaining('WER')]);
});

test.each(Object.keys(COMMANDS))(
  '%s opens a recording once for its interleaved segments, and keeps their order',
  async (command) => {
    const folder = scratch();
    for (const seed of [1, 2]) put(join(folder, `${seed}.wav`), clip(seed, 48_000));
    const rows = [0, 1, 2].flatMap((start) => [1, 2].map((seed) => [`${seed}.wav`, start, start + 1, 'a']));
    const table = put(
      join(folder, 'cuts.tsv'),
      ['path\tstart\tend\ttext', ...rows.map((row) => row.join('\t'))].join('\n'),
    );
    if (command === 'extract') {
      const spy = vi.spyOn(DecodePool.prototype, 'decodeAhead');
      const { output } = await extract({ audio: [table] });
      const decoded = spy.mock.calls.flatMap(([groups]) => groups.flat()).map(({ name }) => name[0]);
      spy.mockRestore();
      expect(decoded.join('')).toBe('111222');
      expect((await namesIn(output)).map((name) => name[0]).join('')).toBe('121212');
      return;
    }
    vi.mocked(openAudio).mockClear();
    const { context } = await outcomeOf(command, table);
    expect(openAudio).toHaveBeenCalledTimes(2);
    const printed = context.messages('output').map((line) => /(\d)\.wav/.exec(line)[1]);
    expect(printed.join('')).toBe(command === 'evaluate' ? '' : '121212');
  },
);

test.each(['jsonl', 'km'])('as %s, no recording is doubled when shards are added, moved or removed', async (format) => {
  const [folder, moved, output] = [scratch(), join(scratch(), 'moved'), scratch()];
  const names = async (audio) => (await namesIn((await extract({ audio: [audio], output, format })).output)).sort();
  shard(join(folder, 'a.tar'), 1, 2);
  expect(await names(folder)).toEqual(['0', '1']);
  // The first of these is the very audio that is there as 0.
  shard(join(folder, '_.tar'), 1, 3);
  const four = ['0', '1', '_.tar/0', '_.tar/1'];
  expect(await names(folder)).toEqual(four);
  fs.renameSync(folder, moved);
  expect(await names(moved)).toEqual(four);
  fs.rmSync(join(moved, 'a.tar'));
  shard(join(moved, 'b.tar'), 4, 5);
  expect(await names(moved)).toEqual([...four, 'b.tar/0', 'b.tar/1']);
});

test('a table that comes to span more folders doubles no rows', async () => {
  const [folder, output] = [scratch(), scratch()];
  const paths = ['ann/a.wav', 'bob/a.wav'].map((name, i) => put(join(folder, name), clip(i)));
  for (const count of [1, 2]) {
    await extract({ audio: [put(join(folder, 'list.tsv'), ['path', ...paths.slice(0, count)].join('\n'))], output });
  }
  expect(await namesIn(output)).toEqual(['a', 'bob/a']);
});

test('names that are not UTF-8 stay apart', async () => {
  const folder = scratch();
  for (const byte of ['\udce8', '\udce9']) fs.writeFileSync(systemPath(join(folder, `m${byte}re.wav`)), clip(1));
  expect(visible((await extract({ audio: [folder], format: 'npy' })).output)).toEqual(['m%E8re.npy', 'm%E9re.npy']);
  const output = scratch();
  await transcribeAudio({ checkpoint, audio: [folder], output }, { ...recorder(), engine, ranks: SINGLE_RANK });
  expect(fs.readdirSync(output)).toEqual(expect.arrayContaining(['m%E8re.txt', 'm%E9re.txt']));
});

test('extract stops without waiting for its decoding threads', async () => {
  const stop = new AbortController();
  const spy = vi.spyOn(DecodePool.prototype, 'decodeAhead').mockImplementation(async function* () {
    stop.abort();
    yield await new Promise(() => {});
  });
  await expect(extract({ audio: [join(shards, 'a.tar')] }, { signal: stop.signal })).rejects.toThrow(StoppedError);
  spy.mockRestore();
});

test('a computing process that cannot heed a stop is ended', async () => {
  const [stop, pipe] = [new AbortController(), join(scratch(), 'words')];
  execFileSync('mkfifo', [pipe]);
  const options = { checkpoint, audio: [put(join(scratch(), 'a.wav'), clip(1))], text: pipe, threads: 1 };
  const ended = compute('pipeline/inference/align', 'alignAudio', options, { signal: stop.signal });
  // This opens once the process is reading its transcript, which never comes.
  const writer = await fs.promises.open(pipe, 'w');
  stop.abort();
  await expect(ended).rejects.toThrow(StoppedError);
  await writer.close();
});
