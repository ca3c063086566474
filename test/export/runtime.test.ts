import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { resample } from '../../src/audio/resample.js';
import { openOwnModel } from '../../src/checkpoints/own.js';
import { writeOnnxModel } from '../../src/export/onnx.js';
import { planWindows } from '../../src/model/windows.js';
import { loadModel, PretrainError } from '../../src/runtime/index.js';
import { readModelInfo } from '../../src/runtime/onnxruntime.js';
import { packagePath } from '../../src/support/package.js';
import { testEngine } from '../support/engines.js';
import { expectClose, scratch } from '../support/helpers.js';
import { POST_NORM, runOn, sound, writeRandomModel } from '../support/models.js';

const engine = await testEngine();
const stored = openOwnModel(writeRandomModel(scratch(), POST_NORM));
const path = join(scratch(), 'model.onnx');
writeOnnxModel(path, stored);
const model = await loadModel(path, { intraOpNumThreads: 1 });

test('the file says what it expects, and other rates are resampled', async () => {
  const info = { sampleRate: 16_000, frameWindow: 400, frameHop: 320, normalize: false, width: 24 };
  expect(model.info).toEqual({ ...info, model: stored.fingerprint });
  const { data, frames, width } = await model.features(sound(44_100), 44_100);
  expect([frames, width]).toEqual([49, 24]);
  expectClose(data, runOn(engine, stored, resample(sound(44_100), 44_100)).features);
});

test('a long recording goes in windows, and one under a frame gives none', async () => {
  const long = sound(61 * 16_000);
  const { data, frames } = await model.features(long, 16_000);
  expect(frames).toBe(3049);
  const [, { offset, samples, keepFrom }] = planWindows(long.length);
  const last = runOn(engine, stored, long.subarray(offset, offset + samples)).features.subarray(keepFrom * 24);
  expectClose(data.subarray(data.length - last.length), last);
  expect(await model.features(sound(399), 16_000)).toEqual({ data: new Float32Array(), frames: 0, width: 24 });
});

test('wrong calls are named', async () => {
  await expect(model.features(new Int16Array(999), 16_000)).rejects.toThrow(/must be a Float32Array/);
  await expect(model.features(sound(999))).rejects.toThrow(/Give the sample rate/);
  await expect(model.features(sound(999), 16)).rejects.toThrow(PretrainError);
  await expect(model.features(sound(999).fill(Number.NaN, 5), 16_000)).rejects.toThrow(/NaN/);
  await expect(model.units(sound(999), 16_000)).rejects.toThrow(/--codebook/);
  await expect(loadModel(`${path}.absent`)).rejects.toThrow(/does not exist/);
});

test('a file that is cut short, or is something else, gives a message', async () => {
  const copy = join(scratch(), 'copy.onnx');
  fs.writeFileSync(copy, fs.readFileSync(path).subarray(0, -1));
  await expect(loadModel(copy)).rejects.toThrow(/copy\.onnx is damaged: it is cut short/);
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 40 }), (bytes) => {
      fs.writeFileSync(copy, bytes);
      expect(() => readModelInfo(copy)).toThrow(PretrainError);
    }),
  );
});

test('the entry point loads no engine', () => {
  const script = `
    import { loadModel } from 'hubert-pretrain/runtime';
    const { frames } = await (await loadModel(process.argv[1])).features(new Float32Array(8000), 8000);
    console.log(frames, process.report.getReport().sharedObjects.some((name) => /libtorch|tensorflow/.test(name)));`;
  const options = { cwd: packagePath('.'), env: {}, encoding: 'utf8' } as const;
  expect(execFileSync(process.execPath, ['--input-type=module', '--eval', script, path], options)).toBe('49 false\n');
});
