// Which folders of a corpus hold its training audio and which its validation audio.

import fs from 'node:fs';
import { basename, join } from 'node:path';
import { PretrainError, UsageError } from '../../support/errors.js';
import { explained } from '../../support/files.js';
import { layout } from '../../support/layout.js';
import { isInside, statOf } from '../../support/paths.js';
import { missingCorpus } from '../corpus/catalog.js';
import type { Dataset } from '../manifest-snapshot.js';
import type { Tree } from './folder.js';
import { SPLIT_WORD, type SplitName, splitNamed } from './split-names.js';

export interface Splits {
  /** A tree to search, or the path of a file. */
  train: Tree | string;
  /** Absent when a share of `train` must be held out. */
  valid?: Tree | string;
  /** Split folders that are there and take no part, such as test sets. */
  unused: string[];
}

export interface Where {
  /** For one of several corpora. */
  name?: string;
  weight?: number;
  dataset: Dataset;
  rootPath: string;
  expDir: string;
  validPath?: string;
  /** A table, or null for whole recordings. */
  segments?: string | null;
}

/** All paths in `where` are absolute. */
export function findSplits(where: Where): Splits {
  const { dataset, rootPath, expDir, validPath } = where;
  const known = dataset === 'librispeech' || dataset === 'librilight';
  if (known && !fs.existsSync(rootPath)) throw missingCorpus(dataset, rootPath);
  const [isTree, validIsTree] = [
    isFolderAt(rootPath, '--root-path'),
    validPath && isFolderAt(validPath, '--valid-path'),
  ];
  if (validPath === rootPath) throw new UsageError('--valid-path is --root-path, which leaves nothing to train on.');
  const ownValid = (excluded: string[]): Splits['valid'] =>
    validPath && validIsTree ? { root: validPath, folders: [''], excluded } : validPath;
  if (!isTree) return { train: rootPath, valid: ownValid([expDir]), unused: [] };

  const { root, train, dev, unused } = { librispeech, librilight, folder, demo: folder }[dataset](rootPath);
  for (const audio of validPath ? [root, validPath] : [root]) {
    if (audio === expDir || isInside(layout.audioCache(expDir), audio)) {
      throw new UsageError(
        `--exp-dir ${expDir} would put its files among the audio in ${audio}. Give it its own folder.`,
      );
    }
  }
  const idle = validPath ? [...unused, ...dev.filter((name) => join(root, name) !== validPath)] : unused;
  const excluded = [expDir, ...[...dev, ...unused].map((name) => join(root, name)), ...(validPath ? [validPath] : [])];
  const splits = { train: { root, folders: train, excluded, otherSplits: [...dev, ...unused] }, unused: idle };
  if (validPath) return { ...splits, valid: ownValid([expDir, root]) };
  if (dev.length === 0) return splits;
  const others = [...splitFolders(root, 'train'), ...unused];
  const around = {
    root,
    folders: [''],
    excluded: [expDir, ...others.map((name) => join(root, name))],
    otherSplits: others,
  };
  return {
    ...splits,
    valid: { root, folders: dev, excluded: [expDir], around: dataset === 'folder' ? around : undefined },
  };
}

interface Folders {
  root: string;
  train: string[];
  dev: string[];
  unused: string[];
}

function librispeech(rootPath: string): Folders {
  const root = corpusFolder(rootPath, 'LibriSpeech');
  const [train, dev, unused] = (['train', 'valid', 'test'] as const).map((split) => splitFolders(root, split, ['']));
  if (train.length > 0) return { root, train, dev, unused };
  // Someone who has only a dev split is trying the program out.
  if (dev.length > 0) return { root, train: dev, dev: [], unused };
  if (/^(train|dev)-/i.test(basename(root))) return { root, train: [''], dev, unused };
  throw missingCorpus('librispeech', rootPath);
}

function librilight(rootPath: string): Folders {
  const root = corpusFolder(rootPath, 'Libri-Light');
  const [train, unused] = [/^(small|medium|large)$/i, /^duplicate$/i].map((pattern) => subfolders(root, pattern));
  // Libri-Light is validated on LibriSpeech's dev splits.
  const nested = subfolders(root, /^librispeech$/i).flatMap((name) =>
    splitFolders(join(root, name), 'valid', ['']).map((split) => `${name}/${split}`),
  );
  const dev = [...splitFolders(root, 'valid', ['']), ...nested];
  if (train.length > 0) return { root, train, dev, unused };
  // One subset by itself: its folders are speakers' numbers.
  if (subfolders(root, /^\d+$/).length > 0) return { root, train: [''], dev, unused };
  throw missingCorpus('librilight', rootPath);
}

function folder(root: string): Folders {
  // Without a training folder beside it, "dev" or "test" may mean anything.
  const prefixes = splitFolders(root, 'train').flatMap((name) => splitNamed(name)?.prefix ?? []);
  return {
    root,
    train: [''],
    dev: splitFolders(root, 'valid', prefixes),
    unused: splitFolders(root, 'test', prefixes),
  };
}

function splitFolders(root: string, split: SplitName, prefixes?: string[]): string[] {
  return subfolders(root, SPLIT_WORD).filter((name) => {
    if (name.startsWith('.')) return false;
    const named = splitNamed(name);
    return named?.split === split && (prefixes?.includes(named.prefix) ?? true);
  });
}

/** --root-path may be the corpus's own folder, or the one above it. That folder's name may be spelt in any case. */
export function corpusFolder(rootPath: string, corpus: string): string {
  if (!fs.existsSync(rootPath)) return rootPath;
  return join(rootPath, subfolders(rootPath, new RegExp(`^${corpus.replace('-', '[-_]?')}$`, 'i'))[0] ?? '');
}

function subfolders(root: string, pattern: RegExp): string[] {
  const names = explained(root, () => fs.readdirSync(root));
  return names.filter((name) => pattern.test(name) && statOf(join(root, name))?.isDirectory()).sort();
}

function isFolderAt(path: string, flag: string): boolean {
  const stats = statOf(path);
  if (stats) return stats.isDirectory();
  throw new PretrainError(
    `${flag} must be a folder of audio, or a file that holds or lists it, and ${path} does not exist.`,
  );
}
