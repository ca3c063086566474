// Every command that writes, against files that are someone else's, edited, from another request, or its own inputs.
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { manifestFiles } from '../../src/data/manifest-snapshot.js';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { finetune, makeManifests, pretrain, UsageError, writeReport } from '../../src/index.js';
import { buildLanguageModel } from '../../src/library/transcribe.js';
import { refuseForeignFiles } from '../../src/pipeline/experiment-files.js';
import { exportModel } from '../../src/pipeline/export.js';
import { extractFeatures } from '../../src/pipeline/extract/extract.js';
import { alignAudio } from '../../src/pipeline/inference/align.js';
import { transcribeAudio } from '../../src/pipeline/inference/transcribe.js';
import { scoreRecognition } from '../../src/pipeline/inference/transcribe-score.js';
import { writeReport as updateReport } from '../../src/pipeline/report.js';
import { layout } from '../../src/support/layout.js';
import { Outputs } from '../../src/support/outputs.js';
import { writeStored } from '../../src/support/stored-json.js';
import { WrittenRecord } from '../../src/support/written.js';
import { put, wavBytes } from '../audio/support.js';
import { testContext } from '../support/engines.js';
import { recorder, scratch } from '../support/helpers.js';
import { POST_NORM, PRE_NORM_CTC, sound, writeRandomModel } from '../support/models.js';

const { engine } = await testContext();
const context = () => ({ ...recorder(), engine, ranks: SINGLE_RANK });
const read = (path) => fs.readFileSync(path, 'latin1');

/** A fine-tuned experiment, as far as these commands look. */
function experiment(seed, settings = {}) {
  const exp = scratch();
  writeRandomModel(layout.checkpoint(layout.run(exp, 'finetune'), 1), PRE_NORM_CTC, seed);
  writeStored(layout.settings(layout.run(exp, 'finetune')), { name: 'settings', version: 2 }, { settings });
  return exp;
}

const corpus = scratch();
const [a, b] = ['a', 'b'].map((name, i) => {
  put(join(corpus, `${name}.txt`), 'a b');
  return put(join(corpus, `${name}.wav`), wavBytes(sound(16_000, i + 1)));
});
const [exp, otherExp] = [experiment(1, { train: corpus }), experiment(2)];
const base = { checkpoint: exp, select: 'latest' };
const transcribe = (options) => transcribeAudio({ ...base, audio: [a], ...options }, context());
const align = (options) => alignAudio({ ...base, audio: [a], minConfidence: 0, ...options }, context());
const extract = (options) => extractFeatures({ ...base, audio: [a], ...options }, context());
const exported = (options) => exportModel({ ...base, format: 'torchaudio', ...options }, context());

/** Changes one byte, so that the size stays. */
function edit(path) {
  const bytes = fs.readFileSync(path);
  bytes[bytes.length - 2] ^= 1;
  fs.writeFileSync(path, bytes);
}

async function expectKept(path, call, message) {
  const [before, listing] = [read(path), fs.readdirSync(dirname(path))];
  const error = await call().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(message);
  expect([read(path), fs.readdirSync(dirname(path))]).toEqual([before, listing]);
}

describe.each([
  ['transcribe', 'a.srt', (options) => transcribe({ format: 'srt', ...options })],
  ['transcribe', 'a.txt', transcribe],
  ['align', 'a.TextGrid', align],
  ['extract', 'a.npy', extract],
  ['export', 'model.pt', exported],
])('%s, under the derived name %s', (_, name, write) => {
  test("keeps someone else's file, unless told to overwrite it", async () => {
    const output = scratch();
    const path = put(join(output, name), 'made by hand');
    await expectKept(path, () => write({ output }), /no record that hubert-pretrain wrote it.*--overwrite/);
    await write({ output, overwrite: true });
    expect(read(path)).not.toBe('made by hand');
  });

  test('repeats its own request, and keeps what another wrote or someone edited', async () => {
    const output = scratch();
    const path = join(output, name);
    await write({ output });
    await write({ output });
    const first = read(path);
    await expectKept(path, () => write({ output, checkpoint: otherExp }), /another model/);
    fs.appendFileSync(path, 'corrected');
    await expectKept(path, () => write({ output, audio: [b, a] }), /has been changed since/);
    await write({ output, overwrite: true });
    expect(read(path)).toBe(first);
  });
});

