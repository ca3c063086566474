// What --train and --valid name: any source that has texts.
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import type { Split } from '../../support/layout.js';
import type { Tree } from '../sources/folder.js';
import { isFolder, listUtterances } from '../sources/list.js';
import type { Listing, TierChoice, Utterance } from '../sources/source.js';
import { findSplits, type Splits } from '../sources/splits.js';

export type Subset = '10min' | '1h' | '10h';

/** Libri-Light's limited sets, by their folders. */
const SUBSET_FOLDERS: Record<Subset, string[]> = { '10min': ['1h/0'], '1h': ['1h'], '10h': ['1h', '9h'] };
/** The folders that the archives unpack to. */
const ARCHIVES: Record<Split, string[]> = { train: ['librispeech_finetuning', 'LibriSpeech'], valid: ['LibriSpeech'] };

export interface Where {
  /** It is not searched, should it lie in the corpus. */
  expDir: string;
  subset?: Subset | null;
  tier?: TierChoice;
}

export interface Transcribed extends Listing {
  utterances: (Utterance & { text: string })[];
}

/**
 * Of a folder that has train and dev splits, `split` says which are meant. Its test splits never are. Training comes
 * with the `dev` that lists or shards among its own files hold.
 */
export async function readTranscribed(
  path: string,
  split: Split,
  where: Where,
  monitor: Monitor,
): Promise<Transcribed & { dev?: Transcribed }> {
  const { tier, expDir } = where;
  const listing = (await listUtterances(placeOf(path, split, where), true, monitor, { tier, expDir })) as Transcribed;
  const found = splitOf(listing, split);
  if (found) return found;
  const drafts = listing.leftOut.filter(({ reason }) => reason.startsWith('uncorrected draft'));
  if (drafts.length > 0) {
    throw new PretrainError(
      `${path} has only drafts that nobody has corrected, ${formatCount(drafts.length, 'utterance')} in all. Correct ` +
        'some. In ELAN or Praat, you can also write ok in the tier model-check under those that are right.',
    );
  }
  throw new PretrainError(
    `${path} has no audio with transcripts.${exampleLeftOut(listing)} Name a table of path and text, or put each text in a .txt ` +
      'file beside its audio, or ELAN, Praat or subtitle files.',
  );
}

/** Undefined if the listing has nothing for that split. */
export function splitOf(listing: Transcribed, split: Split): (Transcribed & { dev?: Transcribed }) | undefined {
  const [train, dev] = [undefined, 'valid'].map((mark) => listing.utterances.filter((item) => item.split === mark));
  if (split === 'valid' && dev.length > 0) return { ...listing, utterances: dev };
  if (train.length === 0) return undefined;
  return {
    ...listing,
    utterances: train,
    dev: dev.length > 0 ? { ...listing, utterances: dev, leftOut: [] } : undefined,
  };
}

export function placeOf(path: string, split: Split, where: Where): string | Tree {
  const splits = isFolder(path) ? splitsOf(path, split, where) : undefined;
  if (split === 'valid' || !where.subset) return splits?.[split] ?? splits?.train ?? path;
  const folders = SUBSET_FOLDERS[where.subset];
  const tree = splits?.train;
  if (typeof tree === 'object' && folders.every((name) => existsSync(join(tree.root, name))))
    return { ...tree, folders };
  throw new UsageError(
    `--subset is for Libri-Light's librispeech_finetuning folder, and ${path} is not it. Leave it out.`,
  );
}

export function hasDevSplit(path: string, where: Where): boolean {
  return isFolder(path) && splitsOf(path, 'valid', where).valid !== undefined;
}

function splitsOf(path: string, split: Split, { expDir }: Where): Splits {
  const rootPath = resolve(path, ARCHIVES[split].find((name) => existsSync(join(path, name))) ?? '');
  return findSplits({ dataset: 'folder', rootPath, expDir: resolve(expDir) });
}

/** A sentence on why some audio was left out, with a space before it. Lacking a text says least. */
export function exampleLeftOut({ root, leftOut }: Listing): string {
  const first = leftOut.find(({ reason }) => reason !== 'no transcript') ?? leftOut.at(0);
  return first ? ` For example, ${resolve(root, first.name)}: ${first.reason.replace(/\.$/, '')}.` : '';
}
