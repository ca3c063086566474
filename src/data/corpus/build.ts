// The one way from listed utterances to a manifest's entries: their audio is checked, converted and cut.

import { join, resolve } from 'node:path';
import type { AudioPlace } from '../../audio/audio-file.js';
import { openAudio } from '../../audio/read.js';
import { LONG_RECORDING, type Span } from '../../audio/speech.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { FRAME_WINDOW, SAMPLE_RATE, totalSeconds } from '../../support/frames.js';
import { layout } from '../../support/layout.js';
import { lineError } from '../../support/text.js';
import { type Entry, quoteName } from '../manifest.js';
import { manifestFiles } from '../manifest-snapshot.js';
import { mayBeAudio } from '../sources/folder.js';
import {
  type LeftOut,
  type Listing,
  ownName,
  TO_THE_END,
  TOLERATED_OVERRUN,
  type Utterance,
} from '../sources/source.js';
import { storedAudio } from '../sources/stored-audio.js';
import { checkFiles } from './checked-files.js';
import { longEnough, speechOfEach } from './pauses.js';

export interface BuiltEntry extends Entry {
  text?: string;
  /** The length of its whole recording, which with the checksum tells that recording wherever it is met. */
  whole: number;
}

export interface Built {
  root: string;
  entries: BuiltEntry[];
  leftOut: LeftOut[];
  /** Samples of the recordings that are used whole, and how many of those are silent. */
  measured: number;
  silent: number;
  /** Whether some recording was cut at its pauses. */
  detected?: true;
}

export interface KeyedListing extends Listing {
  /** A key names a recording wherever its corpus lies, and no other. */
  keyOf(recording: Pick<Utterance, 'name' | 'member'>): string;
  /** Long recordings that have no segments are cut at their pauses. */
  cutsAtPauses?: boolean;
}

const REMARKS_SHOWN = 3;

/** Copies go to `folder`. */
export async function buildEntries(listings: KeyedListing[], folder: string, monitor: Monitor): Promise<Built[]> {
  const [keys, roots, recordings] = [[] as string[], [] as string[], [] as Utterance[]];
  // Several utterances may be cut from one recording, even in two splits, and it is checked once.
  const cut = new Map<string, number>();
  // Each channel gets a copy of its own. No name has two slashes in a row.
  const keyIn = ({ keyOf }: KeyedListing, item: Utterance): string =>
    item.channel === undefined ? keyOf(item) : `${keyOf(item)}//${item.channel}`;
  for (const listing of listings)
    for (const item of listing.utterances) if (item.segment) cut.set(keyIn(listing, item), -1);
  const places = listings.map((listing) =>
    Uint32Array.from(listing.utterances, (utterance) => {
      const key = keyIn(listing, utterance);
      const known = cut.get(key);
      if (known !== undefined && known >= 0) return known;
      if (known) cut.set(key, keys.length);
      roots.push(listing.root);
      recordings.push(utterance);
      return keys.push(key) - 1;
    }),
  );
  const job = { keys, cacheDir: layout.audioCache(folder), journal: manifestFiles(folder).journal };
  const checked = await checkFiles({ ...job, audioOf: (i) => storedAudio(roots[i], recordings[i]) }, monitor);
  if (checked.remarks.size > 0) {
    const examples = [...checked.remarks].sort(([a], [b]) => a - b).slice(0, REMARKS_SHOWN);
    const lines = examples.map(([i, remark]) => `\n  ${quoteName(resolve(roots[i], recordings[i].name))}: ${remark}`);
    const message = `Used, though not as usual: ${formatCount(checked.remarks.size, 'file')}.${lines.join('')}`;
    monitor.report({ type: 'warning', message });
  }

  const long = listings.flatMap(({ cutsAtPauses, utterances }, listing) =>
    cutsAtPauses
      ? [...places[listing].filter((index, i) => !utterances[i].segment && checked.samples[index] > LONG_RECORDING)]
      : [],
  );
  const found = await speechOfEach(
    long.map((index) => {
      const [root, recording] = [roots[index], { ...recordings[index], copy: checked.copy(index) }];
      const key = `${checked.checksums[index]} ${checked.samples[index]}`;
      return { name: resolve(root, recording.name), key, open: () => openAudio(audioOfEntry(folder, root, recording)) };
    }),
    manifestFiles(folder).speech,
    monitor,
  );
  const speech = new Map<number, Span[]>();
  for (const [i, index] of long.entries())
    if (found[i].length > 0) speech.set(index, longEnough(found[i], checked.samples[index]));
  if (speech.size > 0) {
    const whole = totalSeconds(Array.from(speech.keys(), (index) => checked.samples[index]));
    const kept = totalSeconds([...speech.values()].flat().map(({ start, end }) => end - start));
    const message =
      `Cut ${formatCount(speech.size, 'long recording')} at pauses, which leaves ${formatDuration(kept)} of ` +
      `${formatDuration(whole)}. In pretraining, --segments none keeps them whole.`;
    monitor.report({ type: 'note', message });
  }

  const all: Built[] = [];
  for (const [listing, { root, utterances, leftOut }] of listings.entries()) {
    const built: Built = { root, entries: [], leftOut: [...leftOut], measured: 0, silent: 0 };
    for (const [i, utterance] of utterances.entries()) {
      if (i % 1000 === 0) await stopIfAsked(monitor);
      const { name, member, channel, segment, text, speaker } = utterance;
      const index = places[listing][i];
      const [fault, whole, checksum] = [checked.reasons.get(index), checked.samples[index], checked.checksums[index]];
      if (fault) {
        // A folder holds other things too, which are not worth a word.
        const meant = member || text !== undefined || mayBeAudio(root, name);
        if (meant && name !== built.leftOut.at(-1)?.name) built.leftOut.push({ name, reason: fault });
        continue;
      }
      const [start, end] = [Math.min(segment?.start ?? 0, whole), Math.min(segment?.end ?? whole, whole)];
      const reason = misfit(utterance, end - start, whole, root);
      if (reason) {
        built.leftOut.push({ name, reason });
        continue;
      }
      const [copy, spans] = [checked.copy(index), segment ? undefined : speech.get(index)];
      for (const span of spans ?? [{ start, end }]) {
        const samples = span.end - span.start;
        const offset = samples < whole ? span.start : undefined;
        built.entries.push({ name, samples, offset, copy, checksum, member, channel, speaker, text, whole });
      }
      if (spans) built.detected = true;
      built.measured += segment || spans ? 0 : whole;
      built.silent += segment || spans ? 0 : checked.silentSamples[index];
    }
    all.push(built);
  }
  return all;
}

