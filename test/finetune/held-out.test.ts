// What validates is not trained on, in this round or an earlier one, and a score on training audio says so.
import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { TRAINING_STATE } from '../../src/checkpoints/own.js';
import { ofLayers, ofRecognition } from '../../src/cli/scores.js';
import { divide, keepApart } from '../../src/data/corpus/hold-out.js';
import { openTranscribed, storedSources } from '../../src/data/transcripts/record.js';
import { measureExperiment } from '../../src/pipeline/evaluate.js';
import { exportModel } from '../../src/pipeline/export.js';
import { openExtractor } from '../../src/pipeline/extract/extractor.js';
import { planFinetuning } from '../../src/pipeline/finetune/plan.js';
import { alignAudio } from '../../src/pipeline/inference/align.js';
import { transcribeAudio } from '../../src/pipeline/inference/transcribe.js';
import { scoreRecognition } from '../../src/pipeline/inference/transcribe-score.js';
import { FINETUNE_SETTINGS } from '../../src/settings/finetune.js';
import { readRequest } from '../../src/settings/request.js';
import { resolve } from '../../src/settings/resolve-finetune.js';
import { writeRunSettings } from '../../src/settings/stored.js';
import { layout } from '../../src/support/layout.js';
import { writeStored } from '../../src/support/stored-json.js';
import { put, sound, wavBytes } from '../audio/support.js';
import { corpusOf, entries, names } from '../corpus/support.js';
import { testContext } from '../support/engines.js';
import { fixture, recorder, scratch } from '../support/helpers.js';
import { POST_NORM, PRE_NORM_CTC, writeRandomModel } from '../support/models.js';

const root = scratch();
const clips = Array.from({ length: 8 }, (_, i) => put(join(root, `${i}.wav`), wavBytes(sound(8000, i))));
const talks = [0, 1].map((i) => put(join(root, `talk${i}.wav`), wavBytes(sound(20 * 16_000, 10 + i))));
/** Each row is a file, or a file with a start and an end. */
const table = (rows) => {
  const lines = rows.map((row) => `${[row, 'a'].flat().join('\t')}\n`);
  return put(join(scratch(), 'set.tsv'), (Array.isArray(rows[0]) ? 'path\tstart\tend\ttext\n' : '') + lines.join(''));
};
const seconds = (talk, count = 20) => Array.from({ length: count }, (_, i) => [talk, i, i + 1]);

/** All that fine-tuning does but compute. Its checkpoints have random weights, and the first of them is the best. */
async function tuned(options, expDir = scratch()) {
  const [run, monitor] = [layout.run(expDir, 'finetune'), recorder()];
  const fresh = fs.existsSync(run) || options.checkpoint ? {} : { checkpoint: null, modelName: 'tiny' };
  const request = readRequest(FINETUNE_SETTINGS, { expDir, ...fresh, ...options }, 'finetune');
  const { given, facts } = await planFinetuning(request, 1, monitor);
  const { settings, source } = resolve(given, facts);
  writeRunSettings(run, FINETUNE_SETTINGS, { settings, source, given: request.remembered });
  for (const step of [1, 2]) {
    const folder = writeRandomModel(layout.checkpoint(run, step), PRE_NORM_CTC, step);
    writeStored(join(folder, 'state.json'), TRAINING_STATE, { score: step });
  }
  const [train, valid] = ['train', 'valid'].map((split) =>
    entries(run, split).map(([name, offset]) => (name.startsWith('talk') ? `${name} ${offset / 16_000}` : name)),
  );
  return { expDir, run, source, train, valid, warnings: monitor.messages('warning').join('\n') };
}

describe('what validates is not trained on', () => {
  test('under another spelling, through a link, or as a copy in another encoding', async () => {
    const other = scratch();
    fs.symlinkSync(clips[1], join(other, 'link.wav'));
    const copy = put(join(other, 'copy.wav'), wavBytes(sound(8000, 2), { float: true }));
    const valid = table([`${root}/./x/../0.wav`, join(other, 'link.wav'), copy]);
    const { train, warnings } = await tuned({ train: table(clips.slice(0, 5)), valid });
    expect(train).toEqual(['3.wav', '4.wav']);
    expect(warnings).toMatch(/3 like \S+0.wav: also in validation/);
  });

  test('in a segment that overlaps it by more than an edge', async () => {
    const rows = [0, 2.5, 6.9, 9].map((start) => [talks[0], start, start + 2]);
    const { train } = await tuned({ train: table(rows), valid: table([[talks[0], 4, 7]]) });
    expect(train).toEqual(['talk0.wav 0', 'talk0.wav 6.9', 'talk0.wav 9']);
  });

  test('and a run that would have nothing else is refused', async () => {
    const train = table(clips.slice(0, 2));
    await expect(tuned({ train, valid: train })).rejects.toThrow(/All the training audio is validation audio too/);
  });

  test('whatever the recordings, their segments and the earlier round', () => {
    const segment = fc.record({ checksum: fc.nat(5), at: fc.nat(60), length: fc.integer({ min: 1, max: 4 }) });
    const secondsOf = (list) =>
      list.flatMap(({ checksum, offset, samples }) =>
        Array.from({ length: samples / 16_000 }, (_, i) => `${checksum} ${offset / 16_000 + i}`),
      );
    const built = (list) =>
      list.map(({ checksum, at, length }) => ({
        ...{ name: `${checksum}.wav`, checksum, whole: 64 * 16_000 },
        ...{ offset: at * 16_000, samples: length * 16_000 },
      }));
    fc.assert(
      fc.property(fc.array(segment, { minLength: 2, maxLength: 40 }), fc.array(segment), (now, before) => {
        const [all, trained] = [built(now), built(before)];
        const parts = divide(all, { trained, mayCut: false });
        const isIn = (list) => (second) => secondsOf(list).includes(second);
        if (typeof parts === 'string')
          return void expect(all.every((one) => secondsOf([one]).some(isIn(trained)))).toBe(true);
        const train = { entries: parts.train, leftOut: [] };
        fc.pre(!keepApart(train, parts.valid));
        expect(parts.valid.length).toBeGreaterThan(0);
        expect(secondsOf(parts.valid).filter(isIn([...train.entries, ...trained]))).toEqual([]);
      }),
      { seed: 1 },
    );
  });
});

