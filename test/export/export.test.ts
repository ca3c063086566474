import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { openModel } from '../../src/checkpoints/open.js';
import { openOwnModel, writeModelTensors } from '../../src/checkpoints/own.js';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { writeOnnxModel } from '../../src/export/onnx.js';
import { checkOnnx } from '../../src/export/onnx-check.js';
import { exportModel } from '../../src/pipeline/export.js';
import { loadModel } from '../../src/runtime/index.js';
import { openSession } from '../../src/runtime/onnxruntime.js';
import { frameCount } from '../../src/support/frames.js';
import { packagePath } from '../../src/support/package.js';
import { ENGINES, testContext } from '../support/engines.js';
import { expectClose, recorder, scratch } from '../support/helpers.js';
import { POST_NORM, PRE_NORM_CTC, runOn, sound, writeFrameCodebook, writeRandomModel } from '../support/models.js';

const context = await testContext();
const pretrained = writeRandomModel(scratch(), POST_NORM);
const tuned = writeRandomModel(scratch(), PRE_NORM_CTC);
const mel = writeRandomModel(scratch(), { encoder: { ...POST_NORM.encoder, frontEnd: 'mel' } });
const waveform = sound(5000);

const exported = (options: object) =>
  exportModel({ checkpoint: pretrained, format: 'onnx', output: scratch(), ...options }, context);

describe.each([
  ['post-norm', pretrained],
  ['pre-norm CTC', tuned],
])('%s', (_name, checkpoint) => {
  const stored = openOwnModel(checkpoint);

  test.each(ENGINES)('ONNX is checked against the $name engine', async ({ open }) => {
    const other = { ...recorder(), engine: await open(), ranks: SINGLE_RANK };
    const { difference } = await exportModel({ checkpoint, format: 'onnx', output: scratch() }, other);
    expect(difference).toBeLessThan(1e-5);
    expect(other.messages().at(-1)).toMatch(/ONNX Runtime agrees with the engine/);
  });

  test.each(['huggingface', 'torchaudio'])('%s comes back in with the same tensors', async (format) => {
    const monitor = recorder();
    const back = await openModel((await exported({ checkpoint, format })).path, {}, monitor);
    const losesHead = format === 'huggingface' && stored.head?.kind === 'units';
    const contents = ({ tensors }) => tensors.map(({ name, shape, read }) => [name, shape, read()]).sort();
    expect(contents(back)).toEqual(contents(stored).filter(([name]) => !(losesHead && name.startsWith('logit_'))));
    expect([back.encoder, back.head]).toEqual([stored.encoder, losesHead ? undefined : stored.head]);
    expect([back.fingerprint, monitor.messages('warning')]).toEqual([stored.fingerprint, []]);
  });
});

test.each([
  ['post-norm', pretrained],
  ['pre-norm CTC', tuned],
  ['log-mel', mel],
])('%s: each row of a ragged batch is as it would be alone, whatever the padding holds', async (_name, checkpoint) => {
  const stored = openOwnModel(checkpoint);
  const lengths = [5000, 400, 719, 720, 0];
  const padded = new Float32Array(lengths.length * 5000).fill(Number.NaN);
  for (const [row, length] of lengths.entries()) padded.set(sound(length, row + 1), row * 5000);
  const session = await openSession((await exported({ checkpoint })).path);
  const [batch] = await session.run(padded, lengths, ['last_hidden_state']);
  expect(batch.every(Number.isFinite)).toBe(true);
  for (const [row, length] of lengths.slice(0, -1).entries()) {
    const found = batch.subarray(row * frameCount(5000) * 24).subarray(0, frameCount(length) * 24);
    expectClose(found, runOn(context.engine, stored, sound(length, row + 1)).features, { tolerance: 1e-5 });
  }
});

test('a format that cannot hold a log-mel model is refused', async () => {
  await expect(exported({ checkpoint: mel, format: 'huggingface' })).rejects.toThrow(/cannot hold/);
});

test('a file may stop at a layer, take no mask, and give units from another layer', async () => {
  const stored = openOwnModel(tuned);
  const codebook = writeFrameCodebook(context.engine, stored, waveform, 2);
  const { path, bytes } = await exported({ checkpoint: tuned, layerIndex: 1, mask: false, codebook });
  expect(bytes).toBeLessThan((await exported({ checkpoint: tuned })).bytes);
  expect((await openSession(path)).takesMask).toBe(false);
  const model = await loadModel(path);
  expect(model.info).toMatchObject({ layer: 1, normalize: true, units: { classes: 15, layer: 2 } });
  expectClose((await model.features(waveform, 16_000)).data, runOn(context.engine, stored, waveform, 1).features);
  expect([...(await model.units(waveform, 16_000))]).toEqual([...Array(15).keys()]);
  await expect(model.transcribe(waveform, 16_000)).rejects.toThrow(/no CTC head/);

  await expect(exported({ codebook })).rejects.toThrow(/was fitted on other weights/);
  await expect(exported({ checkpoint: tuned, codebook, normalize: false })).rejects.toThrow(/Pass --normalize/);
  await expect(exported({ layerIndex: 4 })).rejects.toThrow(/has layers 1 to 3/);
  await expect(exported({ layerIndex: 1, format: 'torchaudio' })).rejects.toThrow(/does not apply/);
});