test('a draft is kept from an edit of the same size, another command and another recording, and follows its transcript', async () => {
  const [output, text] = [scratch(), put(join(scratch(), 'words.txt'), 'a')];
  const path = join(output, 'a.TextGrid');
  await align({ output, text });
  await align({ output, text: put(text, 'aa') });
  expect(read(path)).toContain('text = "aa"');
  await expectKept(path, () => transcribe({ output, format: 'textgrid' }), /another command/);
  const twin = put(join(scratch(), 'a.wav'), fs.readFileSync(b));
  await expectKept(path, () => align({ output, text, audio: [twin] }), /other audio/);
  edit(path);
  await expectKept(path, () => align({ output, text }), /has been changed since/);
});

test('an array that was edited in place outlives a change of its audio, and --overwrite restores it', async () => {
  const [output, audio] = [scratch(), [put(join(scratch(), 'a.wav'), fs.readFileSync(a))]];
  const path = join(output, 'a.npy');
  await extract({ output, audio });
  const first = read(path);
  edit(path);
  await extract({ output, audio, overwrite: true });
  expect(read(path)).toBe(first);
  edit(path);
  put(audio[0], fs.readFileSync(b));
  await expectKept(path, () => extract({ output, audio }), /has been changed since/);
});

test("extract keeps a person's ORIGIN and files that only look like its leftovers", async () => {
  const [output, checkpoint] = [scratch(), writeRandomModel(scratch(), POST_NORM)];
  const [origin, notes] = ['ORIGIN', 'notes.tmp-0123abcd'].map((name) => put(join(output, name), 'mine'));
  await expectKept(
    origin,
    () => extract({ output, checkpoint, format: 'jsonl' }),
    /is not a record that extract wrote/,
  );
  await extract({ output, checkpoint, format: 'jsonl', overwrite: true });
  expect(read(notes)).toBe('mine');
});

test('a file that appears or is edited during the work is kept too', () => {
  const folder = scratch();
  const path = join(folder, 'draft');
  const write = (meanwhile) => {
    const outputs = new Outputs({ flag: '--output' }, { record: new WrittenRecord(folder) });
    outputs.check([[path]], []);
    const file = outputs.open(path);
    try {
      file.write('draft');
      meanwhile();
      file.commit();
    } finally {
      file.discard();
    }
  };
  expect(() => write(() => put(path, 'mine'))).toThrow('no record');
  fs.rmSync(path);
  write(() => put(path, 'draft'));
  expect(() => write(() => put(path, 'corrected'))).toThrow('has been changed');
  expect(read(path)).toBe('corrected');
});

const text = [join(corpus, 'a.txt')];
describe.each([
  ['report', (options) => writeReport({ expDir: exp, ...options })],
  ['a comparison', (options) => writeReport({ expDir: otherExp, compareWith: [exp], ...options })],
  ['export', exported],
  ['export as ONNX', (options) => exported({ format: 'onnx', ...options })],
  ['evaluate', (options) => scoreRecognition({ ...base, transcripts: corpus, ...options }, context())],
  ['align', ({ output, ...options }) => align({ segmentsOutput: output, ...options })],
  ['lm', (options) => buildLanguageModel({ text, ...options })],
])('%s, under a name that the user gave', (command, write) => {
  test('replaces its own kind, and another only when told to', async () => {
    const output = join(scratch(), 'out.gz');
    for (const content of [fs.readFileSync(a), gzipSync('notes'), '<!doctype html>\n<p>Mine', 'path\ttext\n']) {
      await expectKept(put(output, content), () => write({ output }), /out.gz is not an? .*--overwrite/);
    }
    await write({ output, overwrite: true });
    await write({ output });
    await write({ output: put(join(scratch(), 'empty'), '') });
  });

  test("never replaces an input, its own or its experiment's", async () => {
    const kept =
      command === 'lm' ? text : [b, join(corpus, 'b.txt'), layout.checkpoint(layout.run(exp, 'finetune'), 1)];
    for (const path of kept.map((path) => (fs.statSync(path).isFile() ? path : join(path, 'model.safetensors')))) {
      const output = join(scratch(), 'link');
      fs.symlinkSync(path, output);
      await expectKept(path, () => write({ output, overwrite: true }), /would replace|another format/);
    }
  });
});

test('a table of segments is kept once it is corrected, or trained on', async () => {
  const segmentsOutput = join(scratch(), 'book.tsv');
  await align({ segmentsOutput });
  const checkpoint = experiment(3, { train: segmentsOutput });
  await expectKept(segmentsOutput, () => align({ segmentsOutput, checkpoint }), /its experiment needs/);
  fs.appendFileSync(segmentsOutput, 'a row\n');
  await expectKept(segmentsOutput, () => align({ segmentsOutput }), /has been changed since/);
});

