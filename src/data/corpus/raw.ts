// Makes the manifests of a tree of audio files.
import { join } from 'node:path';
import { PretrainError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { FRAME_WINDOW, SAMPLE_RATE } from '../../support/frames.js';
import { layout, type Split } from '../../support/layout.js';
import { type Entry, quoteName } from '../manifest.js';
import { manifestFiles, placeOf, type Snapshot } from '../manifest-snapshot.js';
import { writeEntries, writeLeftOut } from '../manifest-writer.js';
import { type CheckedFiles, checkFiles, type LeftOut } from './checked-files.js';
import { type Cut, SegmentTable, segmentsDigest, voiceActivity } from './cuts.js';
import { holdOut, holdOutEnd } from './hold-out.js';
import { findSources, listFiles, namedAsAudio, type Source, type Where } from './sources.js';

/** Marks the keys of files below --valid-path. No name below a root starts with a slash. */
export const VALID_PATH_KEY = '/valid/';

/** A file that fails so, and is not named as audio, is something else that lies in the corpus. */
const NO_SIGN_OF_AUDIO = /^(not audio|empty$|it is|it does not exist|permission)/;

export async function snapshotRaw(where: Where, monitor: Monitor): Promise<Snapshot> {
  const { dataset, expDir, rootPath, validPath, segments } = where;
  const note = (message: string): void => monitor.report({ type: 'note', message });
  const sources = findSources(where);
  if (sources.unused.length > 0) note(`Not used for pretraining: ${sources.unused.join(', ')}.`);
  const pathOf = (key: string): string =>
    key.startsWith(VALID_PATH_KEY) ? join(validPath as string, nameOf(key)) : join(sources.train.root, key);

  let train = await keysOf(sources.train, '', monitor);
  let valid = sources.valid ? await keysOf(sources.valid, validPath ? VALID_PATH_KEY : '', monitor) : [];
  let table: SegmentTable | undefined;
  if (segments) {
    const roots = [sources.train.root, rootPath, ...(validPath ? [validPath] : [])];
    table = new SegmentTable(segments, new Set([...train, ...valid].map(pathOf)), roots);
    const named = (key: string): boolean => table?.has(pathOf(key)) === true;
    const unnamed = [...train, ...(valid.some(named) ? valid : [])].filter((key) => !named(key) && namedAsAudio(key));
    if (unnamed.length > 0)
      note(`Not used, since ${segments} gives no segment: ${formatCount(unnamed.length, 'file')}.`);
    train = train.filter(named);
    if (valid.some(named)) valid = valid.filter(named);
  }

  const keys = train.concat(valid);
  const job = { keys, cacheDir: layout.audioCache(expDir), journal: manifestFiles(expDir).journal };
  const checked = await checkFiles({ ...job, pathOf: (index) => pathOf(keys[index]) }, monitor);
  const corpus = await assess(checked, monitor, (index) => {
    const [path, samples] = [pathOf(keys[index]), checked.samples[index]];
    return table?.cuts(path, samples) ?? (dataset === 'librilight' ? voiceActivity(path, samples) : undefined);
  });
  const parts = {
    train: corpus.usable.filter((index) => index < train.length),
    valid: corpus.usable.filter((index) => index >= train.length),
  };
  if (parts.train.length === 0) throw nothingUsable(sources.train.root, corpus.leftOut, expDir);
  if (validPath && parts.valid.length === 0) {
    throw nothingUsable(
      validPath,
      corpus.leftOut.filter(({ name }) => name.startsWith(VALID_PATH_KEY)),
      expDir,
    );
  }

  const hasOwnValidation = parts.valid.length > 0;
  const entries = hasOwnValidation
    ? { train: entriesOf(corpus, parts.train), valid: entriesOf(corpus, parts.valid) }
    : divide(corpus, parts.train, monitor);
  const write = async (split: Split, { root }: Source): Promise<Snapshot['splits'][Split]> => ({
    root: placeOf(expDir, root),
    ...(await writeEntries(expDir, split, entries[split], monitor)),
  });
  writeLeftOut(expDir, corpus.leftOut);
  return {
    dataset,
    rootPath: placeOf(expDir, rootPath),
    validation: validPath ? 'valid-path' : hasOwnValidation ? 'dev-split' : 'held-out',
    splits: { train: await write('train', sources.train), valid: await write('valid', sources.valid ?? sources.train) },
    silentShare: corpus.silentShare,
    segments: segments && segmentsDigest(segments),
  };
}

function nameOf(key: string): string {
  return key.startsWith(VALID_PATH_KEY) ? key.slice(VALID_PATH_KEY.length) : key;
}

async function keysOf(source: Source, prefix: string, monitor: Monitor): Promise<string[]> {
  const keys: string[] = [];
  const progress = { type: 'progress', task: 'Listing files', unit: 'files' } as const;
  for await (const names of listFiles(source, monitor)) {
    for (const name of names) keys.push(prefix + name);
    monitor.report({ ...progress, done: keys.length });
  }
  monitor.report({ ...progress, done: keys.length, total: keys.length });
  return keys;
}

interface Corpus {
  checked: CheckedFiles;
  /** The files that have something to use. */
  usable: Uint32Array;
  /** Starts and ends in turn, for the files that are not used whole. */
  cuts: Map<number, Uint32Array>;
  /** Named by their keys. */
  leftOut: LeftOut[];
  silentShare?: number;
}

async function assess(
  checked: CheckedFiles,
  monitor: Monitor,
  cutsOf: (index: number) => Cut[] | undefined,
): Promise<Corpus> {
  const usable: number[] = [];
  const cuts = new Map<number, Uint32Array>();
  const leftOut: LeftOut[] = [];
  let [silent, measured] = [0, 0];
  for (const [index, name] of checked.keys.entries()) {
    if (index % 1000 === 0) await stopIfAsked(monitor);
    const reason = checked.reasons.get(index);
    if (reason) {
      if (namedAsAudio(name) || !NO_SIGN_OF_AUDIO.test(reason)) leftOut.push({ name, reason });
      continue;
    }
    const all = cutsOf(index);
    if (!all) {
      usable.push(index);
      silent += checked.silentSamples[index];
      measured += checked.samples[index];
      continue;
    }
    const kept = all.filter(([start, end]) => end - start >= FRAME_WINDOW);
    for (const [start] of all.filter(([start, end]) => end - start < FRAME_WINDOW)) {
      leftOut.push({
        name,
        reason: `too short: the segment at ${start / SAMPLE_RATE} s is under ${FRAME_WINDOW} samples`,
      });
    }
    if (all.length === 0) leftOut.push({ name, reason: 'no speech: its voice-activity file lists none' });
    if (kept.length === 0) continue;
    usable.push(index);
    cuts.set(index, Uint32Array.from(kept.flat()));
  }
  const silentShare = measured > 0 ? silent / measured : undefined;
  return { checked, usable: Uint32Array.from(usable), cuts, leftOut, silentShare };
}

function cutsIn({ cuts, checked }: Corpus, index: number): Cut[] {
  const edges = cuts.get(index) ?? [0, checked.samples[index]];
  return Array.from({ length: edges.length / 2 }, (_, i) => [edges[2 * i], edges[2 * i + 1]]);
}

function* entriesOf(corpus: Corpus, files: Iterable<number>, only?: Cut[]): Generator<Entry> {
  const { checked } = corpus;
  for (const index of files) {
    const [name, copy, checksum] = [nameOf(checked.keys[index]), checked.copy(index), checked.checksums[index]];
    for (const [start, end] of only ?? cutsIn(corpus, index)) {
      const samples = end - start;
      yield { name, copy, checksum, samples, offset: samples < checked.samples[index] ? start : undefined };
    }
  }
}

function divide(corpus: Corpus, files: Uint32Array, monitor: Monitor): Record<Split, Iterable<Entry>> {
  const names = Array.from(files, (index) => corpus.checked.keys[index]);
  if (files.length > 1) {
    const lengths = Float64Array.from(files, (i) => cutsIn(corpus, i).reduce((sum, [from, to]) => sum + to - from, 0));
    const held = holdOut(names, lengths);
    const [train, valid] = [0, 1].map((mark) =>
      entriesOf(
        corpus,
        files.filter((_, i) => held[i] === mark),
      ),
    );
    return { train, valid };
  }
  const cuts = holdOutEnd(cutsIn(corpus, files[0]));
  if (!cuts) throw new PretrainError(`${names[0]} is the only recording, and too short to train on. Add more audio.`);
  const message =
    'There is one recording, so its end is the validation set, which flatters the model. See --valid-path.';
  monitor.report({ type: 'warning', message });
  return { train: entriesOf(corpus, files, cuts.train), valid: entriesOf(corpus, files, cuts.valid) };
}

function nothingUsable(root: string, leftOut: LeftOut[], expDir: string): PretrainError {
  if (leftOut.length === 0) return new PretrainError(`Found no audio to use in ${root}. Check the path.`);
  writeLeftOut(expDir, leftOut);
  const examples = leftOut.slice(0, 3).map(({ name, reason }) => `\n  ${quoteName(nameOf(name))}: ${reason}`);
  return new PretrainError(
    `No file in ${root} can be used. ${manifestFiles(expDir).leftOut} gives each reason, such as:${examples.join('')}`,
  );
}
