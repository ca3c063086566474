// Finds the recordings that a table or a manifest names, by their paths or else among the audio that lies near it.

import { realpathSync } from 'node:fs';
import { basename, dirname, extname, isAbsolute, join, relative, resolve } from 'node:path';
import { addTo } from '../../support/collections.js';
import { expandHome, isInside } from '../../support/paths.js';
import type { Files } from './files.js';
import { namedAsAudio } from './folder.js';
import { ownName, type Row, type Utterance } from './source.js';

/** The recording, the reason why none can be chosen, or undefined if there is none. */
export type Found = Pick<Utterance, 'name' | 'member'> | string | undefined;

const PATHS_TRIED = 100;
/** More files of one name than this are not searched, which would take quadratic time. */
const MOST_NAMESAKES = 100;

const stemOf = (path: string): string => (namedAsAudio(path) ? path.slice(0, -extname(path).length) : path).normalize();

/** A table made on Windows has backslashes, a Mac decomposes the names on its disk, and people type ~ for home. */
export function spellings(path: string): string[] {
  const slashed = expandHome(path.replaceAll('\\', '/'));
  return [...new Set([path, slashed, slashed.normalize('NFC'), slashed.normalize('NFD')])];
}

/** Where a file's relative paths start: beside it, in Common Voice's clips/, here, or above it as in a Kaldi recipe. */
export function baseOf(file: string, rows: readonly Row[], files: Files): string | undefined {
  const bases = [dirname(file), join(dirname(file), 'clips'), '.', join(file, '../..'), join(file, '../../..')];
  const sample = rows.filter((_, i) => i % Math.ceil(rows.length / PATHS_TRIED) === 0);
  const found = bases.map(
    (base) =>
      sample.filter(({ path, storedAs = [path] }) => storedAs.some((name) => findPath(base, name, files))).length,
  );
  return Math.max(...found) > 0 ? resolve(bases[found.indexOf(Math.max(...found))]) : undefined;
}

function findPath(base: string, path: string, files: Files): string | undefined {
  return spellings(path)
    .map((spelling) => resolve(base, spelling))
    .find((place) => files.exists(place));
}

/** The recording at a path from `base`, on disk or in an archive. */
export function findFrom(root: string, base: string, written: string, files: Files): Found {
  const path = findPath(base, written, files);
  const archive = path && files.archiveOf(path);
  if (!archive) return path && { name: nameFrom(root, path, written) };
  const place = archive.recording(path);
  if (typeof place !== 'object') return place;
  return { name: relative(root, path), member: { archive: relative(root, archive.path), ...place } };
}

/** A path outside the root stays absolute if it was written so, since it will not move with the root. */
function nameFrom(root: string, path: string, written: string): string {
  if (!isAbsolute(expandHome(written, root)) || isInside(root, path)) return relative(root, path);
  const unlinked = realpathSync.native(root);
  return isInside(unlinked, path) ? relative(unlinked, path) : path;
}

/** Recordings by their names without the ending. */
export class Finder {
  private readonly byPath = new Map<string, Utterance>();
  private readonly byName = new Map<string, Utterance[]>();
  private indexed = 0;

  /** `recordings` may grow between calls. */
  constructor(private readonly recordings: readonly Utterance[]) {}

  /** The one at this path, whatever its ending. */
  at(path: string): Utterance | undefined {
    this.index();
    return this.byPath.get(stemOf(path));
  }

  /** `folder` is that of the file which names it. Only other archives than its own are searched outside that folder. */
  find(folder: string, written: string): Found {
    this.index();
    const stem = stemOf(written.replaceAll('\\', '/'));
    const beside = this.byPath.get(join(folder, stem).normalize());
    if (beside) return beside;
    const namesakes = this.byName.get(basename(stem)) ?? [];
    const fitting =
      namesakes.length > MOST_NAMESAKES
        ? namesakes
        : namesakes.filter((recording) => {
            const apart = recording.member && !isInside(recording.member.archive, folder);
            if (!apart && !isInside(folder, recording.name)) return false;
            const known = `/${stemOf(apart ? ownName(recording) : relative(folder, recording.name))}`;
            // A path may be that of another machine, or leave out the folders.
            return known.endsWith(`/${stem}`) || `/${stem}`.endsWith(known);
          });
    const near =
      fitting.length > 1 && fitting !== namesakes ? fitting.filter(({ name }) => isInside(folder, name)) : [];
    if (near.length === 1) return near[0];
    return fitting.length > 1 ? `ambiguous: it could be ${fitting[0].name} or ${fitting[1].name}` : fitting[0];
  }

  private index(): void {
    for (; this.indexed < this.recordings.length; this.indexed++) {
      const recording = this.recordings[this.indexed];
      if (!recording.member && !namedAsAudio(recording.name)) continue;
      const stem = stemOf(recording.name);
      this.byPath.set(stem, recording);
      addTo(this.byName, basename(stem), recording);
    }
  }
}
