// At every start: lost copies are made again, and audio that was touched is compared with its checksum.
import fs from 'node:fs';
import { join, resolve } from 'node:path';
import { lastTouched } from '../../audio/verify.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { layout, SPLITS, type Split } from '../../support/layout.js';
import type { Entry, StoredManifest } from '../manifest.js';
import { manifestFiles } from '../manifest-snapshot.js';
import { storedAudio } from '../sources/stored-audio.js';
import { checkFiles, holdsSamples } from './checked-files.js';
import { spreadOver } from './disk-space.js';

type Manifests = Record<Split, StoredManifest>;

/** A recording, and the entries that are cut from it. */
export interface Suspect {
  path: string;
  root: string;
  entry: Entry;
  places: [Split, number][];
}

/** Of each split. More would hold up every start on a network disk. */
const MOST_ENTRIES_LOOKED_AT = 500_000;
/** A corpus that was copied has new times throughout. If so many are as they were, the rest are checked when read. */
const FILES_TRIED_FIRST = 128;

/** Gives how many were made. One whose original is gone or has changed stays lost. */
export async function restoreCopies(manifests: Manifests, expDir: string, monitor: Monitor): Promise<number> {
  const cache = layout.audioCache(expDir);
  const isLost = ({ copy, offset = 0, samples }: Entry): boolean =>
    !!copy && !holdsSamples(join(cache, copy), offset + samples);
  const lost = await suspects(manifests, Infinity, isLost, monitor);
  const placeOf = ({ entry: { member } }: Suspect): number => (member && 'index' in member ? member.index : 0);
  const archiveOf = ({ entry }: Suspect): string => entry.member?.archive ?? '';
  lost.sort((a, b) => archiveOf(a).localeCompare(archiveOf(b)) || placeOf(a) - placeOf(b));
  return lost.length - (await differing(lost, expDir, monitor)).length;
}

/** The recordings that no longer hold what they held when the manifests were made, of those touched since `made`. */
export async function changedRecordings(
  manifests: Manifests,
  expDir: string,
  monitor: Monitor,
  made = fs.statSync(manifestFiles(expDir).entries('train')).mtimeMs,
): Promise<Suspect[]> {
  const times = new Map<string, number>();
  let last = { path: '', time: 0 };
  const isTouched = ({ name, copy, checksum, member }: Entry, root: string): boolean => {
    if (copy || checksum === undefined) return false;
    const path = resolve(root, member?.archive ?? name);
    if (path !== last.path) last = { path, time: lastTouched(path) };
    if (last.time >= made) times.set(resolve(root, name), last.time);
    return last.time >= made;
  };
  const touched = await suspects(manifests, MOST_ENTRIES_LOOKED_AT, isTouched, monitor);
  const newest = touched.toSorted((a, b) => (times.get(b.path) ?? 0) - (times.get(a.path) ?? 0));
  const tried = new Set([
    ...newest.slice(0, FILES_TRIED_FIRST / 2),
    ...spreadOver(touched.length, FILES_TRIED_FIRST / 2).map((at) => touched[at]),
  ]);
  const first = await differing(touched.length > FILES_TRIED_FIRST ? [...tried] : touched, expDir, monitor);
  return first.length > 0 && touched.length > FILES_TRIED_FIRST ? differing(touched, expDir, monitor) : first;
}

async function suspects(
  manifests: Manifests,
  most: number,
  isSuspect: (entry: Entry, root: string) => boolean,
  monitor: Monitor,
): Promise<Suspect[]> {
  const found = new Map<string, Suspect>();
  for (const split of SPLITS) {
    const manifest = manifests[split];
    for (const [done, index] of spreadOver(manifest.size, most).entries()) {
      if (done % 1000 === 0) await stopIfAsked(monitor);
      const [entry, root] = [manifest.entry(index), manifest.rootOf(index)];
      if (!isSuspect(entry, root)) continue;
      const path = resolve(root, entry.name);
      const key = entry.copy ?? path;
      found.get(key)?.places.push([split, index]) ?? found.set(key, { path, root, entry, places: [[split, index]] });
    }
  }
  return [...found.values()];
}

/** Decodes each again, into its copy if it has one. A copy of other audio is not kept. */
async function differing(all: Suspect[], expDir: string, monitor: Monitor): Promise<Suspect[]> {
  if (all.length === 0) return [];
  const cacheDir = layout.audioCache(expDir);
  const checked = await checkFiles(
    {
      keys: all.map(({ path, entry }) => entry.copy ?? path),
      audioOf: (i) => storedAudio(all[i].root, all[i].entry),
      copyOf: (i) => all[i].entry.copy,
      cacheDir,
      journal: manifestFiles(expDir).rechecked,
    },
    monitor,
  );
  return all.filter(({ entry }, i) => {
    if (!checked.reasons.has(i) && checked.checksums[i] === entry.checksum) return false;
    const copy = entry.copy ?? checked.copy(i);
    if (copy) fs.rmSync(join(cacheDir, copy), { force: true });
    return true;
  });
}
