// The stages, on models of the released families.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openModel } from '../../src/checkpoints/open.js';
import { extractFeatures } from '../../src/pipeline/extract/extract.js';
import { runFinetuning } from '../../src/pipeline/finetune/stage.js';
import { alignAudio } from '../../src/pipeline/inference/align.js';
import { transcribeAudio } from '../../src/pipeline/inference/transcribe.js';
import { chain } from '../../src/pipeline/pretrain/chain.js';
import { callOf } from '../../src/pipeline/pretrain/plan.js';
import { FINETUNE_SETTINGS } from '../../src/settings/finetune.js';
import { readPretrainRequest } from '../../src/settings/pretrain-request.js';
import { readRequest } from '../../src/settings/request.js';
import { StoppedError } from '../../src/support/errors.js';
import { put, wavBytes } from '../audio/support.js';
import { sungCorpus } from '../finetune/support.js';
import { testContext } from '../support/engines.js';
import { expectClose, fixture, recorder, scratch } from '../support/helpers.js';
import { allWeights, lastCheckpoint, records, smallCorpus, steps } from '../support/runs.js';
import { readTensors, WAVEFORMS } from './support.js';

const context = await testContext();

test.each(['w2v-bert', 'wavlm'])(
  '%s goes on pretraining on labels from its own layer, and resumes exactly',
  async (name) => {
    const options = {
      ...{
        rootPath: smallCorpus(3),
        initFrom: fixture(`families/${name}`),
        recipe: 'continue',
        numClasses: 8,
        workers: 1,
      },
      ...{
        maxUpdates: 6,
        windowSeconds: 1,
        secondsPerBatch: 2,
        secondsPerUpdate: 2,
        logInterval: 1,
        dropout: 0.1,
        layerDrop: 0.3,
      },
    };
    const train = (expDir: string, monitor = recorder()) => {
      const call = callOf(readPretrainRequest({ ...options, expDir }));
      return chain({ ...call, command: [], startedAt: Date.now() }, { ...context, ...monitor });
    };
    const [straight, resumed, stopping] = [scratch(), scratch(), recorder()];
    await train(straight);
    const report = () => records(resumed).length >= 2 && stopping.controller.abort();
    await expect(train(resumed, { ...stopping, report })).rejects.toThrow(StoppedError);
    expect(steps(resumed).at(-1)).toBeLessThan(6);
    await train(resumed);
    expect(allWeights(lastCheckpoint(resumed))).toEqual(allWeights(lastCheckpoint(straight)));

    const [before, after] = await Promise.all(
      [options.initFrom, straight].map((model) => openModel(model, {}, context)),
    );
    expect(after.encoder).toEqual(before.encoder);
    const unchanged = before.tensors.filter(
      ({ name, read }) => after.has(name) && `${after.read(name)}` === `${read()}`,
    );
    expect(unchanged.map(({ name }) => name)).toEqual([]);
  },
);

test.each(['w2v-bert-rotary-adapter', 'wavlm-classifier', 'mms:fra'])(
  'the first layer of %s is fine-tuned',
  async (name) => {
    const expDir = scratch();
    const { train, valid } = sungCorpus(3);
    const options = {
      ...{ expDir, train, valid, checkpoint: fixture(`families/${name}`), layers: 1, workers: 1, maskLength: 2 },
      ...{ maxUpdates: 24, validInterval: 4, secondsPerBatch: 3, freezeEncoderUpdates: 1, learningRate: 0.02 },
    };
    await runFinetuning({ request: readRequest(FINETUNE_SETTINGS, options, 'finetune'), command: [] }, context);
    const losses = records(expDir, 'valid', 'finetune').map(({ loss }) => loss);
    expect(losses.at(-1)).toBeLessThan(losses[0]);
    const [before, after] = await Promise.all(
      [options.checkpoint, expDir].map((model) => openModel(model, {}, context)),
    );
    expect(after.encoder).toEqual({ ...before.encoder, layers: 1 });
  },
);

test('a model whose adapter lowers the frame rate extracts, transcribes and aligns on the usual grid', async () => {
  const checkpoint = fixture('families/w2v-bert-rotary-adapter');
  const expected = readTensors(join(checkpoint, 'expected.safetensors'));
  const folder = scratch();
  const audio = [put(join(folder, 'a.wav'), wavBytes(WAVEFORMS[0], { float: true }))];

  const { files } = await extractFeatures({ checkpoint, audio, output: scratch() }, context);
  const { values } = expected['0.output'];
  expectClose(
    new Float32Array(Uint8Array.from(readFileSync(files[0].output).subarray(-4 * values.length)).buffer),
    values,
  );

  const tokens = ['', ' ', 'a', 'b', 'é', ''];
  const logits = expected['0.logits'];
  const best = Array.from({ length: logits.shape[1] }, (_, t) => {
    const frame = logits.values.subarray(6 * t, 6 * t + 6);
    return frame.indexOf(Math.max(...frame));
  });
  const text = best.map((token, t) => (token === best[t - 1] ? '' : tokens[token])).join('');
  const [heard] = (await transcribeAudio({ checkpoint, audio }, context)).files;
  expect([heard.text, text.length > 0]).toEqual([text.trim(), true]);

  put(join(folder, 'a.txt'), 'a b a\n');
  const [{ words }] = (await alignAudio({ checkpoint, audio, output: scratch() }, context)).files;
  expect(words.length).toBe(3);
  // The adapter's own 5 frames would end by 0.1 s.
  expect(words[2].end).toBeGreaterThan(0.15);
});
