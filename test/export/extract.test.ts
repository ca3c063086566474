import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeWav } from '../../src/audio/wav-writer.js';
import { openOwnModel } from '../../src/checkpoints/own.js';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { planWindows } from '../../src/model/windows.js';
import { extractFeatures } from '../../src/pipeline/inference/extract.js';
import { StoppedError } from '../../src/support/errors.js';
import { temporaryName } from '../../src/support/files.js';
import { layout } from '../../src/support/layout.js';
import { packagePath } from '../../src/support/package.js';
import { ENGINES, testContext } from '../support/engines.js';
import { expectClose, recorder, referencePython, scratch } from '../support/helpers.js';
import { POST_NORM, runOn, sound, writeFrameCodebook, writeRandomModel } from '../support/models.js';

const { engine } = await testContext();
const exp = scratch();
const stored = openOwnModel(writeRandomModel(layout.checkpoint(layout.run(exp, 1), 3), POST_NORM));
const audio = scratch();
const clips = { a: sound(5000), 'b.v2': sound(720, 2), 'deep/a': sound(3000, 3), short: sound(399) };
for (const [name, clip] of Object.entries(clips)) await writeWav(join(audio, `${name}.wav`), [clip], 'float');
fs.writeFileSync(join(audio, 'notes.txt'), 'not audio');

async function extract(options: object, changes = {}) {
  const context = { ...recorder(), engine, ranks: SINGLE_RANK, ...changes };
  const all = { checkpoint: exp, audio: [audio], output: scratch(), ...options };
  return { ...(await extractFeatures(all, context)), output: all.output, context };
}

function readNpy(path: string) {
  const bytes = fs.readFileSync(path);
  return new Float32Array(new Uint8Array(bytes.subarray(10 + bytes.readUInt16LE(8))).buffer);
}

test.each(ENGINES)('a folder gives one file for each recording, on the $name engine', async ({ open }) => {
  const other = await open();
  const before = other.memory().tensors;
  const { output, context } = await extract({ layerIndex: 2 }, { engine: other });
  expect(other.memory().tensors).toBe(before);
  expect(fs.readdirSync(output, { recursive: true }).sort()).toEqual([
    'a.npy',
    'b.v2.npy',
    'deep',
    'deep/a.npy',
    'short.npy',
  ]);
  for (const name of ['a', 'b.v2', 'deep/a']) {
    expectClose(readNpy(join(output, `${name}.npy`)), runOn(engine, stored, clips[name], 2).features);
  }
  expect(context.messages('warning')).toEqual([expect.stringMatching(/short\.wav is shorter than one frame/)]);
});

test('NumPy reads the files', async (test) => {
  const python = referencePython(test);
  const { output } = await extract({});
  const script =
    'import numpy as n; a = n.load("a.npy"); print(a.shape, a.dtype, n.load("short.npy").shape, float(a[1, 2]))';
  const printed = execFileSync(python, ['-c', script], { cwd: output, encoding: 'utf8' });
  expect(printed).toBe(`(15, 24) float32 (0, 24) ${runOn(engine, stored, clips.a).features[26]}\n`);
});

test('a long recording has the exact frame count, each frame from its own window', async () => {
  const [long, path] = [sound(61 * 16_000 + 77), join(scratch(), 'long.wav')];
  await writeWav(path, [long], 'float');
  const features = readNpy((await extract({ audio: [path] })).files[0].output);
  expect(features.length).toBe(3049 * 24);
  for (const { offset, samples, keepFrom, keepTo } of planWindows(long.length)) {
    const alone = runOn(engine, stored, long.subarray(offset, offset + samples)).features;
    const kept = (values: Float32Array) => values.subarray(keepFrom * 24, keepTo * 24);
    expectClose(kept(features.subarray((offset / 320) * 24)), kept(alone));
  }
  const units = fs.readFileSync((await extract({ audio: [path], units: true })).files[0].output, 'utf8');
  expect(units).toMatch(/^\d+( \d+){3048}\n$/);
});

