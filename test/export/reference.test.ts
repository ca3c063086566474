// EXPORT_SIZES="base large" runs the first test on full-sized models, which takes minutes and several gigabytes.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openOwnModel, writeModelTensors } from '../../src/checkpoints/own.js';
import { MODEL_SIZES } from '../../src/model/config.js';
import { Hubert } from '../../src/model/hubert.js';
import { declaredWeights } from '../../src/model/weights.js';
import { exportModel } from '../../src/pipeline/export.js';
import { loadModel } from '../../src/runtime/index.js';
import { openSession } from '../../src/runtime/onnxruntime.js';
import { elementCount } from '../../src/support/shapes.js';
import { testContext } from '../support/engines.js';
import { needs, referencePython, scratch } from '../support/helpers.js';
import { largestDifference, POST_NORM, PRE_NORM_CTC, runOn, sound, writeRandomModel } from '../support/models.js';
import { askReference, readFound, writeWaveforms } from './reference.js';

const context = await testContext();
const LENGTHS = [47_123, 400, 719, 720];
const waveforms = Object.fromEntries(LENGTHS.map((length, i) => [length, sound(length, i + 1)]));
const longest = waveforms[LENGTHS[0]];

const sized = (name: string, classes = 500) => {
  const { encoder, finalDim } = MODEL_SIZES[name];
  return { encoder, head: { kind: 'units' as const, classes, finalDim } };
};

async function exportAll(description) {
  const folder = scratch();
  const checkpoint = writeRandomModel(join(folder, 'checkpoint'), description);
  await exportModel({ checkpoint, format: 'huggingface', output: join(folder, 'huggingface') }, context);
  const { builder } = await exportModel({ checkpoint, format: 'torchaudio', output: folder }, context);
  writeWaveforms(folder, waveforms);
  return { task: 'exports', folder, builder, normalize: description.encoder.normalize };
}

async function transcribed(folder: string) {
  const model = await loadModel(folder);
  const text = await model.transcribe(longest, 16_000);
  await model.close();
  expect(new Set(text).size).toBeGreaterThan(2);
  return text;
}

test('torchaudio, transformers and ONNX Runtime agree on our exports', async (test) => {
  const python = referencePython(test);
  const descriptions = process.env.EXPORT_SIZES?.split(' ').map((name) => sized(name)) ?? [POST_NORM, PRE_NORM_CTC];
  const jobs = [];
  for (const description of descriptions) jobs.push(await exportAll(description));
  const reports = await askReference(python, jobs);

  for (const [i, { folder }] of jobs.entries()) {
    const { problems, text } = reports[i];
    expect(problems).toEqual([]);
    const found = readFound(folder);
    const stored = openOwnModel(join(folder, 'checkpoint'));
    const output = stored.head?.kind === 'ctc' ? 'logits' : 'features';
    const differences: Record<string, number> = {};

    const session = await openSession(join(folder, 'huggingface/onnx/model.onnx'));
    const port = [output === 'logits' ? 'logits' : 'last_hidden_state'];
    const padded = new Float32Array(LENGTHS.length * longest.length);
    for (const [row, length] of LENGTHS.entries()) padded.set(waveforms[length], row * longest.length);
    const [batch] = await session.run(padded, LENGTHS, port);
    for (const [row, length] of LENGTHS.entries()) {
      const [alone] = await session.run(waveforms[length], [length], port);
      const start = (row * batch.length) / LENGTHS.length;
      differences[`ONNX, ${length}`] = largestDifference(alone, found[`torchaudio.${length}`]);
      differences[`ragged, ${length}`] = largestDifference(batch.subarray(start, start + alone.length), alone);
    }
    await session.close();

    differences.transformers = largestDifference(runOn(context.engine, stored, longest)[output], found.transformers);
    for (let layer = 1; layer <= stored.encoder.layers; layer++) {
      const { features } = runOn(context.engine, stored, longest, layer);
      differences[`layer ${layer}`] = largestDifference(features, found[`layer.${layer}`]);
    }
    if (process.env.EXPORT_SIZES) console.log(differences);
    for (const [name, difference] of Object.entries(differences)) expect(difference, name).toBeLessThan(1e-4);
    if (output === 'logits') expect(text.replace(/ +/g, ' ')).toBe(await transcribed(join(folder, 'huggingface')));
    stored.close();
  }
}, 1_200_000);

test("torchaudio loads a base checkpoint's model.safetensors strictly", async (test) => {
  const python = referencePython(test);
  const { encoder, head } = sized('base', 100);
  const specs = declaredWeights((weights) => new Hubert({ encoder, head }, weights));
  const tensors = specs.map(({ name, shape }) => ({ name, shape, read: () => new Float32Array(elementCount(shape)) }));
  const checkpoint = scratch();
  writeModelTensors(checkpoint, { encoder, head }, tensors);
  expect(await askReference(python, [{ task: 'strict', checkpoint }])).toEqual([{ parameters: 94_594_176 }]);
});

test('transformers.js runs the Hugging Face folders', async (test) => {
  const cwd = process.env.TRANSFORMERS_JS;
  needs(test, cwd, 'TRANSFORMERS_JS, a folder in which @huggingface/transformers is installed');
  const [bare, ctc] = [await exportAll(POST_NORM), await exportAll(PRE_NORM_CTC)].map(({ folder }) => folder);
  // In a process of its own, since it brings another version of ONNX Runtime.
  const script = `
    import { readFileSync } from 'node:fs';
    import { AutoFeatureExtractor, AutoModel, env, pipeline } from '@huggingface/transformers';
    env.allowRemoteModels = false;
    const [bare, ctc] = process.argv.slice(1);
    const audio = Float32Array.from(JSON.parse(readFileSync(0, 'utf8')));
    const model = await AutoModel.from_pretrained(bare, { dtype: 'fp32' });
    const { last_hidden_state } = await model(await (await AutoFeatureExtractor.from_pretrained(bare))(audio));
    const transcribe = await pipeline('automatic-speech-recognition', ctc, { dtype: 'fp32' });
    const { text } = await transcribe(audio);
    const doubled = transcribe.tokenizer.decode([2, 2, 0, 2, 1, 3], { skip_special_tokens: true });
    console.log(JSON.stringify({ features: [...last_hidden_state.data], text, doubled }));`;
  const args = ['--input-type=module', '--eval', script, join(bare, 'huggingface'), join(ctc, 'huggingface')];
  const output = execFileSync(process.execPath, args, { cwd, input: JSON.stringify([...longest]), encoding: 'utf8' });
  const { features, text, doubled } = JSON.parse(output.trim().split('\n').at(-1) as string);
  expect(doubled).toBe('aa é');
  const expected = runOn(context.engine, openOwnModel(join(bare, 'checkpoint')), longest);
  expect(largestDifference(features, expected.features)).toBeLessThan(1e-4);
  expect(text.replace(/ +/g, ' ').trim()).toBe(await transcribed(join(ctc, 'huggingface')));
});
