import fs from 'node:fs';
import { join } from 'node:path';
import { create } from 'tar';
import { expect, test } from 'vitest';
import { openAudio, readSpan } from '../../src/audio/read.js';
import { readManifest } from '../../src/data/manifest.js';
import { listUtterances } from '../../src/data/sources/list.js';
import { gatherData } from '../../src/data/transcripts/gather.js';
import { writeTranscribed } from '../../src/data/transcripts/record.js';
import { Digests, recordingsOf } from '../../src/pipeline/extract/recording.js';
import {
  listAudioInputs,
  listTranscribedInputs,
  listValidationInputs,
  openInput,
} from '../../src/pipeline/inference/audio-inputs.js';
import { ffmpegFor, put, sound, wavBytes } from '../audio/support.js';
import { recorder } from '../support/helpers.js';
import { corpusOf } from './support.js';

const SIDES = [0, 1].map((seed) => sound(1600, seed));
const OTHERS = [2, 3].map((seed) => sound(1600, seed));
const interleaved = (sides) =>
  wavBytes(
    Float32Array.from({ length: 1600 * sides.length }, (_, i) => sides[i % sides.length][Math.floor(i / sides.length)]),
    { channels: sides.length },
  );
const CALL = interleaved(SIDES);

const jsonLines = (...records) => records.map((record) => JSON.stringify(record)).join('\n');
const recording = (...sources) => ({
  id: 'call',
  duration: 0.1,
  sources: sources.map((source) => ({ type: 'file', ...source })),
});
const stereo = recording({ source: 'call.wav', channels: [0, 1] });
const said = (channel, text) => ({ id: text, recording_id: 'call', start: 0, duration: 0.1, channel, text });
const table = (left, right) => ({ 'metadata.csv': `path,Channel,text\ncall.wav,${left},l\ncall.wav,${right},r` });
const kaldi = (left, right) => ({ 'wav.scp': `l ${left} |\nr ${right} |`, text: 'l l\nr r' });

async function samplesOf(input) {
  const audio = await openInput(input);
  return audio.read(0, 1e6).finally(audio.close);
}

test.for([
  ['a table from 0', table(0, 1)],
  ['a table from 1', table(1, 2)],
  ['a table of letters', table('A', 'b')],
  ['a table of sides', table('Left', 'R')],
  [
    'NeMo',
    {
      'manifest.json': jsonLines(
        ...[0, 1].map((i) => ({ audio_filepath: 'call.wav', channel_selector: i, text: 'lr'[i] })),
      ),
    },
  ],
  ["Kaldi's segments", { 'wav.scp': 'c call.wav', segments: 'l c 0 0.1 0\nr c 0 -1 1', text: 'l l\nr r' }],
  ['sph2pipe', kaldi('sph2pipe -f wav -p -c 1 call.wav', '/opt/sph2pipe -c 2 -f wav call.wav')],
  ['sox and ffmpeg', kaldi('sox call.wav -t wav - remix 1', 'ffmpeg -i call.wav -map_channel 0.0.1 -f wav -')],
  [
    "Lhotse's supervisions",
    { 'recordings.jsonl': jsonLines(stereo), 'supervisions.jsonl': jsonLines(said(0, 'l'), said([1], 'r')) },
  ],
  [
    "Lhotse's cuts",
    {
      'cuts.jsonl': jsonLines(
        ...[0, 1].map((i) => ({
          id: `c${i}`,
          start: 0,
          duration: 0.1,
          channel: i,
          recording: stereo,
          supervisions: [said(undefined, 'lr'[i])],
        })),
      ),
    },
  ],
  [
    "Lhotse's several sources",
    {
      'l.wav': wavBytes(SIDES[0]),
      'recordings.jsonl': jsonLines(
        recording({ source: 'l.wav', channels: [0] }, { source: 'call.wav', channels: [1, 2] }),
      ),
      'supervisions.jsonl': jsonLines(said(0, 'l'), said([2], 'r')),
    },
  ],
])('each side of a call is read alone from %s, packed or not', async ([, files]) => {
  const { base, root } = corpusOf({ ...files, 'call.wav': CALL });
  create({ sync: true, cwd: root, file: join(base, 'all.tgz'), gzip: true }, ['.']);
  for (const path of [root, join(base, 'all.tgz')]) {
    const inputs = await listAudioInputs([path], recorder());
    const heard = {};
    for (const input of (await listTranscribedInputs(path, '/none', recorder())).inputs)
      heard[input.text] = await samplesOf(input);
    expect(heard).toEqual({ l: SIDES[0], r: SIDES[1] });
    const digests = new Digests();
    expect(new Set(recordingsOf(inputs).map((one) => digests.of(one))).size).toBe(2);
  }
});