describe('a few long recordings', () => {
  test('give a twentieth of their transcripts, from the end of one, and the same when the run continues', async () => {
    const { expDir, train, valid } = await tuned({ train: table(talks.flatMap((talk) => seconds(talk)).reverse()) });
    expect([train.length, valid.map((name) => name.split(' ')[1])]).toEqual([38, ['18', '19']]);
    expect(await tuned({}, expDir)).toMatchObject({ train, valid, warnings: '' });
  });

  test('give pretraining all but the end of one', async () => {
    const { exp, prepare } = corpusOf({ 'a.wav': 640_000, 'b.wav': 960_000 });
    await prepare();
    expect(entries(exp, 'train')).toEqual([
      ['a.wav', 0, 560_000],
      ['b.wav', 0, 960_000],
    ]);
    expect(entries(exp, 'valid')).toEqual([['a.wav', 560_000, 80_000]]);
  });
});

describe('a later round', () => {
  let first: Awaited<ReturnType<typeof tuned>>;
  const next = (options) => tuned({ checkpoint: first.expDir, keepHead: true, ...options });
  beforeAll(async () => {
    first = await tuned({ train: table(clips.slice(0, 5)), valid: table([clips[7]]) });
  });

  test('holds out only what no earlier round trained on, even once the first is gone', async () => {
    const gone = await tuned({ train: table(clips.slice(0, 4)), valid: table([clips[7]]) });
    const second = await next({ checkpoint: gone.expDir, train: table(clips.slice(4, 7)), valid: table([clips[7]]) });
    fs.rmSync(gone.expDir, { recursive: true });
    const checkpoint = layout.checkpoint(second.run, 2);
    expect((await tuned({ checkpoint, train: table(clips) })).valid).toEqual(['7.wav']);
  });

  test('trains on the rows of --valid that the model has seen, and continues so', async () => {
    const { expDir, train, valid } = await next({ train: table(clips.slice(3)), valid: table(clips.slice(4, 6)) });
    expect([train, valid]).toEqual([['3.wav', '4.wav', '6.wav', '7.wav'], ['5.wav']]);
    expect(await tuned({}, expDir)).toMatchObject({ train, valid });
  });

  test('with no new audio validates as the first did, and refuses a set that is all seen', async () => {
    const { expDir, valid } = await next({ train: table(clips.slice(0, 5)) });
    expect([valid, (await tuned({}, expDir)).valid]).toEqual([['7.wav'], ['7.wav']]);
    const refused = next({ train: table(clips.slice(5)), valid: table(clips.slice(0, 2)) });
    await expect(refused).rejects.toThrow(/was trained on all of the validation audio/);
  });

  test('of pretraining does the same, or refuses manifests that were made without its model', async () => {
    const files = (from, to) =>
      Object.fromEntries(clips.slice(from, to).map((path, i) => [`copy${i}.wav`, fs.readFileSync(path)]));
    const earlier = corpusOf(files(0, 7));
    await earlier.prepare({ validPath: table([clips[7]]) });
    const initFrom = writeRandomModel(layout.checkpoint(layout.run(earlier.exp, 1), 1), POST_NORM);
    const { exp, prepare } = corpusOf(files(0, 8));
    await prepare();
    await expect(prepare({ initFrom })).rejects.toThrow(/was trained on validation audio/);
    fs.rmSync(layout.manifests(exp), { recursive: true });
    await prepare({ initFrom });
    expect(names(exp, 'valid')).toEqual(['copy7.wav']);
  });
});

