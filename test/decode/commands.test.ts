import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { beforeAll, expect, test, vi } from 'vitest';
import { buildLanguageModel, transcribe } from '../../src/library/transcribe.js';
import { alignAudio } from '../../src/pipeline/inference/align.js';
import { listTranscribedInputs } from '../../src/pipeline/inference/audio-inputs.js';
import { transcribeAudio } from '../../src/pipeline/inference/transcribe.js';
import { scoreRecognition } from '../../src/pipeline/inference/transcribe-score.js';
import { frameCount } from '../../src/support/frames.js';
import { put, wavBytes } from '../audio/support.js';
import { fixture, recorder, scratch } from '../support/helpers.js';
import { LATIN, LMPLZ, logitsOf, readArpa } from './support.js';

// A stand-in for the acoustic model, which reads each frame's character of `logitsOf` from the level of its samples.
const FRAMES = ['_', ' ', ...'abcdefghijklmnopqrstuvwxyz', '[ua]'];
let computed = 0;
vi.mock('../../src/pipeline/inference/recogniser.js', () => ({
  openRecogniser: async () => ({
    source: 'the model',
    vocabulary: { ...LATIN, punctuation: 'remove' },
    close: async () => {},
    async compute(samples: Float32Array) {
      computed++;
      const frames = Array.from({ length: frameCount(samples.length) }, (_, t) => Math.round(samples[320 * t] * 64));
      return logitsOf(frames.map((level) => FRAMES[level]).join(''));
    },
  }),
}));

function say(path: string, frames: string) {
  const levels = frames.match(/\[.+?\]|./g).map((frame) => FRAMES.indexOf(frame) / 64);
  const samples = Float32Array.from({ length: 320 * levels.length + 80 }, (_, i) => levels[Math.floor(i / 320)] ?? 0);
  return put(path, wavBytes(samples, { float: true }));
}

const checkpoint = 'model';
let lm: string;
beforeAll(async () => {
  const text = put(join(scratch(), 'text.txt'), 'The cat sat.\nA cut hand!\nThe cat ran.\n');
  lm = (await buildLanguageModel({ text: [text], output: `${text}.arpa`, order: 3 })).path;
});

test("lm gives lmplz's perplexity, from text as people write it", async () => {
  const folder = scratch();
  const lines = readFileSync(fixture('decode/text.txt'), 'utf8').trim().split('\n');
  const written = lines.map((line, i) => (i % 2 ? `<s> ${line} </s>` : `“${line[0].toUpperCase()}${line.slice(1)}.”`));
  const text = [0, 60].map((at) => put(join(folder, `${at}.txt`), written.slice(at, at + 60).join('\r\n\r\n')));
  const valid = put(join(folder, 'valid.txt'), 'Ba be, new ba.\n');
  const result = await buildLanguageModel({ text, valid, output: join(folder, 'm.arpa.gz') });
  const [score] = (await readArpa(LMPLZ)).sentenceScores([['ba', 'be', 'new', 'ba']]);
  expect(result.valid).toEqual({ perplexity: expect.closeTo(10 ** (-score / 5), 3), words: 4, unknownWords: 1 });
  expect(`${gunzipSync(readFileSync(result.path))}`.split('\n\n')[0]).toBe(LMPLZ.split('\n\n')[0]);

  await expect(buildLanguageModel({ text, output: text[1] })).rejects.toThrow('which this command reads');
  const empty = put(join(folder, 'empty.txt'), '...\n');
  await expect(buildLanguageModel({ text: [empty], output: join(folder, 'no') })).rejects.toThrow('there are no words');
  expect(existsSync(join(folder, 'no'))).toBe(false);
});