/** Where a recording that was checked for `folder` lies as 16 kHz mono. */
export function audioOfEntry(
  folder: string,
  root: string,
  entry: Pick<Entry, 'name' | 'member' | 'channel' | 'copy'>,
): AudioPlace {
  return entry.copy ? { path: join(layout.audioCache(folder), entry.copy) } : storedAudio(root, entry);
}

function misfit({ name, segment }: Utterance, samples: number, whole: number, root: string): string | undefined {
  if (!segment) return undefined;
  const { start, end, origin } = segment;
  if (origin && end !== TO_THE_END && end > whole + TOLERATED_OVERRUN) {
    const lengths = `the segment ends at ${end / SAMPLE_RATE} s, and ${resolve(root, name)} lasts ${whole / SAMPLE_RATE} s`;
    if (origin.unitInDoubt)
      throw lineError(origin.file, origin.line, `${lengths}. Times are in seconds, not samples or ms.`);
    return `past the end: on line ${origin.line} of ${origin.file}, ${lengths}`;
  }
  return samples < FRAME_WINDOW
    ? `too short: the segment at ${start / SAMPLE_RATE} s is under ${FRAME_WINDOW} samples`
    : undefined;
}

/** The order in which a search would meet them as files, so that it does not matter how a corpus was packed or listed. */
export function inFolderOrder<T extends Entry>(entries: T[]): T[] {
  // Within each folder, its files come before its folders.
  const keyOf = (entry: T): string =>
    ownName(entry)
      .split('/')
      .map((part, i, all) => (i + 1 < all.length ? `d${part}\0` : `b${part}`))
      .join('');
  return entries
    .map((entry) => ({ entry, key: keyOf(entry) }))
    .sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0) || byRecording(a.entry, b.entry))
    .map(({ entry }) => entry);
}

function byRecording(a: Entry, b: Entry): number {
  if (a.name !== b.name) return a.name < b.name ? -1 : 1;
  return (a.offset ?? 0) - (b.offset ?? 0) || (a.channel ?? -1) - (b.channel ?? -1);
}
