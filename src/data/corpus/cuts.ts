// The stretches of recordings that are used: from --segments, or from Libri-Light's voice-activity files.

import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { dirname, resolve } from 'node:path';
import { addTo } from '../../support/collections.js';
import { PretrainError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { parseObject } from '../../support/json.js';
import { lineError } from '../../support/text.js';
import { Archive } from '../sources/archive.js';
import { chooseChannels } from '../sources/channels.js';
import { sourceNamed } from '../sources/choose.js';
import { Files } from '../sources/files.js';
import { spellings } from '../sources/finder.js';
import { namedAsAudio } from '../sources/folder.js';
import { readRows } from '../sources/rows.js';
import { isSidecar } from '../sources/sidecars.js';
import { type Listing, type Row, renamed, type Segment, type Utterance } from '../sources/source.js';

/** Without `channels`, as it was before that column was read. */
export function segmentsDigest(rows: Iterable<Row>, channels = true): string {
  const hash = createHash('sha256');
  for (const { path, segment, channel, mayBeComment } of rows) {
    const cells = [path, segment?.start, segment?.end, ...(channels && channel ? [channel.number] : [])];
    if (!mayBeComment) hash.update(`${JSON.stringify(cells)}\n`);
  }
  return hash.digest('hex');
}

const MOST_EXAMPLES = 10;

type Cut = Pick<Utterance, 'channel'> & { segment: Segment };

/**
 * Keeps the segments of a table, and gives its digest. For a corpus, its validation listing stays whole if the table names
 * none of it, and files that are not found are refused. A command's arguments come with `onMissing`, which takes the first row of each.
 */
export function cutByTable(
  listings: Listing[],
  file: string,
  roots: string[],
  monitor: Monitor,
  onMissing?: (row: Row) => void,
): string {
  const rows = [...readRows(file, 'segment')];
  const corpus = new Map<string, Pick<Utterance, 'name' | 'member'>>();
  for (const { root, utterances } of listings) {
    for (const { name, member } of utterances)
      corpus.set(
        resolve(root, name),
        renamed({ name, member }, (path) => resolve(root, path)),
      );
  }
  const { cuts, missing } = byRecording(file, rows, corpus, roots);
  if (missing.length > 0 && (!onMissing || cuts.size === 0)) throw notFound(file, missing, roots[0], cuts.size > 0);
  for (const row of missing) onMissing?.(row);
  let unnamed = 0;
  for (const [i, listing] of listings.entries()) {
    const cutsOf = (name: string): Cut[] | undefined => cuts.get(resolve(listing.root, name));
    if (i > 0 && !onMissing && !listing.utterances.some(({ name }) => cutsOf(name))) continue;
    unnamed += listing.utterances.filter(({ name }) => !cutsOf(name) && namedAsAudio(name)).length;
    // By recording, and then by the channel that the corpus names.
    const recordings = new Map<string, Map<number | undefined, Utterance>>();
    for (const item of listing.utterances)
      recordings.set(item.name, (recordings.get(item.name) ?? new Map()).set(item.channel, item));
    listing.utterances = [...recordings].flatMap(([name, sides]) => {
      const [{ member }] = sides.values();
      return (cutsOf(name) ?? [])
        .flatMap((cut) =>
          cut.channel === undefined ? Array.from(sides.keys(), (channel) => ({ ...cut, channel })) : cut,
        )
        .sort(compareCuts)
        .filter((cut, at, all) => at === 0 || compareCuts(cut, all[at - 1]) !== 0)
        .map((cut) => ({ ...cut, name, member, speaker: (sides.get(cut.channel) ?? sides.get(undefined))?.speaker }));
    });
  }
  const message = `Not used, since ${file} gives no segment: ${formatCount(unnamed, 'file')}.`;
  if (unnamed > 0) monitor.report({ type: 'note', message });
  return segmentsDigest(rows);
}

/** If no file at all was found, the fault is in how the paths are written, and a few show that as well as a million. */
function notFound(file: string, missing: Row[], root: string, isAnyFound: boolean): PretrainError {
  const named = missing
    .slice(0, isAnyFound ? undefined : MOST_EXAMPLES)
    .map(({ line, path }) => lineError(file, line, `${path} is not a file below ${root}.`).message);
  if (named.length < missing.length) named.push(`None of its ${formatCount(missing.length, 'file')} is found.`);
  const remedy = `Give paths relative to that folder${isAnyFound ? ', or remove the rows of lost files' : ''}.`;
  return new PretrainError([...named, remedy].join(missing.length === 1 ? ' ' : '\n'));
}

function compareCuts(a: Cut, b: Cut): number {
  return a.segment.start - b.segment.start || a.segment.end - b.segment.end || (a.channel ?? -1) - (b.channel ?? -1);
}

/** A path in the table is looked for below each of `roots`, beside the table, and in the working folder. */
function byRecording(
  file: string,
  rows: Row[],
  corpus: ReadonlyMap<string, Pick<Utterance, 'name' | 'member'>>,
  roots: string[],
): { cuts: Map<string, Cut[]>; missing: Row[] } {
  const bases = [...roots, dirname(file), '.'];
  const links = roots.map((root) => [`${fs.realpathSync(root)}/`, `${root}/`]);
  const unlinked = (path: string): string[] =>
    links.flatMap(([real, root]) => (path.startsWith(real) ? [root + path.slice(real.length)] : []));
  let latest: { path: string; found?: string } | undefined;
  const missing = new Map<string, Row>();
  const found = rows.map((row) => {
    const { path, mayBeComment } = row;
    if (latest?.path !== path) {
      const places = spellings(path).flatMap((spelling) => bases.map((base) => resolve(base, spelling)));
      latest = { path, found: [...places, ...places.flatMap(unlinked)].find((place) => corpus.has(place)) };
      // A file that lies in the corpus and takes no part, as in a test split, is no mistake.
      const idle = (place: string): boolean => roots.some((root) => place.startsWith(root)) && fs.existsSync(place);
      if (!latest.found && !mayBeComment && !missing.has(path) && !places.some(idle)) missing.set(path, row);
    }
    return latest.found ? corpus.get(latest.found) : undefined;
  });
  const cuts = new Map<string, Cut[]>();
  for (const [i, channel] of chooseChannels('/', rows, found).entries()) {
    const [name, { line, path, segment }] = [found[i]?.name, rows[i]];
    if (typeof channel === 'string') throw lineError(file, line, `${path} has ${channel}. Correct the row.`);
    if (name && segment) addTo(cuts, name, { segment, channel });
  }
  return { cuts, missing: [...missing.values()] };
}

/** Libri-Light's own script makes pieces of about a minute. Ours keep their short pauses, to stay one stretch. */
const LONGEST_STRETCH = 60 * SAMPLE_RATE;
const LONGEST_PAUSE = 2 * SAMPLE_RATE;

export async function cutByVoiceActivity(listing: Listing, monitor: Monitor): Promise<void> {
  const cut: Utterance[] = [];
  let files = new Files();
  for (const utterance of listing.utterances) {
    const { name, member, segment } = utterance;
    const [path, isChapter] = [resolve(listing.root, name), !segment && namedAsAudio(name)];
    if (isChapter && member && sourceNamed(member.archive)?.isFolder && !files.archiveOf(path)) {
      files = new Files();
      files.add(await Archive.open(resolve(listing.root, member.archive), (inner) => isSidecar(inner, false), monitor));
    }
    const speech = isChapter ? voiceActivity(path, files) : undefined;
    if (speech?.length === 0) listing.leftOut.push({ name, reason: 'no speech: its voice-activity file lists none' });
    cut.push(...(speech?.map((segment) => ({ ...utterance, segment })) ?? [utterance]));
  }
  listing.utterances = cut;
}

/** The speech in a Libri-Light chapter, by the JSON file beside it. Undefined if it has none. */
function voiceActivity(recording: string, files: Files): Segment[] | undefined {
  const stem = recording.replace(/\.[^./]*$/, '');
  const file = [`${stem}.json`, `${stem}.JSON`].find((path) => files.exists(path));
  if (!file) return undefined;
  // Python writes NaN and Infinity, which are not JSON, for a ratio that it could not measure.
  const metadata = parseObject(files.text(file).replace(/("snr":\s*)(NaN|-?Infinity)/, '$1null'));
  const activity = metadata?.voice_activity;
  if (metadata && activity === undefined) return undefined;
  const isPair = (pair: unknown): boolean =>
    Array.isArray(pair) && pair.length === 2 && pair.every(Number.isFinite) && pair[0] >= 0 && pair[1] >= pair[0];
  if (!Array.isArray(activity) || !activity.every(isPair)) {
    throw new PretrainError(
      `${file} is not JSON with "voice_activity": [[start, end], ...]. Restore it, or remove it to use the whole chapter.`,
    );
  }
  const cuts: Segment[] = [];
  for (const times of (activity as number[][]).sort((a, b) => a[0] - b[0])) {
    const [start, end] = times.map((seconds) => Math.round(seconds * SAMPLE_RATE));
    const last = cuts.at(-1);
    if (last && start - last.end <= LONGEST_PAUSE && end - last.start <= LONGEST_STRETCH)
      last.end = Math.max(last.end, end);
    else cuts.push({ start, end });
  }
  return cuts;
}
