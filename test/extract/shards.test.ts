import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readUnits } from '../../src/evaluate/units-file.js';
import { deduplicated, SHARD_FORMATS, writeShard } from '../../src/labels/unit-shards.js';
import { StoppedError } from '../../src/support/errors.js';
import { packagePath } from '../../src/support/package.js';
import { referencePython, scratch } from '../support/helpers.js';
import { sound } from '../support/models.js';
import { exp, extractor, folderOf, stoppingAfter, visible, writeCentroids } from './support.js';

const lengths = [5000, 720, 3000, 399, 5100, 9000, 2900];
const clips = Object.fromEntries(lengths.map((length, i) => [`c${i}`, sound(length, i + 1)]));
const audio = await folderOf(clips);
const codebook = join(scratch(), 'centroids.npy');
const unitsOf = writeCentroids(codebook, sound(1400), 2);
const expected = Object.entries(clips).map(([name, clip]) => ({ name, units: unitsOf(clip) }));
const extract = extractor({ audio: [audio], codebook, layerIndex: 2, format: 'jsonl', limits: { roundRecordings: 3 } });

async function rowsIn(path: string) {
  const rows = [];
  for await (const { name, units } of readUnits(path)) rows.push({ name, units: [...units] });
  return rows;
}

const linesOf = (path: string) =>
  fs
    .readFileSync(path, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

test('shards hold the nearest centroids, in the order of the audio, and name their origin', async () => {
  const { output, shards, files } = await extract();
  expect(visible(output)).toEqual(['ORIGIN', 'units-00000.jsonl', 'units-00001.jsonl', 'units-00002.jsonl']);
  expect([shards.flatMap(linesOf), files]).toEqual([expected, []]);
  const origin = JSON.parse(fs.readFileSync(join(output, 'ORIGIN'), 'utf8'));
  expect(origin.description).toMatch(/^units of layer 2, by \S+centroids.npy, from \S+step-/);
  expect(origin.made).toMatchObject({ layer: 2, classes: 4, model: expect.any(String), codebook: expect.any(String) });
});

test.each([
  ['km', false],
  ['jsonl', true],
  ['parquet', false],
  ['parquet', true],
])('evaluate reads back the frames of %s, deduplicated: %s', async (format, deduplicate) => {
  expect(await rowsIn((await extract({ format, deduplicate })).output)).toEqual(expected);
});

test('datasets.load_dataset opens the folders of both formats', async (context) => {
  const python = referencePython(context);
  const folders = [];
  for (const format of SHARD_FORMATS) folders.push((await extract({ format, deduplicate: true })).output);
  const script = `import datasets, json, sys
print(json.dumps([datasets.load_dataset(folder, split="train").to_list() for folder in sys.argv[1:]]))`;
  const env = { ...process.env, HF_HOME: scratch(), HF_HUB_OFFLINE: '1' };
  const loaded = JSON.parse(execFileSync(python, ['-c', script, ...folders], { env, encoding: 'utf8', stdio: 'pipe' }));
  expect(loaded).toEqual(folders.map(() => expected.map(deduplicated)));
});

test('any rows survive deduplication and either format', async () => {
  expect(deduplicated({ name: 'a', units: [7, 7, 7, 2, 7] })).toEqual({
    name: 'a',
    units: [7, 2, 7],
    durations: [3, 1, 1],
  });
  const lists = fc.array(fc.array(fc.constantFrom(0, 1, 65_535)), { minLength: 1 });
  const folder = scratch();
  const property = fc.asyncProperty(lists, fc.constantFrom(...SHARD_FORMATS), async (all, format) => {
    const rows = all.map((units, i) => ({ name: `"语\\${i}`, units }));
    await writeShard(join(folder, `rows.${format}`), format, rows.map(deduplicated), {});
    expect(await rowsIn(join(folder, `rows.${format}`))).toEqual(rows);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test.each([
  ['a.jsonl', '{"name": "a", "units": [1, 2], "durations": [1]}', /line 1: "durations" must give each unit/],
  ['a.jsonl', '{"name": "a", "units": [1], "durations": [1e12]}', /line 1: "durations" must give each unit/],
  ['a.km', '1 2\n3 4\n', /line 2: a .km file must be one line/],
  ['a.km', '1 x', /unit 2 is not a whole number/],
  ['a.parquet', 'PAR1 and no more', /a\.parquet is damaged/],
])('a bad %s is named with its fault', async (name, text, message) => {
  const path = join(scratch(), name);
  fs.writeFileSync(path, text);
  await expect(rowsIn(path)).rejects.toThrow(message);
});

test('segments are rows of their own', async () => {
  const segments = join(scratch(), 'segments.csv');
  fs.writeFileSync(segments, 'c5.wav,0,0.2\nc5.wav,0.25,0.5\n');
  const rows = await rowsIn((await extract({ segments })).output);
  expect(rows.map(({ units }) => units)).toEqual(
    [clips.c5.subarray(0, 3200), clips.c5.subarray(4000, 8000)].map(unitsOf),
  );
});

test('stopped anywhere, even within a line or just after a shard, the job ends with the same files', async () => {
  const output = scratch();
  const hidden = (name: string) => join(output, '.extract', name);
  const options = { output, limits: { roundRecordings: 3, paddingSeconds: 0 } };
  await expect(extract(options, stoppingAfter(1))).rejects.toThrow(StoppedError);
  const journal = fs.readFileSync(hidden('round-0-rank-0'));
  fs.appendFileSync(hidden('round-0-rank-0'), journal.subarray(0, 50));
  await expect(extract(options, stoppingAfter(4))).rejects.toThrow(StoppedError);
  fs.writeFileSync(hidden('round-0-rank-0'), journal);
  const { shards, said } = await extract(options);
  expect(said).toMatch(/Wrote 3 recordings/);
  expect(shards.map(linesOf)).toEqual([expected.slice(0, 3), expected.slice(3, 6), expected.slice(6)]);
  expect((await extract({ output })).said).toMatch(/Nothing is left to do: 7 recordings/);
});

test('mended and added recordings get a new shard, and a changed one is refused until its shard is removed', async () => {
  const own = await folderOf({ c0: clips.c0 });
  const options = { audio: [own], output: join(own, 'units'), format: 'parquet' };
  fs.writeFileSync(join(own, 'c1.wav'), 'RIFF');
  expect((await extract(options)).failed.map(({ audio }) => basename(audio))).toEqual(['c1.wav']);
  await folderOf({ c1: clips.c1, c2: clips.c2 }, own);
  const { shards, failed } = await extract(options);
  expect([await rowsIn(options.output), failed]).toEqual([expected.slice(0, 3), []]);

  await folderOf({ c0: clips.c4 }, own);
  await expect(extract(options)).rejects.toThrow(/c0.wav has changed since its units went into \S+units-00000/);
  fs.rmSync(shards[0]);
  await extract(options);
  expect(await rowsIn(shards[0])).toEqual([{ name: 'c0', units: expected[4].units }]);
});

test("shards are never mixed with another's", async () => {
  const { output, shards } = await extract();
  const other = join(scratch(), 'other.npy');
  writeCentroids(other, sound(1400, 2), 2);
  const changes = { codebook: { codebook: other }, layer: { layerIndex: 1 }, normalize: { normalize: true } };
  const shapes = { format: { format: 'km' }, deduplicate: { deduplicate: true } };
  for (const [name, change] of Object.entries({ ...changes, ...shapes })) {
    await expect(extract({ output, ...change })).rejects.toThrow(`this call has another ${name}`);
  }
  expect(await rowsIn(output)).toEqual(expected);
  const copy = scratch();
  fs.copyFileSync(shards[0], join(copy, basename(shards[0])));
  await expect(extract({ output: copy })).rejects.toThrow(/no record of what made/);
  await expect(extract({ format: 'km', deduplicate: true })).rejects.toThrow(/needs a place for durations/);
});

test('killed, then finished on two ranks, the command gives the bytes of an unbroken call', async () => {
  const many = await folderOf(Object.fromEntries(Array.from({ length: 40 }, (_, i) => [i, sound(9000 + 700 * i, i)])));
  const whole = await extract({ audio: [many], secondsPerPiece: 2, limits: {} });
  const output = scratch();
  const flags = {
    checkpoint: exp,
    codebook,
    'layer-index': 2,
    format: 'jsonl',
    'seconds-per-piece': 2,
    threads: 1,
    output,
  };
  const args = ['extract', many, ...Object.entries(flags).flatMap(([flag, value]) => [`--${flag}`, `${value}`])];
  const bin = packagePath('bin/hubert-pretrain.js');

  const child = spawn(bin, args, { stdio: 'ignore', detached: true });
  const closed = once(child, 'close');
  while (child.exitCode === null && !fs.existsSync(join(output, '.extract/round-0-rank-0'))) await sleep(2);
  if (child.exitCode === null) process.kill(-child.pid, 'SIGKILL');
  await closed;
  expect(execFileSync(bin, [...args, '--ranks', '2', '--quiet'], { encoding: 'utf8', stdio: 'pipe' })).toBe('');
  expect(fs.readFileSync(join(output, 'units-00000.jsonl'))).toEqual(fs.readFileSync(whole.shards[0]));
}, 120_000);