test('transcribe prints or writes each format, and spares transcripts', async () => {
  const [folder, monitor] = [scratch(), recorder()];
  const audio = [say(join(folder, 'a.wav'), 'the c[ua]t '), say(join(folder, 'b.wav'), '___')];
  const plain = await transcribeAudio({ checkpoint, audio }, monitor);
  expect(plain.files).toEqual([
    { audio: audio[0], text: 'the cut' },
    { audio: audio[1], text: '' },
  ]);
  await transcribeAudio({ checkpoint, audio, lm, format: 'ctm' }, monitor);
  expect(monitor.messages('output')).toEqual([
    ...[`${audio[0]}\tthe cut`, `${audio[1]}\t`],
    'a 1 0.00 0.06 the 1.000\na 1 0.08 0.06 cat 0.400',
  ]);
  await transcribeAudio({ checkpoint, audio, format: 'srt', output: folder }, monitor);
  expect(readFileSync(join(folder, 'a.srt'), 'utf8')).toBe('1\n00:00:00,000 --> 00:00:00,140\nthe cut\n\n');

  put(join(folder, 'a.txt'), 'mine');
  const twin = say(join(scratch(), 'a.wav'), 'a');
  for (const [options, message] of [
    [{ format: 'vtt' }, 'Name a folder with --output'],
    [{ output: folder }, 'a.txt is there already'],
    [{ audio: [...audio, twin], output: scratch() }, 'would both be written to'],
  ]) {
    await expect(transcribeAudio({ checkpoint, audio, ...options }, monitor)).rejects.toThrow(message);
  }
  await expect(transcribe({ checkpoint, audio, lmWeight: 1 })).rejects.toThrow('lmWeight needs lm');
});

test('tuning runs the model once, and the table quotes what a reader would misread', async () => {
  const folder = scratch();
  for (const name of ['a', 'b']) say(join(folder, `"${name}.wav`), 'the c[ua]t sat ');
  const transcripts = put(join(folder, 't.csv'), 'path,text\n"""a.wav",The cat sat\n"""b.wav",The cat sat\n');
  const options = { checkpoint, transcripts, lm, lmWeight: 0, output: join(folder, 'heard.tsv') };
  expect(await scoreRecognition(options, recorder())).toMatchObject({ wordErrors: 2 });
  computed = 0;
  const scores = await scoreRecognition({ ...options, tuneLm: true }, recorder());
  expect(scores).toMatchObject({ wordErrors: 0, words: 6, tuned: { lmWeight: 0.25 } });
  expect(scores.decoding).toContain('text.txt.arpa, weight 0.25');
  expect(computed).toBe(2);
  expect(readFileSync(options.output, 'utf8')).toContain(`\n"${folder}/""a.wav"\tthe cat sat\tthe cat sat\t0\t0\n`);
});

test('align cuts a book into segments that finetune reads, and names audio that cannot hold its text', async () => {
  const [folder, monitor, pause] = [scratch(), recorder(), '_'.repeat(60)];
  const book = say(join(folder, 'book.wav'), `read by me ${pause}the cat sat ${pause}in ten days ${pause}a man ran `);
  put(join(folder, 'book.txt'), 'Foreword\n"The cat sat."\nIn 10 days\n\nA man ran.\n');
  const short = say(join(folder, 'short.wav'), 'no');
  put(join(folder, 'short.lab'), 'far too many words');
  const segmentsOutput = join(folder, 'tables', 'book.tsv');
  const { files, failed, segments } = await alignAudio({ checkpoint, audio: [short, book], segmentsOutput }, monitor);
  expect(files).toMatchObject([{ audio: book, unsaidLines: [1] }]);
  expect(failed).toMatchObject([{ audio: short }]);
  expect(monitor.messages('warning')[0]).toContain(`${short}: it lasts 0.0 s, which cannot hold its transcript`);
  expect(segments).toMatchObject({ written: 2, leftOut: 1 });
  const { inputs } = await listTranscribedInputs(segmentsOutput, scratch(), monitor);
  expect(inputs.map(({ file, segment, text }) => [file, segment.start / 16, segment.end / 16, text])).toEqual([
    [book, 1170, 1890, '"The cat sat."'],
    [book, 4050, 4505, 'A man ran.'],
  ]);
});
