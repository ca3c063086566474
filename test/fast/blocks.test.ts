// Models of each --block, and of a --teacher, from pretraining to their exports.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadModel } from '../../src/checkpoints/load.js';
import { openModel } from '../../src/checkpoints/open.js';
import { readLabelRecord } from '../../src/labels/record.js';
import { exportModel } from '../../src/pipeline/export.js';
import { runFinetuning } from '../../src/pipeline/finetune/stage.js';
import { chain } from '../../src/pipeline/pretrain/chain.js';
import { callOf, planIterations } from '../../src/pipeline/pretrain/plan.js';
import { openSession } from '../../src/runtime/onnxruntime.js';
import { FINETUNE_SETTINGS } from '../../src/settings/finetune.js';
import { readPretrainRequest } from '../../src/settings/pretrain-request.js';
import { readRequest } from '../../src/settings/request.js';
import { layout } from '../../src/support/layout.js';
import { askReference } from '../export/reference.js';
import { padded, rowOf, WAVEFORMS } from '../families/support.js';
import { sungCorpus } from '../finetune/support.js';
import { testContext } from '../support/engines.js';
import { expectClose, fixture, referencePython, scratch } from '../support/helpers.js';
import { runOn } from '../support/models.js';
import { records, smallCorpus } from '../support/runs.js';

const context = await testContext();
const QUICK = {
  ...{ recipe: 'fast', width: 64, layers: 2, numClasses: 8, windowSeconds: 1, secondsPerBatch: 4, workers: 1 },
  ...{ maxUpdates: 30, rootPath: smallCorpus(3) },
};

async function pretrained(options) {
  const expDir = scratch();
  const call = callOf(readPretrainRequest({ ...QUICK, expDir, ...options }));
  await chain({ ...call, command: [], startedAt: Date.now() }, context);
  return expDir;
}

describe.each(['lean-conformer', 'wav2vec2-bert'])('%s', async (block) => {
  const checkpoint = await pretrained({ block });
  const stored = await openModel(checkpoint, {}, context);
  const { engine } = context;

  test('it learns', () => {
    const { masked_loss, label_entropy } = records(checkpoint, 'valid').at(-1);
    expect(masked_loss).toBeLessThan(label_entropy - 0.1);
  });

  test('a padded batch gives what each utterance does alone, in the engine and in ONNX', async () => {
    const { values, lengths, samples } = padded(WAVEFORMS);
    const { model, parameters } = loadModel(engine, stored);
    const ours = engine.scope(() => {
      const batch = engine.upload(values, [lengths.length, samples]);
      return engine.read(model.encoder.forward(engine, batch, engine.lengths(lengths, samples)));
    });
    parameters.dispose();
    const { path } = await exportModel({ checkpoint, format: 'onnx', output: scratch() }, context);
    const session = await openSession(path);
    const [exported] = await session.run(values, lengths, ['last_hidden_state']);
    await session.close();
    for (const [row, waveform] of WAVEFORMS.entries()) {
      const { features } = runOn(engine, stored, waveform);
      for (const batch of [ours, exported]) {
        expectClose(rowOf(batch, lengths.length, row, features.length), features, { tolerance: 1e-4 });
      }
    }
  });

  test('it is not continued as another block', async () => {
    await expect(pretrained({ initFrom: checkpoint, block: 'transformer' })).rejects.toThrow(
      '--block transformer is not the block of',
    );
  });

  if (block !== 'wav2vec2-bert') return;
  test("its recogniser gives the same logits in transformers' own class", async (test) => {
    const python = referencePython(test);
    const { train, valid } = sungCorpus(3);
    const options = { train, valid, expDir: scratch(), checkpoint, maxUpdates: 3, freezeEncoderUpdates: 0, workers: 1 };
    const request = readRequest(FINETUNE_SETTINGS, options, 'finetune');
    await runFinetuning({ request, command: [] }, context);
    const { path } = await exportModel(
      { checkpoint: options.expDir, format: 'huggingface', output: scratch() },
      context,
    );
    const job = { task: 'family', folder: path, waveform: fixture('families/inputs.safetensors') };
    const [{ kind, problems, logits }] = await askReference(python, [job]);
    expect([kind, problems]).toEqual(['Wav2Vec2BertForCTC', []]);
    const ours = runOn(engine, await openModel(options.expDir, {}, context), WAVEFORMS[1]).logits;
    expectClose(logits.flat(), ours, { tolerance: 1e-4 });
  });
});

test("a new model of fast has the lean block, unless its front end or an earlier iteration's block says otherwise", async () => {
  const blocksOf = async (options) => {
    const plans = await planIterations(
      callOf(readPretrainRequest({ ...QUICK, iterations: 2, ...options })),
      1,
      context,
    );
    return plans.map(({ settings }) => settings.block);
  };
  expect(await blocksOf({ expDir: scratch() })).toEqual(['lean-conformer', 'lean-conformer']);
  expect(await blocksOf({ expDir: scratch(), frontEnd: 'conv' })).toEqual(['transformer', 'transformer']);
  // As release 0.2 stored it: with no word of a block.
  const expDir = await pretrained({ block: 'transformer', maxUpdates: 1 });
  const path = layout.settings(layout.run(expDir, 1));
  writeFileSync(
    path,
    JSON.stringify(JSON.parse(readFileSync(path, 'utf8')), (key, value) => (key === 'block' ? undefined : value)),
  );
  expect(await blocksOf({ expDir, maxUpdates: 1, warmStart: [true, false] })).toEqual(['transformer', 'transformer']);
});

test("--teacher takes its labels from two thirds up a model's layers, and goes with no --checkpoint", async () => {
  const teacher = await pretrained({ layers: 6, width: 32, maxUpdates: 1 });
  const student = await pretrained({ teacher, maxUpdates: 2 });
  const { fingerprint } = await openModel(teacher, {}, context);
  expect(readLabelRecord(join(layout.run(student, 1), 'labels')).origin).toMatchObject({
    layer: 4,
    model: fingerprint,
  });
  await expect(pretrained({ teacher, checkpoint: teacher })).rejects.toThrow('Give one');
  await expect(pretrained({ teacher, featureType: 'mfcc' })).rejects.toThrow('Leave out --feature-type mfcc');
});
