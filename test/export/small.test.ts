import fs from 'node:fs';
import { join } from 'node:path';
import { fromBinary } from '@bufbuild/protobuf';
import { ModelProtoSchema, TensorProto_DataType } from 'onnx-buf';
import { describe, expect, test } from 'vitest';
import { openModel } from '../../src/checkpoints/open.js';
import { openOwnModel } from '../../src/checkpoints/own.js';
import { writeOnnxModel } from '../../src/export/onnx.js';
import { checkOnnx } from '../../src/export/onnx-check.js';
import { exportModel } from '../../src/pipeline/export.js';
import { openOnnxExtractor } from '../../src/pipeline/inference/onnx-model.js';
import { openRecogniser } from '../../src/pipeline/inference/recogniser.js';
import { openSession, readModelInfo } from '../../src/runtime/onnxruntime.js';
import { frameCount } from '../../src/support/frames.js';
import { testContext } from '../support/engines.js';
import { expectClose, scratch } from '../support/helpers.js';
import { POST_NORM, PRE_NORM_CTC, runOn, sound, writeFrameCodebook, writeRandomModel } from '../support/models.js';

const context = await testContext();
const pretrained = writeRandomModel(scratch(), POST_NORM);
const tuned = writeRandomModel(scratch(), PRE_NORM_CTC);
const mel = writeRandomModel(scratch(), { encoder: { ...POST_NORM.encoder, frontEnd: 'mel' } });
const waveform = sound(5000);

const exported = (options: object) =>
  exportModel({ checkpoint: pretrained, format: 'onnx', output: scratch(), ...options }, context);
const contentsOf = (path: string) => fromBinary(ModelProtoSchema, fs.readFileSync(path)).graph;

describe.each([
  ['int8', pretrained, 0.08],
  ['int8', tuned, 0.08],
  ['int8', mel, 0.08],
  ['fp16', tuned, 2e-3],
])('%s, model %#', (quantize, checkpoint, tolerance) => {
  const stored = openOwnModel(checkpoint);

  test('is close to the original, and a row of a batch depends on nothing else in it', async () => {
    const { path, difference } = await exported({ checkpoint, quantize });
    expect(readModelInfo(path).quantize).toBe(quantize);
    expect(difference).toBeGreaterThan(tolerance / 100);
    expect(difference).toBeLessThan(tolerance);

    const lengths = [5000, 3000, 720, 0];
    const clips = [sound(5000).map((value) => 4 * value), sound(3000, 2), new Float32Array(720), new Float32Array()];
    const padded = new Float32Array(lengths.length * 5000).fill(Number.NaN);
    for (const [row, clip] of clips.entries()) padded.set(clip, row * 5000);
    const session = await openSession(path);
    const [batch] = await session.run(padded, lengths, ['last_hidden_state']);
    expect(batch.every(Number.isFinite)).toBe(true);
    const found = batch.subarray(frameCount(5000) * 24).subarray(0, frameCount(3000) * 24);
    expectClose(found, runOn(context.engine, stored, clips[1]).features, { tolerance });
    padded.set(sound(5000, 3));
    const [again] = await session.run(padded, lengths, ['last_hidden_state']);
    expect(again.subarray(frameCount(5000) * 24)).toEqual(batch.subarray(frameCount(5000) * 24));
  });

  test('leaves in float32 only the head and what reads the waveform, and uses only standard operators', async () => {
    const { initializer, node } = contentsOf((await exported({ checkpoint, quantize })).path);
    const matrices = initializer.filter(({ dims }) => dims.length > 1);
    const whole = matrices.filter(({ dataType }) => dataType === TensorProto_DataType.FLOAT);
    const spared = /^(mel\.|cosine_basis|aux\.|wav2vec2.feature_extractor.conv_layers.0\.)/;
    expect(whole).toEqual(matrices.filter(({ name }) => spared.test(name)));
    expect(matrices.length - whole.length).toBe((checkpoint === mel ? 0 : 6) + 2 + 3 * 6);
    expect(node.filter(({ domain }) => domain !== '')).toEqual([]);
  });

  test('fails the check if it holds other weights', async () => {
    const other = openOwnModel(writeRandomModel(scratch(), stored, 2));
    const { path } = await exported({ checkpoint, quantize });
    await expect(checkOnnx(path, other, { quantize }, context.engine)).rejects.toThrow(/differ by/);
  });
});

