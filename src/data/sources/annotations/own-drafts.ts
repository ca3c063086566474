// SubRip and plain text have no room for a mark. So an experiment keeps what its models wrote in those formats, by the
// recording's name, and knows such a draft again wherever it has been copied.

import { basename, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { readSubtitles } from '../../../formats/annotations/subtitles.js';
import type { Annotation, Tier } from '../../../formats/annotations/tiers.js';
import { appendBatch, readBatches } from '../../../support/journal.js';
import { statOf } from '../../../support/paths.js';
import { RECORD_FOLDER } from '../../../support/written.js';
import { checkTier, saysTheSame } from './drafts.js';

interface OwnDraft {
  /** Of a text file: the size of its recording, since two speakers' clips may share a name and a text. */
  bytes?: number;
  content: string;
}

const journalOf = (expDir: string, recording: string): string =>
  join(expDir, RECORD_FOLDER, 'drafted', basename(recording));
const sizeOf = (recording: string): number => statOf(recording)?.size ?? 0;
const cuesOf = (tiers: readonly Tier[]): Annotation[] => tiers.flatMap(({ intervals }) => intervals);

function draftsOf(expDir: string | undefined, recording: string): OwnDraft[] {
  return expDir === undefined ? [] : [...readBatches<OwnDraft>(journalOf(expDir, recording))];
}

export function keepOwnDraft(expDir: string, recording: string, content: string, isText: boolean): void {
  const draft = isText ? { bytes: sizeOf(recording), content } : { content };
  if (!draftsOf(expDir, recording).some((other) => isDeepStrictEqual(other, draft)))
    appendBatch(journalOf(expDir, recording), [draft]);
}

export function isOwnText(expDir: string | undefined, recording: string, text: string): boolean {
  return draftsOf(expDir, recording).some(
    ({ bytes, content }) => bytes === sizeOf(recording) && saysTheSame(content, text),
  );
}

/** A check tier for each draft that these subtitles come from. A person's own share no cue with one to the millisecond. */
export function ownChecks(expDir: string | undefined, recording: string, subtitles: readonly Tier[]): Tier[] {
  const keyOf = ({ start, end, text }: Annotation): string => `${start} ${end} ${text}`;
  const present = new Set(cuesOf(subtitles).map(keyOf));
  return draftsOf(expDir, recording)
    .filter(({ bytes }) => bytes === undefined)
    .map(({ content }) => cuesOf(readSubtitles(recording, content, '')))
    .filter((cues) => cues.some((cue) => present.has(keyOf(cue))))
    .map(checkTier);
}
