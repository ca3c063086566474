// The audio that a command is given: files, folders to search, and every other source.

import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, extname, isAbsolute, join, resolve } from 'node:path';
import { cutByTable } from '../../data/corpus/cuts.js';
import { hasManifests } from '../../data/manifest-snapshot.js';
import type { InputAudio } from '../../data/open-input.js';
import { sourceNamed } from '../../data/sources/choose.js';
import { isAudio, isPipe, mayBeAudio, namedAsAudio } from '../../data/sources/folder.js';
import { inReadingOrder, isFolder, listUtterances } from '../../data/sources/list.js';
import {
  type LeftOut,
  type Listing,
  ownName,
  type Segment,
  safeName,
  type TierChoice,
  TO_THE_END,
  type Utterance,
} from '../../data/sources/source.js';
import { storedAudio } from '../../data/sources/stored-audio.js';
import { openTranscribed } from '../../data/transcripts/record.js';
import { readTranscribed, type Transcribed } from '../../data/transcripts/source.js';
import { groupBy } from '../../support/collections.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { explained } from '../../support/files.js';
import { formatCount } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { layout } from '../../support/layout.js';

export { openInput } from '../../data/open-input.js';

export interface AudioInput extends InputAudio {
  /** A relative path without an ending: the file's own name, its path below what was named, or its corpus's id. */
  name: string;
  /** Where the name comes from. One from the 'listing' may change when other shards or rows are added. */
  namedBy?: 'id' | 'path' | 'listing';
  /** For a segment, the name that its whole recording would have. */
  recording?: string;
  text?: string;
  speaker?: string;
}

/** The path without its segment and channel. */
export function recordingPath({ path, segment, channel }: AudioInput): string {
  return segment || channel !== undefined ? path.slice(0, path.lastIndexOf('#')) : path;
}

/** The recording that a segment is cut from. */
export function wholeInput(input: AudioInput): AudioInput {
  if (!input.segment) return input;
  const { segment: _segment, recording = input.name, ...whole } = input;
  return { ...whole, name: recording, path: recordingPath(input) + fragmentOf({ channel: input.channel }) };
}

/** A stretch of a whole recording, named as a table's would be. */
export function segmentInput(input: AudioInput, segment: Segment): AudioInput {
  const path = recordingPath(input) + fragmentOf({ segment, channel: input.channel });
  return { ...input, path, segment, name: [input.name, ...timesOf(segment)].join('_'), recording: input.name };
}

/** A recording, or a whole shard, that was asked for and is missing or cannot be read. */
export interface Failure {
  audio: string;
  reason: string;
}

export type Spoken = AudioInput & { text: string };

export interface TranscribedInputs {
  inputs: Spoken[];
  leftOut: number;
  /** Those of `leftOut` that are missing or cannot be read. Each has been named in a warning. */
  failed?: Failure[];
}

/** Of the reasons for leaving something out, those by which no audio that was asked for is lost. */
const HARMLESS =
  /^(already unpacked|listed again|cut off|overlap|uncorrected draft|model-labelled|not (used|audio)|no (transcript|label|segment|speech)|its content is in no known)/;

/** In the order given. Paths that do not exist are refused before any work is done. Each failure gets a warning. */
export async function listAudio(
  paths: readonly string[],
  monitor: Monitor,
  { segments }: { segments?: string } = {},
): Promise<{ inputs: AudioInput[]; failed: Failure[] }> {
  if (paths.length === 0) throw new UsageError('No audio was given. Name files, or folders of them.');
  refuseMissing(paths);
  const listings: Listing[] = [];
  for (const path of paths) listings.push(await listArgument(path, monitor));
  const failures = listings.map((listing) => reportLeftOut(listing, monitor));
  const isEmpty = ({ utterances }: Listing): boolean => utterances.length === 0;
  const empty = paths.find((_, i) => isEmpty(listings[i]) && failures[i].length === 0);
  if (empty !== undefined) throw new PretrainError(`${empty} holds no audio files. Check the path.`);
  if (listings.every(isEmpty)) throw new PretrainError('None of the audio could be read. Mend what is named above.');
  if (segments) {
    const roots = [...new Set(listings.map(({ root }) => resolve(root)))];
    const named = new Set(failures.flat().map(({ audio }) => audio));
    const lost: LeftOut[] = [];
    cutByTable(listings, segments, roots, monitor, ({ line, path }) => {
      if (roots.some((root) => named.has(resolve(root, path)))) return;
      lost.push({ name: path, reason: `missing from the audio, though line ${line} of ${segments} names it` });
    });
    failures.push(reportLeftOut({ root: roots[0], utterances: [], leftOut: lost }, monitor));
  }
  return { inputs: listings.flatMap(inputsOf), failed: failures.flat() };
}

