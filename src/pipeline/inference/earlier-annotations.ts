// What people have annotated of the recordings that are to be drafted.

import { readdirSync } from 'node:fs';
import { dirname, extname, join, resolve } from 'node:path';
import type { Span } from '../../audio/speech.js';
import { candidatesAmong, listOf, transcriptTiers } from '../../data/sources/annotations/choose-tiers.js';
import { isDraftTier, isModelTier, uncorrectedTest } from '../../data/sources/annotations/drafts.js';
import type { Located } from '../../data/sources/annotations/locate.js';
import { isFolder } from '../../data/sources/list.js';
import { Lister } from '../../data/sources/lister.js';
import type { TierChoice } from '../../data/sources/source.js';
import type { Annotation, Tier } from '../../formats/annotations/tiers.js';
import { addTo } from '../../support/collections.js';
import type { Monitor } from '../../support/events.js';
import { explained } from '../../support/files.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { isInside, statOf } from '../../support/paths.js';
import { type AudioInput, recordingPath } from './audio-inputs.js';

export interface Earlier {
  /** What needs no draft, in the order of the starts. */
  covered: Span[];
  /** The file of which the draft is a copy. Its path is absolute. */
  original?: Located;
}

/** In seconds. A longer annotation marks a story or a topic. */
const LONGEST_UTTERANCE = 60;

interface Request {
  /** The command's arguments. */
  audio: readonly string[];
  tier?: TierChoice;
  extension: string;
  /** The file that an input's draft goes to, if any. */
  outputOf(input: AudioInput): string | undefined;
}

/** By the path of each recording that has any. */
export async function findEarlier(
  inputs: readonly AudioInput[],
  { audio, tier: choice, extension, outputOf }: Request,
  monitor: Monitor,
): Promise<Map<string, Earlier>> {
  const outputs = new Map(inputs.map((input) => [resolve(recordingPath(input)), outputOf(input)]));
  const found = await annotationsOf(audio, [...outputs.keys()], monitor);
  const all = [...found.values()].flat().flatMap(({ tiers }) => tiers);
  if (all.length === 0) return new Map();
  const clear = transcriptTiers(all, choice, `the annotations of ${audio.join(', ')}`);
  const transcripts = new Set([...(clear ?? candidatesAmong(all)), ...all.filter(isDraftTier)]);
  const shown = [...transcripts].filter((tier) => !isModelTier(tier));
  if (shown.length > 0) {
    const message = `What these tiers cover gets no draft. --tier names others, and --tier none drafts everything.${listOf(shown)}`;
    monitor.report({ type: 'note', message });
  }

  const earlier = new Map<string, Earlier>();
  for (const [recording, files] of found) {
    // An earlier draft that is about to be replaced counts only if it is all that there is.
    const others = files.filter(({ file }) => file !== resolve(outputs.get(recording) ?? ''));
    const sources = (others.length > 0 ? others : files).map((source) => ({
      source,
      spoken: source.tiers.flatMap((tier) => (transcripts.has(tier) ? peoples(tier, source) : [])),
    }));
    const covered = sources
      .flatMap(({ spoken, source: { origin } }) => [
        ...spoken.filter(({ start, end }) => clear || end - start <= LONGEST_UTTERANCE),
        // ELAN has no time before its file's clock starts.
        { start: 0, end: extension === '.eaf' ? origin : 0 },
      ])
      .filter(({ start, end }) => end > start)
      .map(({ start, end }) => ({ start: Math.round(start * SAMPLE_RATE), end: Math.round(end * SAMPLE_RATE) }))
      .sort((a, b) => a.start - b.start);
    const isAlike = ({ file }: Located): number => Number(extname(file).toLowerCase() === extension.toLowerCase());
    const [first] = sources
      .filter(({ source, spoken }) => !source.isPlainDraft && (spoken.length > 0 || !source.tiers.every(isModelTier)))
      .sort((a, b) => isAlike(b.source) - isAlike(a.source) || b.spoken.length - a.spoken.length);
    earlier.set(recording, { covered, original: first?.source });
  }
  return earlier;
}

function peoples(tier: Tier, { tiers }: Located): Annotation[] {
  const isUncorrected = uncorrectedTest(tier, tiers);
  return tier.intervals.filter((annotation) => annotation.text.trim() && !isUncorrected(annotation));
}

/** They are looked for throughout a folder that is named, and beside any other argument or recording. */
async function annotationsOf(
  audio: readonly string[],
  recordings: readonly string[],
  monitor: Monitor,
): Promise<Map<string, Located[]>> {
  const trees = audio.filter(isFolder).map((path) => resolve(path));
  const beside = [
    ...new Set([...audio.filter((path) => !isFolder(path)), ...recordings].map((path) => dirname(resolve(path)))),
  ];
  const wanted = new Set(recordings);
  const found = new Map<string, Located[]>();
  for (const root of [...trees, ...beside.filter((folder) => !trees.some((tree) => isInside(tree, folder)))]) {
    if (!statOf(root)?.isDirectory()) continue;
    const excluded = trees.includes(root)
      ? []
      : explained(root, () => readdirSync(root)).map((name) => join(root, name));
    const lister = new Lister(root, true, monitor);
    await lister.search({ root, folders: [''], excluded });
    for (const located of lister.locateAnnotations((name) => wanted.has(resolve(root, name)))) {
      addTo(found, resolve(root, located.recording.name), { ...located, file: resolve(root, located.file) });
    }
  }
  return found;
}