test('int8 says how alike the file is to its model, by the features or by the tokens', async () => {
  await exported({ quantize: 'int8' });
  expect(context.messages('note').at(-1)).toMatch(/mean cosine similarity of (0\.99\d|1\.000) to/);
  await exported({ quantize: 'int8', checkpoint: tuned });
  expect(context.messages('note').at(-1)).toMatch(/same token as the original in (9\d|100)% of the frames/);
});

test('no pair of int8 weights can overflow the 16-bit sums of x86 without VNNI', async () => {
  const { initializer } = contentsOf((await exported({ quantize: 'int8' })).path);
  const sums = initializer
    .filter(({ dataType }) => dataType === TensorProto_DataType.INT8)
    .flatMap(({ dims, rawData }) => {
      const [bytes, outputs] = [Int8Array.from(rawData), Number(dims[1])];
      return [...bytes].map((byte, i) => (Math.floor(i / outputs) % 2 ? Math.abs(byte + bytes[i - outputs]) : 0));
    });
  const largest = sums.reduce((most, sum) => Math.max(most, sum));
  expect(largest).toBeGreaterThanOrEqual(127);
  expect(255 * largest).toBeLessThan(2 ** 15);
});

test('quantised weights may lie in a file of their own', async () => {
  const [stored, path] = [openOwnModel(tuned), join(scratch(), 'model.onnx')];
  writeOnnxModel(path, stored, { quantize: 'int8', maxInlineBytes: 1000 });
  expect(fs.existsSync(`${path}_data`)).toBe(true);
  expect((await checkOnnx(path, stored, { quantize: 'int8' }, context.engine)).difference).toBeLessThan(0.08);
});

test('--layers keeps the first layers, in every format', async () => {
  const second = runOn(context.engine, openOwnModel(pretrained), waveform, 2).features;
  const extractor = await openOnnxExtractor({ checkpoint: (await exported({ layers: 2 })).path });
  expectClose(await extractor.compute(waveform), second);
  for (const format of ['huggingface', 'torchaudio']) {
    const back = await openModel((await exported({ layers: 2, format })).path, {}, context);
    expect(back.encoder.layers).toBe(2);
    expectClose(runOn(context.engine, back, waveform).features, second);
  }
});

test('--layers keeps the head, with a warning, and takes a codebook of a layer that is left', async () => {
  const monitor = await testContext();
  const codebook = writeFrameCodebook(context.engine, openOwnModel(tuned), waveform, 2);
  const options = { checkpoint: tuned, format: 'onnx', output: scratch(), layers: 2, codebook } as const;
  const { path } = await exportModel(options, monitor);
  expect(monitor.messages('warning')).toEqual([expect.stringContaining('finetune --layers 2')]);
  expect(readModelInfo(path).vocabulary).toEqual(PRE_NORM_CTC.head.vocabulary);
  const extractor = await openOnnxExtractor({ checkpoint: path, units: true });
  expect([...(await extractor.compute(waveform))]).toEqual([...Array(15).keys()]);

  await expect(exported({ ...options, output: scratch(), layers: 1 })).rejects.toThrow(
    /quantises layer 2, and --layers is 1/,
  );
  await expect(exported({ layers: 4 })).rejects.toThrow(/--layers is 4, and .* has only 3/);
  await expect(exported({ layers: 1, layerIndex: 1 })).rejects.toThrow(/--layers and --layer-index/);
  await expect(exported({ quantize: 'int8', format: 'huggingface' })).rejects.toThrow(/--quantize does not apply/);
});

test('commands run an ONNX file as they run its checkpoint, and refuse flags that it cannot honour', async () => {
  const { path: checkpoint } = await exported({ checkpoint: tuned });
  const [fromFile, fromFolder] = await Promise.all(
    [checkpoint, tuned].map((checkpoint) => openRecogniser({ checkpoint }, context)),
  );
  expect(fromFile.vocabulary).toEqual(fromFolder.vocabulary);
  expectClose(await fromFile.compute(waveform), await fromFolder.compute(waveform));

  await expect(openRecogniser({ checkpoint: (await exported({})).path }, context)).rejects.toThrow(/no CTC head/);
  await expect(openRecogniser({ checkpoint, normalize: false }, context)).rejects.toThrow(/Normalisation is built/);
  await expect(openRecogniser({ checkpoint, select: 'best' }, context)).rejects.toThrow(/experiment folder/);
  await expect(openOnnxExtractor({ checkpoint, layerIndex: 1 })).rejects.toThrow(/gives only the final features/);
  await expect(openOnnxExtractor({ checkpoint, units: true })).rejects.toThrow(/Export it with --codebook/);
  await expect(exported({ checkpoint })).rejects.toThrow(/is an exported file/);
});