test('an output may lie in the experiment, and be written there again', async () => {
  const output = join(layout.run(exp, 'finetune'), 'heard.tsv');
  for (const _ of [1, 2]) await scoreRecognition({ ...base, transcripts: corpus, output }, context());
  expect(read(output)).toContain('a.wav');
});

test('a Hugging Face folder keeps what was edited in it or added to it', async () => {
  const options = { format: 'huggingface', output: scratch(), head: false };
  await exported(options);
  const vocabulary = put(join(options.output, 'vocab.json'), '{"a": 0}');
  await expectKept(vocabulary, () => exported(options), /vocab.json is not an earlier export/);
  fs.rmSync(vocabulary);
  const weights = join(options.output, 'model.safetensors');
  edit(weights);
  await expectKept(weights, () => exported(options), /model.safetensors has been changed/);
});

test.each([
  'manifests/train.tsv',
  'finetune/manifests/valid.txt',
  'iteration-1/labels/train.km',
  'finetune/metrics.jsonl',
  'finetune/checkpoints/step-5/weights.pt',
  'report.html',
])("no experiment is begun over someone else's %s", async (name) => {
  const expDir = scratch();
  const path = put(join(expDir, name), 'mine');
  const options = { expDir };
  const corpusOptions = { ...options, dataset: 'folder', rootPath: corpus };
  for (const start of [
    () => makeManifests(corpusOptions),
    () => pretrain(corpusOptions),
    () => finetune({ ...options, train: corpus, checkpoint: 'none' }),
  ]) {
    await expectKept(path, start, /which hubert-pretrain did not write. Choose another --exp-dir/);
  }
});

test("training refuses at its start to export over someone else's model", async () => {
  const options = { expDir: scratch(), export: ['onnx'] };
  for (const [name, start] of [
    ['export/model.onnx', () => pretrain({ ...options, dataset: 'folder', rootPath: corpus })],
    ['finetune/export/model.onnx', () => finetune({ ...options, train: corpus, checkpoint: 'none' })],
  ]) {
    const path = put(join(options.expDir, name), 'mine');
    await expectKept(path, start, `would replace ${path}, which`);
  }
});

test('a model that is one file is an input too', async () => {
  const { path: checkpoint } = await exported({ output: join(scratch(), 'model.pt') });
  const evaluate = (output) =>
    scoreRecognition({ checkpoint, transcripts: corpus, output, overwrite: true }, context());
  await evaluate(join(scratch(), 'heard.tsv'));
  await expectKept(checkpoint, () => evaluate(checkpoint), /would replace/);
});

const EDITS = {
  'a note': (page) => page.replace('<main>', '<main><p>Mine'),
  'one letter': (page) => page.replace('<footer>W', '<footer>w'),
  "an editor's formatting": (page) => `\ufeff${page.replaceAll('><', '>\r\n<')}`,
};
const editPage = (path, change) => put(path, change(fs.readFileSync(path, 'utf8')));

describe.each(Object.entries(EDITS))('a page with %s', (_, change) => {
  test.each([[[]], [[otherExp]]])('is kept by report, unless told to overwrite it', async (compareWith) => {
    const options = { expDir: experiment(4), compareWith };
    await writeReport(options);
    const path = editPage(await writeReport(options), change);
    await expectKept(path, () => writeReport(options), /has been changed since|is not a page/);
    await writeReport({ ...options, overwrite: true });
    await writeReport(options);
  });

  test('is set aside by training, once', async () => {
    const [expDir, monitor] = [experiment(4), recorder()];
    put(manifestFiles(expDir).snapshot, '');
    const path = await updateReport(expDir, monitor);
    const [drawn, edited] = [read(path), read(editPage(path, change))];
    refuseForeignFiles(expDir);
    for (const _ of [1, 2]) await updateReport(expDir, monitor);
    expect([read(path), read(`${path}.changed-1`)]).toEqual([drawn, edited]);
    expect(monitor.messages('warning')).toEqual([expect.stringContaining('kept as')]);
  });
});

test('a page of release 0.2, which has no checksum, is redrawn', async () => {
  const expDir = experiment(4);
  const path = await writeReport({ expDir });
  const drawn = read(path);
  expect(read(editPage(path, (page) => page.replace(/<meta name="checksum".*?>/, '')))).not.toBe(drawn);
  expect(read(await writeReport({ expDir }))).toBe(drawn);
});
