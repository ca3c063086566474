// The one way from listed utterances to a manifest's entries: their audio is checked, converted and cut.
import { resolve } from 'node:path';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { FRAME_WINDOW, SAMPLE_RATE } from '../../support/frames.js';
import { layout } from '../../support/layout.js';
import { lineError } from '../../support/text.js';
import type { Entry } from '../manifest.js';
import { manifestFiles } from '../manifest-snapshot.js';
import { isAudio } from '../sources/folder.js';
import type { LeftOut, Listing, Segment } from '../sources/source.js';
import { checkFiles } from './checked-files.js';

export interface Built {
  root: string;
  entries: (Entry & { text?: string })[];
  leftOut: LeftOut[];
  /** Samples of the recordings that are used whole, and how many of those are silent. */
  measured: number;
  silent: number;
}

/** Detectors round to their own frames, and decoders differ on a lossy file's padding. */
const TOLERATED_OVERRUN = SAMPLE_RATE / 2;

/** Copies go to `folder`. A key names a recording of a listing wherever its corpus lies, and no other. */
export async function buildEntries(
  listings: Listing[],
  folder: string,
  keyOf: (name: string, listing: number) => string,
  monitor: Monitor,
): Promise<Built[]> {
  const [keys, paths]: string[][] = [[], []];
  const recordings = listings.map(({ root, utterances }, listing) => {
    const cut = new Map<string, number>();
    return Uint32Array.from(utterances, ({ name, segment }) => {
      if (cut.has(name)) return cut.get(name) as number;
      if (segment) cut.set(name, keys.length);
      paths.push(resolve(root, name));
      return keys.push(keyOf(name, listing)) - 1;
    });
  });
  const job = { keys, cacheDir: layout.audioCache(folder), journal: manifestFiles(folder).journal };
  const checked = await checkFiles({ ...job, pathOf: (index) => paths[index] }, monitor);

  const all: Built[] = [];
  for (const [listing, { root, utterances, leftOut }] of listings.entries()) {
    const built: Built = { root, entries: [], leftOut: [...leftOut], measured: 0, silent: 0 };
    for (const [i, { name, segment, text }] of utterances.entries()) {
      if (i % 1000 === 0) await stopIfAsked(monitor);
      const index = recordings[listing][i];
      const [reason, whole] = [checked.reasons.get(index), checked.samples[index]];
      if (reason) {
        // A folder holds other things too, which are not worth a word.
        const meant = text !== undefined || isAudio(root, name);
        if (meant && name !== built.leftOut.at(-1)?.name) built.leftOut.push({ name, reason });
        continue;
      }
      const [start, end] = segment ? within(segment, whole, paths[index]) : [0, whole];
      if (end - start < FRAME_WINDOW) {
        const reason = `too short: the segment at ${start / SAMPLE_RATE} s is under ${FRAME_WINDOW} samples`;
        built.leftOut.push({ name, reason });
        continue;
      }
      const [samples, offset] = [end - start, end - start < whole ? start : undefined];
      built.entries.push({
        name,
        samples,
        offset,
        copy: checked.copy(index),
        checksum: checked.checksums[index],
        text,
      });
      built.measured += segment ? 0 : whole;
      built.silent += segment ? 0 : checked.silentSamples[index];
    }
    all.push(built);
  }
  return all;
}

function within({ start, end, origin }: Segment, samples: number, path: string): [start: number, end: number] {
  if (!origin || end <= samples + TOLERATED_OVERRUN) return [Math.min(start, samples), Math.min(end, samples)];
  const lengths = `ends at ${end / SAMPLE_RATE} s, and ${path} lasts ${samples / SAMPLE_RATE} s`;
  throw lineError(origin.file, origin.line, `the segment ${lengths}. Times are in seconds, not samples or ms.`);
}
