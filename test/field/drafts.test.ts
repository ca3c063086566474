import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { readTranscribed } from '../../src/data/transcripts/source.js';
import { readElan } from '../../src/formats/annotations/elan.js';
import { readTextGrid } from '../../src/formats/annotations/textgrid.js';
import { alignAudio } from '../../src/pipeline/inference/align.js';
import { transcribeAudio } from '../../src/pipeline/inference/transcribe.js';
import { StoppedError } from '../../src/support/errors.js';
import { frameCount } from '../../src/support/frames.js';
import { packagePath } from '../../src/support/package.js';
import { put, wavBytes } from '../audio/support.js';
import { LATIN, logitsOf } from '../decode/support.js';
import { realSpeech, recorder, referencePython, scratch } from '../support/helpers.js';
import { eaf, grid, link, listed, type Tiers, talk } from './support.js';

// A stand-in for the acoustic model, which hears the same words 0.4 s into whatever it is given.
const model = { says: 'ba ku', calls: 0, onCall: () => {} };
vi.mock('../../src/pipeline/inference/recogniser.js', () => ({
  openRecogniser: async () => ({
    source: 'the model',
    vocabulary: LATIN,
    close: async () => {},
    async compute({ length }: Float32Array) {
      model.calls++;
      model.onCall();
      return logitsOf(`${'_'.repeat(20)}${model.says}`.padEnd(frameCount(length), '_'));
    },
  }),
}));

const STARTS = [3, 20, 41, 58];
const [LONG, SHORT] = [wavBytes(talk(62, STARTS)), wavBytes(talk(9, [1, 4, 7]))];
const PART: Tiers = { tx: [[0.9, 2.9, 'wa &amp; ko']], ft: [[0.9, 2.9, 'il a fait']] };

function project(files: Record<string, string | Buffer>) {
  const root = scratch();
  const at = (name: string) => join(root, name);
  for (const [name, content] of Object.entries(files)) put(at(`in/${name}`), content);
  const read = (name: string) => fs.readFileSync(at(name), 'utf8');
  return {
    at,
    read,
    edit: (name: string, from: string | RegExp, to: string) => put(at(name), read(name).replace(from, to)),
    draft: (format: string, more = {}, monitor = recorder()) =>
      transcribeAudio({ checkpoint: 'm', audio: [at('in')], output: at('drafts'), format, ...more }, monitor),
    tiers(name: string) {
      const all = name.endsWith('.eaf') ? readElan(name, read(name)).tiers : readTextGrid(at(name));
      const plain = ({ intervals }) =>
        intervals.filter(({ text }) => text).map(({ start, end, text }) => [start, end, text]);
      return Object.fromEntries(all.map((tier) => [tier.name, plain(tier)]));
    },
  };
}

const seconds = (intervals) => intervals.map(([start]) => Math.ceil(start));
const texts = async (path: string) => (await listed(path)).lines.map((line) => line.split(': ')[1]);

