import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openAudio } from '../../src/audio/read.js';
import { openModel } from '../../src/checkpoints/open.js';
import { bestClasses, greedyText } from '../../src/decode/greedy.js';
import { exportModel } from '../../src/pipeline/export.js';
import { loadModel } from '../../src/runtime/index.js';
import { releasedModel } from '../checkpoints/released.js';
import { testContext } from '../support/engines.js';
import { expectClose, realSpeech, referencePython, scratch } from '../support/helpers.js';
import { largestDifference, runOn } from '../support/models.js';
import { askReference, readFound, writeWaveforms } from './reference.js';

const context = await testContext();

async function released(test: { skip(note: string): never }, name: string, normalize?: boolean) {
  return openModel(await releasedModel(test, name, context), { normalize }, context);
}

async function firstRecording(folder: string) {
  const name = readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .sort()
    .find((file) => /\.(flac|wav)$/.test(file));
  const audio = await openAudio(join(folder, name as string));
  const samples = await audio.read(0, audio.samples);
  await audio.close();
  return samples;
}

test('wav2vec2-base-960h matches transformers on real speech, imported and then exported', async (test) => {
  const name = 'facebook/wav2vec2-base-960h';
  const speech = (await firstRecording(realSpeech(test, 'LibriSpeech/dev-clean'))).slice(0, 64_000);
  const python = referencePython(test);
  const model = await released(test, name);
  const folder = scratch();
  writeWaveforms(folder, { speech });
  const [{ text }] = await askReference(python, [{ task: 'released', folder, name }]);
  const found = readFound(folder);
  expect(text.split(' ').length).toBeGreaterThan(4);

  const { features, logits } = runOn(context.engine, model, speech);
  expectClose(features, found.features, { name: 'features' });
  expectClose(logits, found.logits, { name: 'logits' });
  expect(greedyText(model.head.vocabulary, bestClasses(logits, 32))).toBe(text);

  await exportModel({ checkpoint: model.source, format: 'onnx', output: folder }, context);
  const exported = await loadModel(folder);
  expectClose((await exported.features(speech, 16_000)).data, found.features, { name: 'ONNX features' });
  expect(await exported.transcribe(speech, 16_000)).toBe(text);
  await exported.close();
});

test("layer 9 of hubert-base-ls960 matches fairseq's features", async (test) => {
  const folder = realSpeech(test, 'formats/fairseq-hubert');
  referencePython(test); // It stands for "extras may be fetched".
  const model = await released(test, 'facebook/hubert-base-ls960', false);
  const npy = readFileSync(join(folder, 'sample.base.L9.npy'));
  const expected = new Float32Array(new Uint8Array(npy.subarray(10 + npy.readUInt16LE(8))).buffer);
  const { features } = runOn(context.engine, model, await firstRecording(folder), 9);
  expect(largestDifference(features, expected)).toBeLessThan(1e-3);
});