test('external weights still load after their folder is moved', async () => {
  const [stored, folder] = [openOwnModel(pretrained), scratch()];
  writeOnnxModel(join(folder, 'here/model.onnx'), stored, { maxInlineBytes: 1000 });
  fs.renameSync(join(folder, 'here'), join(folder, 'there'));
  expect(fs.readdirSync(join(folder, 'there')).sort()).toEqual(['model.onnx', 'model.onnx_data']);
  expect((await checkOnnx(join(folder, 'there/model.onnx'), stored, {}, context.engine)).difference).toBeLessThan(1e-5);
});

test('a file that computes something else fails the check', async () => {
  const other = openOwnModel(writeRandomModel(scratch(), POST_NORM, 2));
  await expect(checkOnnx((await exported({})).path, other, {}, context.engine)).rejects.toThrow(/differ by/);
});

test('an export that fails leaves the earlier one, and the same export gives the same bytes', async () => {
  const [stored, checkpoint, output] = [openOwnModel(pretrained), scratch(), scratch()];
  const spoil = (tensor) => ({ ...tensor, read: () => tensor.read().fill(Number.NaN) });
  writeModelTensors(checkpoint, stored, stored.tensors.map(spoil));
  const before = fs.readFileSync((await exported({ output })).path);
  await expect(exported({ checkpoint, output, overwrite: true })).rejects.toThrow(/gives NaN or infinite features/);
  expect(fs.readdirSync(output)).toEqual(['.hubert-pretrain', 'model.onnx']);
  expect(fs.readFileSync(join(output, 'model.onnx')).equals(before)).toBe(true);
  expect(fs.readFileSync((await exported({})).path).equals(before)).toBe(true);
});

test('only an earlier export is overwritten', async () => {
  const output = scratch();
  fs.writeFileSync(join(output, 'README.md'), 'mine');
  await exported({ checkpoint: tuned, format: 'huggingface', output });
  await exported({ format: 'huggingface', output });
  const names = [
    '.hubert-pretrain',
    'README.md',
    'config.json',
    'model.safetensors',
    'onnx',
    'preprocessor_config.json',
  ];
  expect(fs.readdirSync(output).sort()).toEqual(names);

  const config = JSON.parse(fs.readFileSync(join(output, 'config.json'), 'utf8'));
  fs.writeFileSync(join(output, 'config.json'), JSON.stringify({ ...config, transformers_version: '5.0.0' }));
  await expect(exported({ format: 'huggingface', output })).rejects.toThrow(/config.json has been changed/);
  await expect(exported({ format: 'huggingface', output: tuned })).rejects.toThrow(/not an earlier export/);
  await expect(exported({ output: join(pretrained, 'model.safetensors') })).rejects.toThrow(/ending of another format/);
  const { path } = await exported({ format: 'torchaudio' });
  await expect(exported({ format: 'torchaudio', checkpoint: path, output: path })).rejects.toThrow(/would replace/);
  const { path: folder } = await exported({ format: 'huggingface' });
  const inPlace = { format: 'huggingface', checkpoint: folder, output: folder, layers: 1 };
  await expect(exported(inPlace)).rejects.toThrow(/would replace/);
  await exported({ checkpoint: folder, output: join(folder, 'onnx'), overwrite: true });
  await exported({ checkpoint: folder, output: join(folder, 'onnx/model.onnx'), quantize: 'fp16' });
});

test('a link is written through, and a pipe or too long a name is refused', async () => {
  const [link, pipe, target] = ['link.onnx', 'pipe', 'target.onnx'].map((name) => join(scratch(), name));
  fs.symlinkSync(target, link);
  const { path, bytes } = await exported({ output: link });
  expect([path, fs.readlinkSync(link), fs.statSync(target).size]).toEqual([link, target, bytes]);
  execFileSync('mkfifo', [pipe]);
  await expect(exported({ output: pipe })).rejects.toThrow(/is a pipe/);
  await exported({ output: join(scratch(), 'a'.repeat(240)) });
  await expect(exported({ output: join(scratch(), 'a'.repeat(241)) })).rejects.toThrow(/more than 240 bytes/);
});

test('scripts/export-onnx prints the path alone, and a wrong call exits with 2', () => {
  const output = join(scratch(), 'a b', 'hubert.onnx');
  const args = ['--checkpoint', pretrained, '--output', output];
  const script = packagePath('scripts/export-onnx');
  expect(execFileSync(script, args, { encoding: 'utf8', stdio: 'pipe' })).toBe(`${output}\n`);
  expect(spawnSync(script, [...args, '--layer-index', '-1']).status).toBe(2);
});
