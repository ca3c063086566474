// Finds the recording that a file of annotations belongs to.

import { basename, dirname, extname, isAbsolute, join, resolve } from 'node:path';
import type { Media } from '../../../formats/annotations/tiers.js';
import type { Files } from '../files.js';
import { type Finder, type Found, findFrom } from '../finder.js';
import type { LeftOut, Utterance } from '../source.js';
import { ownChecks } from './own-drafts.js';
import { type AnnotationFile, LABEL, readAnnotations } from './read.js';

export interface Located extends AnnotationFile {
  /** From the root. */
  file: string;
  recording: Pick<Utterance, 'name' | 'member'>;
  /** The path by which the file names its recording, if it does. */
  link?: string;
  /** The time in the recording at which the file's clock starts. The tiers are on the recording's clock. */
  origin: number;
}

export interface Surroundings {
  root: string;
  files: Files;
  finder: Finder;
  /** The experiment whose own drafts are known again. */
  expDir?: string;
}

interface Match {
  found: Found;
  media?: Media;
  link?: string;
}

/** The files of recordings that are not `wanted` are passed over, and not even read if their names tell. */
export function locateAnnotations(
  name: string,
  around: Surroundings,
  wanted: (recording: string) => boolean,
  leftOut: LeftOut[],
): Located[] {
  const namesake = byName(name, stemsOf(name), around, false);
  if (typeof namesake === 'object' && !wanted(namesake.name)) return [];
  return readAnnotations(resolve(around.root, name), around.files).flatMap((annotated) => {
    const { found, media, link } = recordingOf(name, annotated.media, around);
    if (typeof found !== 'object') {
      const [path] = annotated.media.at(0)?.paths ?? [];
      const lost = path ? `no audio: its recording, ${path}, is not found` : 'not used: no recording has its name';
      leftOut.push({ name, reason: found ?? lost });
      return [];
    }
    if (!wanted(found.name)) return [];
    if (/\.(srt|vtt)$/i.test(name)) annotated.tiers.push(...ownChecks(around.expDir, found.name, annotated.tiers));
    const origin = media?.origin ?? 0;
    for (const { intervals } of origin === 0 ? [] : annotated.tiers)
      for (const interval of intervals)
        [interval.start, interval.end] = [interval.start + origin, interval.end + origin];
    return { ...annotated, file: name, recording: { name: found.name, member: found.member }, link, origin };
  });
}

/** A project is often copied or moved, so what lies near the file comes before where its links once led. */
function recordingOf(name: string, all: readonly Media[], around: Surroundings): Match {
  const { root, files } = around;
  const folder = resolve(root, dirname(name));
  const links = all.flatMap((media) =>
    media.paths.map((link) => ({ media, link, own: basename(link.replaceAll('\\', '/')) })),
  );
  const attempts: ((link: (typeof links)[number]) => Found)[] = [
    ({ link }) => (isAbsolute(link) ? undefined : findFrom(root, folder, link, files)),
    ({ own }) => findFrom(root, folder, own, files),
    ({ own }) => byName(name, [own], around, false),
    () => byName(name, stemsOf(name), around, false),
    ({ link }) => findFrom(root, folder, link, files),
    ({ own }) => byName(name, [own], around, true),
  ];
  for (const attempt of attempts) {
    for (const link of links) {
      const found = attempt(link);
      if (found) return { ...link, found };
    }
  }
  return { found: byName(name, stemsOf(name), around, links.length === 0), media: all.at(0) };
}

/** talk.en.srt is of talk.en.wav, or else of talk.wav. */
function stemsOf(name: string): string[] {
  const stem = basename(name, extname(name));
  return [stem, stem.replace(LABEL, '')];
}

/** Beside the file, or `anywhere`: in the nearest folder above it that has such a recording somewhere below. */
function byName(name: string, stems: readonly string[], { finder }: Surroundings, anywhere: boolean): Found {
  const beside = stems.map((stem) => finder.at(join(dirname(name), stem))).find(Boolean);
  if (beside || !anywhere) return beside;
  for (let folder = dirname(name); ; folder = dirname(folder)) {
    const found = stems.map((stem) => finder.find(folder, stem)).find(Boolean);
    if (found || folder === dirname(folder)) return found;
  }
}
