// The finetune, transcribe and evaluate commands, as a user runs them.
import { cpSync, existsSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { openAudio } from '../../src/audio/read.js';
import { readMetrics } from '../../src/formats/metrics-log.js';
import { planWindows } from '../../src/model/windows.js';
import { finetune } from '../../src/pipeline/finetune/finetune.js';
import { loadModel } from '../../src/runtime/index.js';
import { checkpointSteps, layout } from '../../src/support/layout.js';
import { put, wavBytes } from '../audio/support.js';
import { expectClose, referencePython, scratch } from '../support/helpers.js';
import { POST_NORM, writeRandomModel } from '../support/models.js';
import { allWeights, expectRefusal, run, succeed, tensorsOf } from '../support/runs.js';
import { askReference, phrase, shortSpeech, sing, sungCorpus } from './support.js';

const words = (text: string) => text.split(' ');
const runOf = (expDir: string) => layout.run(expDir, 'finetune');
const validations = (expDir: string) => readMetrics(runOf(expDir)).filter(({ split }) => split === 'valid');
const UNMASKED = '--mask-prob 0 --mask-channel-prob 0 --encoder-layer-drop 0 --encoder-ff-interm-dropout 0 --threads 1';

describe('a model that has learnt to spell', () => {
  // It is validated on phrases that it trains on: errors on new ones would come and go with rounding.
  const corpus = sungCorpus(8);
  const expDir = scratch();
  const clips = [0, 1, 2, 3].map((i) => ({ path: join(corpus.root, 'clips', `${8 + i}.wav`), text: phrase(i) }));
  let printed: { stdout: string; stderr: string };

  beforeAll(async () => {
    const flags = `--checkpoint none --model-name tiny --layers 1 --max-updates 300 --seconds-per-batch 2 ${UNMASKED}`;
    const data = ['--exp-dir', expDir, '--train', corpus.train, '--valid', corpus.valid];
    printed = await succeed(['finetune', ...data, ...words(flags), '--export', 'onnx,huggingface']);
  });

  test('has the vocabulary of its transcripts, a best checkpoint, and a report', () => {
    expect(printed.stderr).toMatch(/8 classes \(lower case, punctuation removed\): <pad> \| .*◌\u0301/);
    expect(printed.stdout).toMatch(/^Best +\S+step-300 \(CER 0.0%, WER 0.0%\)$/m);
    expect(readFileSync(layout.report(expDir), 'utf8')).toContain('Fine-tuning');
    expect(existsSync(layout.exports(expDir))).toBe(false);
  });

  test('transcribes files, and goes on past a bad one', async () => {
    const bad = put(join(scratch(), 'bad.wav'), 'RIFF');
    const result = await run(['transcribe', '--checkpoint', expDir, bad, ...clips.map(({ path }) => path)]);
    expect(result.stdout).toBe(clips.map(({ path, text }) => `${path}\t${text}\n`).join(''));
    expectRefusal(result, 1, /bad\.wav[\s\S]*1 file could not be read/);
  });

  test('transcribes a long recording in windows, as its ONNX export does', async () => {
    const text = Array.from({ length: 90 }, (_, i) => phrase(i % 8)).join(' ');
    const waveform = sing(text);
    expect(planWindows(waveform.length).length).toBe(2);
    const path = put(join(scratch(), 'long.wav'), wavBytes(waveform, { float: true }));
    const { stdout } = await succeed(['transcribe', '--checkpoint', expDir, '--threads', '1', path]);
    const exported = await loadModel(layout.exports(runOf(expDir)), { intraOpNumThreads: 1 });
    expect(stdout).toBe(`${path}\t${await exported.transcribe(waveform, 16_000)}\n`);
    expect(stdout.length - path.length).toBeGreaterThan(text.length / 4);
    for (const { text } of clips) expect(await exported.transcribe(sing(text), 16_000)).toBe(text);
    await exported.close();
  });

  test('is scored on its validation set, or on another', async () => {
    expect((await succeed(['evaluate', '--exp-dir', expDir])).stdout).toMatch(
      /On 4 utterances:\nWER +0.00% +0 errors in 8 words/,
    );
    const [{ path, text }] = clips;
    const [table, output] = [
      put(join(scratch(), 'set.tsv'), `${path}\t${text}, A!\n${path}.gone.wav\ta\n`),
      join(scratch(), 'heard.tsv'),
    ];
    const { stdout, status } = await run([
      'evaluate',
      '--checkpoint',
      expDir,
      '--transcripts',
      table,
      '--output',
      output,
      '--json',
    ]);
    expect(status).toBe(1);
    expect(JSON.parse(stdout)).toMatchObject({ wer: 1 / 3, characterErrors: 2, utterances: 1, leftOut: 1 });
    expect(readFileSync(output, 'utf8').split('\n')[1]).toBe(`${path}\t${text} a\t${text}\t1\t2`);
  });

  test("transcribes in transformers' pipeline", async (test) => {
    const [files, references] = [clips.map(({ path }) => path), clips.map(({ text }) => text)];
    const job = { task: 'transcribe', model: join(layout.exports(runOf(expDir)), 'huggingface'), files, references };
    const [{ texts }] = await askReference(referencePython(test), [job]);
    expect(texts).toEqual(references);
  });

  test('goes on with its own head under --keep-head', async () => {
    const options = { ...corpus, root: undefined, checkpoint: expDir, maxUpdates: 1, learningRate: 1e-9, threads: 1 };
    expect((await finetune({ ...options, expDir: scratch(), keepHead: true })).best.cer).toBe(0);
    // The first run's seed would draw the very head that this encoder grew up with.
    const again = await finetune({ ...options, expDir: scratch(), checkpoint: runOf(expDir), seed: 1 });
    expect(again.best.cer).toBeGreaterThan(0);
  });
});

describe('a run on a pretrained model', () => {
  const home = scratch();
  const expDir = join(home, 'exp');
  const pretrained = writeRandomModel(layout.checkpoint(layout.run(expDir, 1), 7), POST_NORM);
  const { train } = sungCorpus(12, join(home, 'corpus'));
  const options = {
    ...{ train, checkpoint: pretrained, maxUpdates: 12, freezeEncoderUpdates: 3, validInterval: 3, keepBest: 4 },
    ...{ secondsPerBatch: 2, secondsPerUpdate: 4, emaDecay: 0.5, encoderLayerDrop: 0.3, maskLength: 3, threads: 1 },
  };
  let straight: Awaited<ReturnType<typeof finetune>>;

  beforeAll(async () => {
    straight = await finetune({ ...options, expDir, checkpoint: undefined });
  });

  test('trains the head first, then the transformer, and never the convolutions', () => {
    const before = tensorsOf(pretrained);
    const changedBy = (step: number) =>
      [...tensorsOf(layout.checkpoint(runOf(expDir), step))].flatMap(([name, values]) =>
        `${values}` === `${before.get(name)}` ? [] : [name],
      );
    expect(changedBy(3)).toEqual(['aux.weight', 'aux.bias']);
    const trained = [...before.keys()].filter((name) => !/feature_extractor|logit_generator/.test(name));
    expect(changedBy(12)).toEqual([...trained, 'aux.weight', 'aux.bias']);
  });

  test('has the lowest validation CER in its best checkpoint', () => {
    const lowest = Math.min(...validations(expDir).map(({ cer }) => cer));
    expect(straight.best).toMatchObject({ cer: lowest, averaged: true });
    expect(validations(expDir).findLast(({ cer }) => cer === lowest).step).toBe(straight.best.step);
  });

  test('is stopped, refuses changes by name, is moved with its corpus, and ends with the same bytes', async () => {
    const [here, there] = [scratch(), join(scratch(), 'moved')];
    const corpus = sungCorpus(12, join(here, 'corpus'));
    const exp = join(here, 'exp');
    const stop = new AbortController();
    const onProgress = ({ message }) => /^Update 3:/.test(message) && stop.abort();
    await expect(
      finetune({ ...options, train: corpus.train, expDir: exp }, { signal: stop.signal, onProgress }),
    ).rejects.toThrow(/Stopped/);
    expect(checkpointSteps(runOf(exp)).at(-1)).toBeLessThan(12);

    const refuses = (given: object, message: RegExp) =>
      expect(finetune({ expDir: exp, ...given })).rejects.toThrow(message);
    await refuses(
      { headLearningRate: 0.1, letterCase: 'upper' },
      /--letter-case from lower to upper; --head-learning-rate from/,
    );
    await refuses({ checkpoint: writeRandomModel(scratch(), POST_NORM, 2) }, /cannot change: --checkpoint from/);
    await refuses({ valid: corpus.valid }, /the data of --valid cannot change/);
    const table = readFileSync(corpus.train, 'utf8');
    put(corpus.train, table.replace('3.wav\t"', '3.wav\t"a'));
    await refuses({}, /the data of --train cannot change: \S+clips\/3.wav has another text/);
    put(corpus.train, table);
    const clip = join(corpus.root, 'clips/5.wav');
    put(clip, wavBytes(sing(phrase(5)).reverse()));
    await refuses({}, /clips\/5.wav has other audio/);
    put(clip, wavBytes(sing(phrase(5))));

    renameSync(here, there);
    cpSync(pretrained, join(there, 'model'), { recursive: true });
    const resumed = await finetune({ expDir: join(there, 'exp'), checkpoint: join(there, 'model') });
    for (const file of ['model.safetensors', 'ema.safetensors']) {
      expect(readFileSync(join(resumed.checkpoint, file)).equals(readFileSync(join(straight.checkpoint, file)))).toBe(
        true,
      );
    }
    rmSync(join(there, 'corpus'), { recursive: true });
    expect((await finetune({ expDir: join(there, 'exp'), export: ['torchaudio'] })).exports.map(existsSync)).toEqual([
      true,
    ]);
  });

  test('gives the same on two ranks', async () => {
    const twice = await finetune({ ...options, expDir: scratch(), ranks: 2 });
    expectClose(allWeights(twice.checkpoint), allWeights(straight.checkpoint));
    expectClose([twice.validation.loss, twice.validation.cer], [straight.validation.loss, straight.validation.cer]);
  });

  test.each([
    [{ train: undefined }, /Name the transcribed speech with --train/],
    [{ train: join(home, 'nowhere') }, /nowhere: it does not exist/],
    [{ checkpoint: undefined }, /holds no pretrained model. Name one with --checkpoint/],
    [{ keepHead: true }, /--keep-head needs a fine-tuned --checkpoint/],
    [{ modelName: 'large' }, /--model-name large is not the size of/],
    [{ maxUpdates: '20,000' }, /--max-updates cannot be 20,000/],
  ])('refuses %j, and leaves nothing behind', async (given, message) => {
    const fresh = join(scratch(), 'exp');
    await expect(finetune({ ...options, expDir: fresh, ...given })).rejects.toThrow(message);
    expect(existsSync(fresh)).toBe(false);
  });

  test('does not remember hardware that was refused', async () => {
    const fresh = scratch();
    await expect(finetune({ ...options, expDir: fresh, engine: 'tfjs', ranks: 2 })).rejects.toThrow(/one process/);
    expect(existsSync(layout.settings(runOf(fresh)))).toBe(false);
  });

  test('cannot transcribe before it has a head', async () => {
    expectRefusal(await run(['transcribe', '--checkpoint', pretrained, join(home, 'corpus')]), 2, /has no CTC head/);
  });
});

test('tiny overfits ten real utterances to no errors', async (test) => {
  const { table, files, references } = await shortSpeech(test, 'train-clean-5', 10);
  // What validates is not trained on, so it is the same speech a shade quieter.
  const quieter = scratch();
  for (const [i, file] of files.entries()) {
    const audio = await openAudio(file);
    put(
      join(quieter, `${i}.wav`),
      wavBytes(
        (await audio.read(0, audio.samples)).map((x) => 0.999 * x),
        { float: true },
      ),
    );
    put(join(quieter, `${i}.txt`), references[i]);
    await audio.close();
  }
  const expDir = scratch();
  const flags = `--checkpoint none --model-name tiny --front-end mel --layers 2 --max-updates 300 --valid-interval 300 --seconds-per-batch 6 ${UNMASKED}`;
  await succeed(['finetune', '--exp-dir', expDir, '--train', table, '--valid', quieter, ...words(flags)]);
  expect(validations(expDir).at(-1)).toMatchObject({ cer: 0, wer: 0 });
});