test('a run of an earlier release keeps its splits, though its sources now give others', async () => {
  const home = scratch();
  fs.cpSync(fixture('stored/version-2'), home, { recursive: true });
  const [expDir, monitor] = [join(home, 'exp'), recorder()];
  const plan = () => planFinetuning(readRequest(FINETUNE_SETTINGS, { expDir }, 'finetune'), 1, monitor);
  const before = entries(join(expDir, 'finetune'), 'train');
  put(join(home, 'corpus/train/new.wav'), fs.readFileSync(clips[0]));
  put(join(home, 'corpus/train/new.txt'), 'a');
  await plan();
  expect(entries(join(expDir, 'finetune'), 'train')).toEqual(before);
  expect(monitor.messages('warning').join()).toMatch(/continues with the utterances and texts that it began with/);
  // So it does when the corpus has moved, but not with other audio under the same names.
  const [train, moved] = [storedSources(join(expDir, 'finetune')).train, join(home, 'moved')];
  fs.renameSync(join(home, 'corpus'), moved);
  const named = { expDir, train: train.replace(join(home, 'corpus'), moved) };
  await planFinetuning(readRequest(FINETUNE_SETTINGS, named, 'finetune'), 1, monitor);
  await plan();
  expect(openTranscribed(join(expDir, 'finetune'), 'train').manifest.span(0).path).toContain(moved);
  put(join(moved, 'train/train-0.wav'), fs.readFileSync(clips[1]));
  await expect(plan()).rejects.toThrow(/train-0.wav has other/);
});

describe('a fine-tuned experiment', () => {
  let expDir: string;
  let best: string;
  const wide = put(join(root, 'wide.wav'), wavBytes(sound(44_100, 20), { rate: 44_100, channels: 2 }));
  beforeAll(async () => {
    const rows = [[wide, 0, 0.5], [clips[0], 0, 0.5], ...seconds(talks[0], 3)];
    ({ expDir } = await tuned({ train: table(rows), valid: table([clips[7]]) }));
    best = layout.checkpoint(layout.run(expDir, 'finetune'), 1);
  });

  test('says how much of a scored set it was trained on, in each form, and so does its export', async () => {
    const copy = join(scratch(), 'copy.wav');
    fs.copyFileSync(wide, copy);
    const transcripts = table([
      [copy, 0, 0.5],
      [talks[0], 2.5, 4],
      [talks[0], 5, 6],
      [clips[1], 0, 0.5],
    ]);
    const context = await testContext();
    const { path } = await exportModel(
      { checkpoint: expDir, format: 'torchaudio', output: join(scratch(), 'm.pt') },
      context,
    );
    for (const checkpoint of [undefined, best, path]) {
      const scores = await scoreRecognition({ expDir, checkpoint, transcripts, normalize: true }, context);
      const { text, csv, json } = ofRecognition(scores);
      expect(json.trainedOn).toEqual({ finetuning: 2, pretraining: 0 });
      expect(text).toMatch(/^On 4 utterances, with training audio \(fine-tuned on 2\)/);
      expect(csv).toMatch(/,finetuned_on,pretrained_on\n.*,2,0\n/);
      expect(context.messages('warning').at(-1)).toMatch(/fine-tuned on 2 of the 4 utterances/);
    }
    expect(await scoreRecognition({ expDir }, context)).not.toHaveProperty('trainedOn');
  });

  test('gives every command its best checkpoint', async () => {
    const [context, checkpoint] = [await testContext(), expDir];
    await exportModel({ checkpoint, format: 'torchaudio', output: join(scratch(), 'm.pt') }, context);
    await transcribeAudio({ checkpoint, audio: [clips[0]] }, context);
    await alignAudio({ checkpoint, audio: [table([clips[0]])] }, context);
    await scoreRecognition({ expDir }, context);
    await openExtractor({ checkpoint }, context.engine, context).then((extractor) => extractor.close());
    const opened = context.messages('detail').flatMap((message) => /^Opened (\S+):/.exec(message)?.[1] ?? []);
    expect(opened).toEqual(Array(5).fill(best));
    const fingerprint = async (options) =>
      (await tuned({ train: table(clips), keepHead: true, ...options })).source.fingerprint;
    expect(await fingerprint({ checkpoint })).toBe(await fingerprint({ checkpoint: best }));
  });
});

test("the layers' scores and a probe's say how much of their audio pretraining had", async () => {
  const { exp: expDir, prepare } = corpusOf(
    Object.fromEntries([0, 1, 2].map((i) => [`${i}.wav`, fs.readFileSync(clips[i])])),
  );
  await prepare({ validPath: table([clips[7]]) });
  writeRandomModel(layout.checkpoint(layout.run(expDir, 1), 1), { encoder: { ...POST_NORM.encoder, layers: 1 } });
  const context = await testContext();
  const scores = await measureExperiment({ expDir, numClasses: 2, transcripts: table(clips.slice(1)) }, context);
  expect([scores.trainedOn.pretraining, scores.probes.ctcCer.trainedOn.pretraining]).toEqual([3, 2]);
  expect(ofLayers(scores).text).toMatch(/on 4 utterances .*pretrained on 3[\s\S]*CTC probe.*pretrained on 2/);
  const stranger = writeRandomModel(scratch(), POST_NORM, 9);
  expect((await measureExperiment({ expDir, numClasses: 2, checkpoint: stranger }, context)).trainedOn).toBeUndefined();
});