/** For a caller that has no use for the failures. */
export async function listAudioInputs(...given: Parameters<typeof listAudio>): Promise<AudioInput[]> {
  return (await listAudio(...given)).inputs;
}

/** The tables and other files among a command's arguments. */
export function namedFiles(paths: readonly string[]): string[] {
  return paths.filter((path) => !isFolder(path));
}

/** With the segments of each recording together, since opening a recording may mean decoding all of it. */
export function byRecording<Item extends { input: InputAudio }>(items: readonly Item[]): Item[] {
  if (!items.some(({ input }) => input.segment)) return [...items];
  const groups = groupBy(items, ({ input }) => JSON.stringify([input.file, input.member, input.channel]));
  return [...groups.values()].flat();
}

function refuseMissing(paths: readonly string[]): void {
  const problems = paths.flatMap((path) => {
    try {
      isFolder(path);
      return [];
    } catch (error) {
      if (error instanceof PretrainError) return error.message;
      throw error;
    }
  });
  if (problems.length > 0) throw new PretrainError(problems.join('\n'));
}

async function listArgument(path: string, monitor: Monitor): Promise<Listing> {
  const single = { root: dirname(path), utterances: [{ name: basename(path) }], leftOut: [] };
  const searched = isFolder(path);
  if (!searched && !sourceNamed(path) && isAudio(dirname(path), basename(path))) return single;
  const listing = await listUtterances(path, false, monitor).catch((error: unknown) => {
    // A stray file among the arguments fails by itself, as bad audio does.
    const meant =
      searched ||
      isPipe(path) ||
      sourceNamed(path) ||
      /\.([ct]sv|jsonl|scp|lst|list|gz|eaf|textgrid|srt|vtt)$/i.test(path);
    if (!(error instanceof PretrainError) || error.exitCode !== 1) throw error;
    // So does one shard among those of a glob.
    if (!searched && isShard(path)) {
      return { ...single, utterances: [], leftOut: [{ name: basename(path), reason: `not read: ${error.message}` }] };
    }
    if (meant) throw error;
    return single as Listing;
  });
  const { root, leftOut } = listing;
  if (listing === single) return single;
  listing.utterances = listing.utterances.filter(({ name, member }) => {
    if (member || isAudio(root, name)) return true;
    if (mayBeAudio(root, name)) leftOut.push({ name, reason: 'its content is in no known audio format' });
    return false;
  });
  return listing;
}

/** `expDir` is not searched, should it lie in the corpus. */
export async function listTranscribedInputs(
  path: string,
  expDir: string,
  monitor: Monitor,
  tier?: TierChoice,
): Promise<TranscribedInputs> {
  return spokenIn(await readTranscribed(path, 'valid', { expDir, tier }, monitor), monitor);
}

/** Names each failure. */
export function spokenIn(set: Transcribed, monitor: Monitor): TranscribedInputs {
  const failed = reportLeftOut(set, monitor);
  return { inputs: inputsOf(set) as Spoken[], leftOut: set.leftOut.length, failed };
}

/** What an experiment's fine-tuning validates on. */
export function listValidationInputs(expDir: string): TranscribedInputs {
  const run = layout.run(expDir, 'finetune');
  if (!hasManifests(run)) {
    throw new UsageError(
      `${expDir} has no fine-tuning run to take a validation set from. Name a set after --transcripts.`,
    );
  }
  const { manifest, texts } = openTranscribed(run, 'valid');
  const utterances = texts.map((text, i): Utterance => {
    const { name, member, channel, speaker, offset, samples } = manifest.entry(i);
    const segment = offset === undefined ? undefined : { start: offset, end: offset + samples };
    return { name, member, channel, speaker, text, segment };
  });
  const listing = { root: manifest.root, utterances: inReadingOrder(utterances), leftOut: [] };
  return { inputs: inputsOf(listing) as Spoken[], leftOut: 0 };
}

