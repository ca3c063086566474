// What --train and --valid name for a classifier: a source with a column of labels, or a folder for each class.

import { PretrainError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import type { Split } from '../../support/layout.js';
import { isAudio } from '../sources/folder.js';
import { listUtterances } from '../sources/list.js';
import { ownName, type Utterance } from '../sources/source.js';
import { ANY_SPLIT } from '../sources/split-names.js';
import { exampleLeftOut, placeOf, splitOf, type Transcribed } from './source.js';

const SPLIT_FOLDER = new RegExp(`^(${ANY_SPLIT})$`, 'i');

/** A label is one line of text, in any script. Only what cannot be seen is evened out. */
export function normalizeLabel(label: string): string {
  return label
    .normalize()
    .replace(/[\u200b\u200e\u200f\u2060\ufeff]/g, '')
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim();
}

/** As `readTranscribed`, with each utterance's label as its text. */
export async function readLabelled(
  path: string,
  split: Split,
  { expDir, labelColumn = 'label' }: { expDir: string; labelColumn?: string },
  monitor: Monitor,
): Promise<Transcribed & { dev?: Transcribed }> {
  const place = placeOf(path, split, { expDir });
  const listing = await listUtterances(place, false, monitor, { labelColumn });
  const { root, leftOut } = listing;
  const audio = listing.utterances.filter(({ name, member }) => member || isAudio(root, name));
  const hasColumn = audio.some(({ label }) => label !== undefined);
  // A table that could not be read has the labels, and the folders beside it may mean anything.
  const unread = leftOut.find(({ reason }) => reason.startsWith('not read'));
  if (!hasColumn && unread) throw new PretrainError(unread.reason.replace('not read: ', ''));
  const byFolder = !hasColumn && (typeof place === 'object' || audio.some(({ member }) => member));
  const labels = byFolder ? folderLabels(audio, typeof place === 'object' ? place.folders : []) : [];
  const utterances = audio.flatMap((utterance, i) => {
    const text = normalizeLabel(utterance.label ?? labels[i] ?? '');
    if (text === '') leftOut.push({ name: utterance.name, reason: 'no label' });
    return text === '' ? [] : { ...utterance, text };
  });
  const found = splitOf({ ...listing, utterances }, split);
  if (found) return found;
  throw new PretrainError(
    `${path} has no audio with labels.${exampleLeftOut(listing)} Name a table with the columns path and ${labelColumn}, ` +
      'or a folder that holds a folder for each class.',
  );
}

/** The first folder of each path, below any that stands for a split. `searched` are such folders too. */
function folderLabels(utterances: readonly Utterance[], searched: readonly string[]): (string | undefined)[] {
  const paths = utterances.map((utterance) => ownName(utterance).split('/').slice(0, -1));
  // "train" may be a class too, among the sounds of a street. A split has folders in it.
  const isSplit = ([first, second]: string[]): boolean =>
    second !== undefined && (searched.includes(first) || SPLIT_FOLDER.test(first));
  const skipped = paths.every(isSplit) ? 1 : 0;
  return paths.map((folders) => folders[skipped]);
}