test.for([
  ['eaf', 'a.eaf', eaf(PART, link('file:///C:/a.wav', 'RELATIVE_MEDIA_URL="./a.wav"'))],
  ['textgrid', 'a.TextGrid', grid({ ...PART, tx: [[0.9, 2.9, 'wa & ko']] }, 'H')],
])('a draft as %s is a copy with the rest, and only what is corrected trains', async ([format, name, original]) => {
  const { at, read, edit, draft, tiers } = project({ 'a.wav': SHORT, [name]: original });
  await draft(format);
  const [path, first] = [`drafts/${name}`, tiers(`drafts/${name}`)];
  expect(first).toMatchObject(tiers(`in/${name}`));
  expect(seconds(first['model-draft'])).toEqual([4, 7]);
  const [[start, end]] = first['model-draft'];
  expect(first['model-check'][0]).toEqual([start, end, '1.00 | ba ku']);
  expect(first['model-words'][0]).toEqual([expect.closeTo(start + 0.4), expect.closeTo(start + 0.44), 'ba']);
  expect(first['model-confidence']).toHaveLength(4);
  expect(await listed(at('drafts'))).toMatchObject({
    lines: [expect.stringContaining('wa & ko')],
    kinds: ['uncorrected draft', 'uncorrected draft'],
  });

  // Neither a new name, nor other times, nor fewer letters with them, make it a person's.
  const written = read(path);
  edit(path, /"model-draft"/g, '"tx@B"');
  expect(await texts(at(path))).toEqual(['wa & ko']);
  put(
    at(path),
    written
      .replace(/(?<=[>"])ba ku/, 'ku')
      .replace(
        format === 'eaf' ? `"${Math.round(1000 * end)}"` : `xmax = ${end}`,
        format === 'eaf' ? '"5000"' : 'xmax = 5',
      ),
  );
  expect(await texts(at(path))).toEqual(['wa & ko']);
  put(at(path), written.replaceAll('model-check', 'notes').replace(/(?<=[>"])ba ku/, 'ba'));
  expect(await texts(at(path))).toEqual(['wa & ko']);

  put(at(path), written.replace('1.00 | ba ku', 'OK'));
  expect(await texts(at(path))).toEqual(['wa & ko', 'ba ku']);
  put(at(path), written.replace(/(?<=[>"])ba ku/, 'ba'));
  expect(await texts(at(''))).toEqual(['wa & ko', 'ba']);
  await expect(draft(format)).rejects.toThrow('has been changed since');

  // The next round drafts only what is still the model's.
  fs.renameSync(at(path), at(`in/${name}`));
  model.says = 'do';
  await draft(format).finally(() => (model.says = 'ba ku'));
  expect(tiers(path)).toMatchObject({
    ...tiers(`in/${name}`),
    'model-draft-2': [[...first['model-draft'][1].slice(0, 2), 'do']],
  });
  expect(await texts(at('drafts'))).toEqual(['wa & ko', 'ba']);
});

test('an ELAN file keeps its own text, its clock and its links, and --tier says what is covered', async () => {
  const original = eaf({ one: [[0.4, 2.4, 'wa']], two: [[3.4, 5.4, 'il']] }, link('a.wav', 'TIME_ORIGIN="500"'));
  const { at, read, draft, tiers } = project({ 'a.wav': SHORT, 'a.eaf': original });
  const starts = async (more) => {
    await draft('eaf', more);
    return tiers('drafts/a.eaf')['model-draft'].map(([start]) => start);
  };
  const [late] = await starts({});
  expect(late + 0.5).toSatisfy((start) => start > 6.5 && start <= 7);
  expect(read('drafts/a.eaf')).toContain(/<TIER .*<\/TIER>/s.exec(original)[0]);
  expect(read('drafts/a.eaf')).toMatch(/AUTHOR="Ana".*TIME_ORIGIN="500" RELATIVE_MEDIA_URL="..\/in\/a.wav"/s);
  expect(await starts({ tier: 'one' })).toHaveLength(2);
  expect(await starts({ tier: null })).toEqual([0]);
  await expect(draft('eaf', { output: at('in') })).rejects.toThrow('is there already');
  await draft('eaf', { output: at('in'), overwrite: true });
  expect(Object.keys(tiers('in/a.eaf')).slice(0, 3)).toEqual(['one', 'two', 'model-draft']);
});

test.for(['text', 'json', 'srt', 'vtt', 'ctm'])('a draft as %s reads back once it is corrected', async (format) => {
  for (const output of ['drafts', 'in']) {
    const { at, edit, draft } = project({ 'a.wav': SHORT });
    await draft(format, { output: at(output) });
    await expect(readTranscribed(at(output), 'train', { expDir: '/none' }, recorder())).rejects.toThrow(
      'only drafts that nobody has corrected',
    );
    edit(`${output}/a.${format.replace('text', 'txt')}`, /ku/, 'kú');
    expect((await listed(at(output))).lines).toEqual([expect.stringMatching(/a\.wav.*: ba kú$/)]);
  }
});

/** A model that lies in an experiment, as its export does. */
function experimentIn(at: (name: string) => string) {
  put(at('exp/finetune/manifests/corpus.json'), '{}');
  const transcripts = async (path: string, expDir = at('exp')) =>
    (await readTranscribed(at(path), 'train', { expDir }, recorder())).utterances.map(({ text }) => text.trim());
  return { checkpoint: put(at('exp/finetune/export/model.onnx'), 'x'), transcripts };
}

test.for(['json', 'vtt', 'srt', 'text'])('a draft as %s is still a draft beside its recording', async (format) => {
  const { at, read, edit, draft } = project({ 'a.wav': SHORT, 'b.wav': SHORT });
  const { checkpoint, transcripts } = experimentIn(at);
  const [ending, isMarked] = [format.replace('text', 'txt'), ['json', 'vtt'].includes(format)];
  // A mark needs no experiment.
  await draft(format, isMarked ? {} : { checkpoint });
  for (const name of ['a', 'b'])
    put(at(`in/${name}.${ending}`), read(`drafts/${name}.${ending}`).replaceAll('\n', '\r\n'));
  fs.rmSync(at('drafts'), { recursive: true });
  await expect(transcripts('in')).rejects.toThrow('only drafts that nobody has corrected, 2 utterances');
  edit(`in/b.${ending}`, 'ku', 'kú');
  expect(await transcripts('in')).toEqual(['ba kú']);
});

test.for(['json', 'vtt', 'srt'])('a draft as %s that is saved from stdout is still a draft', async (format) => {
  const { at, edit, draft } = project({ 'a.wav': SHORT });
  const { checkpoint, transcripts } = experimentIn(at);
  const [monitor, saved] = [recorder(), format === 'json' ? 'heard.jsonl' : `in/a.${format}`];
  const segments = put(at('segments.csv'), 'in/a.wav,4,6.5\nin/a.wav,0.5,3\n');
  await draft(format, { segments, output: undefined, ...(format === 'srt' && { checkpoint }) }, monitor);
  put(at(saved), monitor.messages('output').join('\n'));
  await expect(transcripts(saved)).rejects.toThrow('only drafts that nobody has corrected, 2 utterances');
  // To move a cue is not to correct it.
  edit(saved, /(?<=--> 00:00:00[.,])\d+/, '990');
  await expect(transcripts(saved)).rejects.toThrow('only drafts');
  edit(saved, 'ku', 'kú');
  expect(await transcripts(saved)).toEqual(['ba kú']);
});

test("a person's transcript stays one when the model writes the same, and a CTM file is none elsewhere", async () => {
  const srt = '1\n00:00:00,300 --> 00:00:02,000\nba ku\n';
  const { at, read, draft } = project({
    'a.wav': SHORT,
    'a.txt': 'ba ku\n',
    'b.wav': SHORT,
    'b.srt': srt,
    'c.wav': SHORT,
  });
  const { checkpoint, transcripts } = experimentIn(at);
  for (const format of ['text', 'srt', 'ctm']) await draft(format, { checkpoint });
  put(at('in/c.ctm'), read('drafts/c.ctm'));
  expect(await transcripts('in')).toEqual(['ba ku', 'ba ku']);
  await expect(transcripts('in/c.ctm')).rejects.toThrow('neither a header nor a row');
});

test("a table's stretches share a file on the recording's clock, and what is printed of them reads back", async () => {
  const { at, draft, tiers } = project({ 'a.wav': SHORT });
  const segments = put(at('segments.csv'), 'in/a.wav,4,6.5\nin/a.wav,0.5,3\n');
  await draft('textgrid', { segments });
  expect(tiers('drafts/a.TextGrid')['model-draft']).toEqual([
    [0.5, 3, 'ba ku'],
    [4, 6.5, 'ba ku'],
  ]);
  expect(readTextGrid(at('drafts/a.TextGrid'))[0].intervals.at(-1).end).toBe(9);

  const monitor = recorder();
  await draft('text', { segments, output: undefined }, monitor);
  const table = put(at('heard.tsv'), monitor.messages('output').join('\n'));
  expect((await listed(table)).lines).toEqual(['a.wav 0.5-3: ba ku', 'a.wav 4-6.5: ba ku']);
  await alignAudio({ checkpoint: 'm', audio: [table], format: 'eaf', output: at('aligned') }, recorder());
  expect((await listed(at('aligned'))).lines).toEqual(['../in/a.wav 0.5-3: ba ku', '../in/a.wav 4-6.5: ba ku']);
  const marked = put(at('marked.tsv'), 'path\ttext\tlabelled_by\nin/a.wav#t=1,2\tba\tmodel\nin/a.wav#t=3\tku\t\n');
  expect(await listed(marked)).toMatchObject({
    lines: [expect.stringMatching(/^a.wav 3-.*: ku/)],
    kinds: ['model-labelled'],
  });
});

test('a long recording is heard between its pauses, and a stopped job continues unless the model has changed', async () => {
  const { at, read, draft, tiers } = project({ 'a.wav': SHORT, 'b.wav': LONG });
  const stopped = async () => {
    const monitor = recorder();
    // After the probe, a.wav and two stretches of b.wav.
    [model.calls, model.onCall] = [0, () => model.calls === 4 && monitor.controller.abort()];
    await expect(draft('eaf', {}, monitor)).rejects.toThrow(StoppedError);
    [model.calls, model.onCall] = [0, () => {}];
  };
  const { files } = await draft('eaf');
  const whole = read('drafts/b.eaf');
  expect(seconds(tiers('drafts/b.eaf')['model-draft'])).toEqual(STARTS);
  await stopped();
  expect((await draft('eaf')).files).toEqual(files);
  expect([model.calls, read('drafts/b.eaf')]).toEqual([3, whole]);
  expect(fs.readdirSync(at('drafts/.hubert-pretrain')).filter((name) => name.startsWith('heard'))).toEqual([]);

  await stopped();
  model.says = 'do';
  expect((await draft('eaf').finally(() => (model.says = 'ba ku'))).files[1].text).toBe('do do do do');
});

test("drafts pass ELAN's schema, and pympi and praatio read what we read", async (context) => {
  const [python, formats] = [referencePython(context), realSpeech(context, 'formats/elan-pympi')];
  const sample = fs.readFileSync(join(formats, 'sample_3.0.eaf'));
  const { at, draft, tiers } = project({
    ...Object.fromEntries(['a', 'b', 'c é', 'd'].map((name) => [`${name}.wav`, SHORT])),
    'a.eaf': eaf(PART),
    'b.TextGrid': grid(PART, 'H'),
    'd.eaf': sample,
  });
  await draft('eaf', { tier: ['tx', 'text'] });
  fs.rmSync(at('in/d.eaf'));
  await draft('textgrid');
  const names = ['a.eaf', 'b.eaf', 'c é.eaf', 'a.TextGrid', 'b.TextGrid', 'c é.TextGrid', 'd.eaf'].map(
    (name) => `drafts/${name}`,
  );
  const args = [packagePath('test/field/reference.py'), join(formats, 'EAFv3.0.xsd'), ...names.map(at)];
  const theirs = JSON.parse(execFileSync(python, args, { encoding: 'utf8', maxBuffer: 1e8 }).trim().split('\n').at(-1));
  for (const [i, name] of names.entries()) {
    const { tones: _points, ...ours } = tiers(name);
    const drafted = Object.entries(ours).filter(([tier]) => i < 6 || /^(model|text)/.test(tier));
    expect(theirs[i], name).toMatchObject(Object.fromEntries(drafted));
    expect(ours['model-draft'].length).toBeGreaterThan(0);
  }
  expect(theirs[4].tones).toEqual([[1.5, 'H']]);
});