/** A pipe does not reach another process, so what it lists lies in a temporary file while `run` works. */
export async function withPipesSaved<T>(paths: readonly string[], run: (paths: string[]) => Promise<T>): Promise<T> {
  const isList = (path: string): boolean => isPipe(path) && !namedAsAudio(path);
  if (!paths.some(isList)) return run([...paths]);
  const folder = explained(tmpdir(), () => fs.mkdtempSync(join(tmpdir(), 'hubert-pipe-')));
  try {
    return await run(
      paths.map((path, i) => {
        if (!isList(path)) return path;
        const saved = join(folder, `${i}-${basename(path)}.list`);
        explained(path, () => fs.writeFileSync(saved, fs.readFileSync(path)));
        return saved;
      }),
    );
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** A file that holds or lists a share of the audio, as against a table that only happens to lie among it. */
function isShard(name: string): boolean {
  return sourceNamed(name)?.unpack !== undefined || /\.jsonl\.gz$/i.test(name);
}

/** Names each failure, and counts the rest. */
export function reportLeftOut({ root, leftOut }: Listing, monitor: Monitor): Failure[] {
  const warn = (message: string): void => monitor.report({ type: 'warning', message });
  const describe = ({ name, reason }: LeftOut): Failure => ({
    audio: resolve(root, name),
    reason: reason.replace(/\.$/, ''),
  });
  const isUnread = ({ reason }: LeftOut): boolean => reason.startsWith('not read');
  const harmless = leftOut.filter(({ reason }) => HARMLESS.test(reason));
  if (harmless.length > 0) {
    const { audio, reason } = describe(harmless[0]);
    warn(`Left out ${formatCount(harmless.length, 'utterance')}, such as ${audio}: ${reason}.`);
  }
  return leftOut.flatMap((item) => {
    if (HARMLESS.test(item.reason)) return [];
    const failure = describe(item);
    warn(`Left out ${failure.audio}: ${failure.reason}.`);
    return isUnread(item) && !isShard(item.name) ? [] : failure;
  });
}

export function inputsOf({ root, utterances, chosen }: Listing): AudioInput[] {
  // A recording's channels need names of their own only where more than one is used.
  const some = new Map(utterances.map(({ name, channel }) => [name, channel]));
  const parted = new Set(utterances.flatMap(({ name, channel }) => (some.get(name) === channel ? [] : name)));
  const nameOf = (item: Utterance, path: string): string => stemOf(item, path, parted.has(item.name));
  const shortName = (item: Utterance): string =>
    item.id ?? nameOf(item, join(dirname(item.member?.archive ?? ''), ownName(item)));
  const counts = new Map<string, number>();
  for (const item of utterances) counts.set(shortName(item), (counts.get(shortName(item)) ?? 0) + 1);
  const recordings = new Map<string, Set<string>>();
  for (const item of utterances.filter(({ segment }) => segment)) {
    const short = shortName({ ...item, id: undefined, segment: undefined });
    recordings.set(short, (recordings.get(short) ?? new Set<string>()).add(item.name));
  }
  return utterances.map((utterance) => {
    const { name, segment, text, speaker } = utterance;
    const { path: file, channel, ...member } = storedAudio(root, utterance);
    const whole = { ...utterance, id: undefined, segment: undefined };
    const isUnique = counts.get(shortName(utterance)) === 1;
    return {
      path: (isAbsolute(name) ? name : join(root, name)) + fragmentOf(utterance),
      // Shards may use the same names over again, and then each needs its shard's.
      name: asText(safeName(isUnique ? shortName(utterance) : nameOf(utterance, name))),
      namedBy: isUnique && utterance.id !== undefined ? 'id' : chosen || utterance.member ? 'listing' : 'path',
      ...(segment && {
        recording: asText(
          safeName(recordings.get(shortName(whole))?.size === 1 ? shortName(whole) : nameOf(whole, name)),
        ),
      }),
      file,
      member: utterance.member && member,
      channel,
      segment: segment && { start: segment.start, end: segment.end },
      text,
      speaker,
    };
  });
}

/** The bytes of a name that is not UTF-8 are written as in a URL, so that two such names stay apart. */
function asText(name: string): string {
  return name.replace(/\p{Cs}/gu, (byte) => `%${(byte.charCodeAt(0) & 0xff).toString(16).toUpperCase()}`);
}

function fragmentOf({ segment, channel }: Pick<Utterance, 'segment' | 'channel'>): string {
  const times = segment && [segment.start, segment.end].filter((at) => at !== TO_THE_END).map((at) => at / SAMPLE_RATE);
  const parts = [times ? `t=${times.join()}` : [], channel === undefined ? [] : `channel=${channel}`].flat();
  return parts.length > 0 ? `#${parts.join('&')}` : '';
}

/** A segment's name ends with its times in milliseconds. */
function timesOf({ start, end }: Segment): (string | number)[] {
  return [start, end].map((at) => (at === TO_THE_END ? 'end' : Math.round((1000 * at) / SAMPLE_RATE)));
}

function stemOf({ segment, channel }: Utterance, path: string, withChannel: boolean): string {
  const times = segment ? timesOf(segment) : [];
  const side = withChannel && channel !== undefined ? [`ch${channel}`] : [];
  return [path.slice(0, path.length - extname(path).length), ...side, ...times].join('_');
}
