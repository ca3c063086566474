// What --train and --valid name: a folder of audio with LibriSpeech's .trans.txt files, or a table.
import { existsSync, statSync } from 'node:fs';
import { basename, dirname, extname, join, resolve } from 'node:path';
import { systemPath } from '../../audio/audio-file.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { explained } from '../../support/files.js';
import type { Split } from '../../support/layout.js';
import { readLines } from '../../support/text.js';
import type { LeftOut } from '../corpus/checked-files.js';
import { findSources, listFiles, namedAsAudio, type Source } from '../corpus/sources.js';
import { readTranscriptTable } from './table.js';

export interface TranscribedSet {
  root: string;
  /** Names are paths from the root, no two alike. The text is as it was written. */
  utterances: { name: string; text: string }[];
  leftOut: LeftOut[];
}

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
): Promise<TranscribedSet> {
  const set = await readListed(path, split, where, monitor);
  const seen = new Set<string>();
  const utterances = set.utterances.filter(({ name }) => {
    if (!seen.has(name)) return seen.add(name);
    set.leftOut.push({ name, reason: 'listed again: its first text is used' });
    return false;
  });
  return { ...set, utterances };
}

async function readListed(path: string, split: Split, where: Where, monitor: Monitor): Promise<TranscribedSet> {
  const subset = split === 'train' ? where.subset : undefined;
  if (!isFolder(path)) {
    if (subset) throw notLibriLight(path);
    return readTranscriptTable(path);
  }
  const { train, valid } = splitsOf(path, split, where);
  if (!subset) return readFolder(split === 'valid' ? (valid ?? train) : train, monitor);
  const folders = SUBSET_FOLDERS[subset];
  if (!folders.every((folder) => existsSync(join(train.root, folder)))) throw notLibriLight(path);
  return readFolder({ ...train, folders }, monitor);
}

export function hasDevSplit(path: string, where: Where): boolean {
  return isFolder(path) && splitsOf(path, 'valid', where).valid !== undefined;
}

function isFolder(path: string): boolean {
  return explained(path, () => statSync(systemPath(path))).isDirectory();
}

function splitsOf(path: string, split: Split, { expDir }: Where): { train: Source; valid?: Source } {
  const rootPath = resolve(path, ARCHIVES[split].find((name) => existsSync(join(path, name))) ?? '');
  return findSources({ dataset: 'folder', rootPath, expDir: resolve(expDir) });
}

function notLibriLight(path: string): UsageError {
  return new UsageError(
    `--subset is for Libri-Light's librispeech_finetuning folder, and ${path} is not it. Leave it out.`,
  );
}

async function readFolder(source: Source, monitor: Monitor): Promise<TranscribedSet> {
  const set: TranscribedSet = { root: source.root, utterances: [], leftOut: [] };
  let table: string | undefined;
  for await (const names of listFiles(source, monitor)) {
    addFolder(set, names);
    table ??= names.find((name) => /^(train|metadata)\.[tc]sv$/.test(name));
  }
  if (set.utterances.length > 0) return set;
  const remedy = table
    ? `Name a table there, such as ${join(source.root, table)}.`
    : 'Name a folder that has, or a table of path and text.';
  throw new PretrainError(`${source.root} has no audio with .trans.txt files beside it. ${remedy}`);
}

/** `names` are the files of one folder. A line of a transcript is an audio file's name without its ending, then text. */
function addFolder({ root, utterances, leftOut }: TranscribedSet, names: readonly string[]): void {
  const audio = new Map(names.filter(namedAsAudio).map((name) => [basename(name, extname(name)), name]));
  const untranscribed = new Set(audio.values());
  for (const file of names.filter((name) => /^[^.].*\.trans\.txt$/.test(basename(name)))) {
    for (const { number, text: line } of readLines(join(root, file))) {
      const [, id, text] = /^\s*(\S+)\s*(.*)$/s.exec(line) as RegExpExecArray;
      const name = audio.get(id) ?? (namedAsAudio(id) ? audio.get(basename(id, extname(id))) : undefined);
      if (name) utterances.push({ name, text });
      else
        leftOut.push({
          name: join(dirname(file), id),
          reason: `no audio: named on line ${number} of ${basename(file)}`,
        });
      untranscribed.delete(name as string);
    }
  }
  for (const name of untranscribed) leftOut.push({ name, reason: 'no transcript' });
}
