// What --train and --valid name: a folder of transcribed audio, or a table.
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import type { Split } from '../../support/layout.js';
import type { Tree } from '../sources/folder.js';
import { isFolder, listUtterances } from '../sources/list.js';
import type { Listing, Utterance } from '../sources/source.js';
import { findSplits, type Splits } from '../sources/splits.js';

export const SUBSETS = ['10min', '1h', '10h'] as const;
export type Subset = (typeof SUBSETS)[number];

/** Libri-Light's limited sets, by their folders. */
const SUBSET_FOLDERS: Record<Subset, string[]> = { '10min': ['1h/0'], '1h': ['1h'], '10h': ['1h', '9h'] };
/** The folders that the archives unpack to. */
const ARCHIVES: Record<Split, string[]> = { train: ['librispeech_finetuning', 'LibriSpeech'], valid: ['LibriSpeech'] };

interface Where {
  /** It is not searched, should it lie in the corpus. */
  expDir: string;
  subset?: Subset | null;
}

/** Of a folder that has train and dev splits, `split` says which are meant. Its test splits never are. */
export async function readTranscribed(
  path: string,
  split: Split,
  where: Where,
  monitor: Monitor,
): Promise<Omit<Listing, 'utterances'> & { utterances: (Utterance & { text: string })[] }> {
  const { root, utterances, leftOut } = await listUtterances(placeOf(path, split, where), true, monitor);
  if (utterances.length === 0) {
    const table = ['train.tsv', 'train.csv', 'metadata.tsv', 'metadata.csv'].find((name) =>
      existsSync(join(root, name)),
    );
    const remedy = table ? `Name a table there, such as ${join(root, table)}.` : 'Name a folder that has, or a table.';
    throw new PretrainError(`${root} has no audio with .trans.txt files beside it. ${remedy}`);
  }
  const seen = new Set<string>();
  const first = utterances.filter((utterance): utterance is Utterance & { text: string } => {
    if (!seen.has(utterance.name)) return !!seen.add(utterance.name);
    leftOut.push({ name: utterance.name, reason: 'listed again: its first text is used' });
    return false;
  });
  return { root, utterances: first, leftOut };
}

function placeOf(path: string, split: Split, where: Where): string | Tree {
  const splits = isFolder(path) ? splitsOf(path, split, where) : undefined;
  if (split === 'valid' || !where.subset) return splits?.[split] ?? splits?.train ?? path;
  const folders = SUBSET_FOLDERS[where.subset];
  if (splits && folders.every((name) => existsSync(join(splits.train.root, name)))) return { ...splits.train, folders };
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