test.each(ENGINES)("units are the head's highest logits, on the $name engine", async ({ open }) => {
  const { features } = runOn(engine, stored, clips.a);
  const [weight, bias, embeddings] = ['final_proj.weight', 'final_proj.bias', 'label_embeddings'].map((name) =>
    stored.read(`logit_generator.${name}`),
  );
  const rows = (values: Float32Array, width: number) =>
    Array.from({ length: values.length / width }, (_, i) => values.subarray(i * width, (i + 1) * width));
  const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
  const expected = rows(features, 24).map((frame) => {
    const z = rows(weight, 24).map((row, i) => dot(row, frame) + bias[i]);
    const cosines = rows(embeddings, 8).map((row) => dot(row, z) / Math.hypot(...row));
    return cosines.indexOf(Math.max(...cosines));
  });
  expect(new Set(expected).size).toBeGreaterThan(1);
  const { output } = await extract({ units: true }, { engine: await open() });
  expect(fs.readFileSync(join(output, 'a.km'), 'utf8')).toBe(`${expected.join(' ')}\n`);
});

test("units come from the experiment's codebook of this very model, when there is one", async () => {
  const copy = scratch();
  fs.cpSync(exp, copy, { recursive: true });
  const codebook = writeFrameCodebook(engine, stored, clips.a, 2, layout.labels(layout.run(copy, 2)));
  for (const options of [{ checkpoint: copy, units: true }, { codebook }]) {
    const { output } = await extract(options);
    expect(fs.readFileSync(join(output, 'a.km'), 'utf8')).toBe(`${[...Array(15).keys()].join(' ')}\n`);
  }
  await expect(extract({ checkpoint: copy, units: true, layerIndex: 1 })).rejects.toThrow(/fitted on layer 1/);
  await expect(extract({ codebook, layerIndex: 1 })).rejects.toThrow(/quantises layer 2/);
});

test('a stopped call continues, but not over what another call has written since', async () => {
  const output = scratch();
  const stop = new AbortController();
  const report = (event) => event.type === 'progress' && event.done === 2 && stop.abort();
  await expect(extract({ output }, { signal: stop.signal, report })).rejects.toThrow(StoppedError);
  await extract({ output, audio: [join(audio, 'a.wav')], layerIndex: 1 });
  fs.writeFileSync(temporaryName(join(output, 'short.npy')), 'as a kill leaves it');
  const { context, files } = await extract({ output });
  expect(context.messages().at(-1)).toMatch(/Wrote 2 files .* 2 had been written before/);
  expect(files).toHaveLength(4);
  expectClose(readNpy(join(output, 'a.npy')), runOn(engine, stored, clips.a).features);
  expect(fs.readdirSync(output).filter((name) => name.startsWith('.'))).toEqual([]);
});

test('names that collide and paths that do not exist are refused before any work', async () => {
  const twins = [join(audio, 'a.wav'), join(audio, 'deep/a.wav')];
  await expect(extract({ audio: twins })).rejects.toThrow(/would both be written to/);
  await expect(extract({ audio: [twins[0], join(audio, 'typo.wav')] })).rejects.toThrow(/typo\.wav: it does not exist/);
  await expect(extract({ audio: [exp] })).rejects.toThrow(/holds no audio files/);
});

test('the command writes the good files, names the bad one, and exits with 1', () => {
  const output = scratch();
  const args = ['extract', '--checkpoint', exp, '--output', output, join(audio, 'notes.txt'), join(audio, 'a.wav')];
  const { status, stdout, stderr } = spawnSync(packagePath('bin/hubert-pretrain.js'), args, { encoding: 'utf8' });
  expect([status, stdout]).toEqual([1, `${join(output, 'a.npy')}\n`]);
  expect(stderr).toMatch(/Cannot use \S+notes\.txt.*1 file could not be read/s);
});