test('pretraining copies each channel, and makes it again if it is lost', async () => {
  const { exp, prepare } = corpusOf({
    'train/call.wav': CALL,
    'train/metadata.csv': table(0, 1)['metadata.csv'],
    'dev/a.wav': 500,
  });
  for (let start = 0; start < 2; start++) {
    fs.rmSync(join(exp, 'audio'), { recursive: true, force: true });
    expect((await prepare()).warnings).toBe('');
    const manifest = readManifest(exp, 'train');
    expect(await Promise.all([0, 1].map((i) => readSpan(manifest.span(i))))).toEqual(SIDES);
  }
  expect(JSON.parse(fs.readFileSync(join(exp, 'manifests/corpus.json'), 'utf8')).version).toBe(3);
});

test('fine-tuning, and the scoring of its validation set, hear one side for each text', async () => {
  const [{ root, exp }, other] = [CALL, interleaved(OTHERS)].map((call) =>
    corpusOf({ ...table(0, 1), 'call.wav': call }),
  );
  const options = { expDir: exp, train: root, valid: other.root, subset: null, maxSeconds: 9 };
  await writeTranscribed(join(exp, 'finetune'), await gatherData(options, recorder()), options, recorder());
  const manifest = readManifest(join(exp, 'finetune'), 'train');
  expect(await Promise.all([0, 1].map((i) => readSpan(manifest.span(i))))).toEqual(SIDES);
  const { inputs } = listValidationInputs(exp);
  expect(inputs.map(({ name, text }) => `${name} ${text}`)).toEqual(['call_ch0 l', 'call_ch1 r']);
  expect(await Promise.all(inputs.map(samplesOf))).toEqual(OTHERS);
});

test('--segments names channels, and keeps those of the corpus', async () => {
  const { base, root, exp, prepare } = corpusOf({ 'call.wav': CALL });
  const halves = [SIDES[0].slice(0, 800), SIDES[1].slice(800)];
  const segments = put(join(base, 'cuts.csv'), 'path,start,end,channel\ncall.wav,0,0.05,0\ncall.wav,0.05,0.1,1');
  const heard = async (paths, file) =>
    Promise.all((await listAudioInputs(paths, recorder(), { segments: file })).map(samplesOf));
  expect(await heard([root], segments)).toEqual(halves);
  await prepare({ segments });
  expect(await Promise.all(['train', 'valid'].map((split) => readSpan(readManifest(exp, split).span(0))))).toEqual(
    halves,
  );

  const sides = put(join(root, 'sides.csv'), table(0, 1)['metadata.csv']);
  expect(await heard([sides], put(segments, 'call.wav,0,0.05'))).toEqual(SIDES.map((side) => side.slice(0, 800)));
  await expect(heard([root], put(segments, 'path,start,end,channel\ncall.wav,0,0.05,7'))).rejects.toThrow(
    /line 2: call\.wav has no such channel/,
  );
});

test('a channel that a file lacks is named, and a column that means something else changes nothing', async () => {
  const listed = async (files) => {
    const { root } = corpusOf({ 'call.wav': CALL, 'mono.wav': 1600, ...files });
    const { utterances, leftOut } = await listUtterances(root, true, recorder());
    const missed = leftOut.filter(({ reason }) => reason.startsWith('no such channel')).map(({ name }) => `no ${name}`);
    return [...utterances.map(({ name, channel }) => `${name} ${channel ?? 'all'}`), ...missed];
  };
  const rows = (...lines) =>
    listed({ 'metadata.csv': ['path,channel,text', ...lines.map((line) => `${line},x`)].join('\n') });
  expect(await rows('call.wav,0', 'call.wav,2')).toEqual(['call.wav 0', 'no call.wav']);
  expect(await rows('call.wav,1', 'mono.wav,B')).toEqual(['call.wav 1', 'mono.wav all']);
  expect(await rows('mono.wav,0', 'mono.wav,1')).toEqual(['mono.wav all', 'no mono.wav']);
  expect(await rows('call.wav,Radio 4', 'mono.wav,')).toEqual(['call.wav all', 'mono.wav all']);
  expect(await listed({ 'wav.scp': 'm mono.wav', segments: 'u m 0 0.1 1', text: 'u x' })).toEqual(['no mono.wav']);
  await expect(openAudio({ path: join(corpusOf({ 'call.wav': CALL }).root, 'call.wav'), channel: 2 })).rejects.toThrow(
    /no such channel/,
  );
});

test('a channel is read from a format that ffmpeg decodes', async (context) => {
  const { root } = corpusOf({ 'call.wav': CALL });
  ffmpegFor(context)('-i', join(root, 'call.wav'), join(root, 'call.caf'));
  expect(await samplesOf({ path: '', file: join(root, 'call.caf'), channel: 1 })).toEqual(SIDES[1]);
});
