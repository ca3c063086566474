// Which folders of a corpus hold its training audio and which its validation audio, and the files in them.
import fs from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { nameFromBytes, systemPath } from '../../audio/audio-file.js';
import { explainFileError, messageOf, PretrainError, UsageError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { explained } from '../../support/files.js';
import { layout } from '../../support/layout.js';
import { type Dataset, hasManifests, isInside, manifestFiles } from '../manifest-snapshot.js';
import { missingCorpus } from './catalog.js';

export interface Source {
  /** Names are relative to this. */
  root: string;
  /** The folders to search, relative to `root`; '' is all of it. */
  folders: string[];
  /** Folders, as absolute paths, that the search does not enter. */
  excluded: string[];
}

export interface Sources {
  train: Source;
  /** Absent when a share of `train` must be held out. */
  valid?: Source;
  /** Split folders that are there and take no part, such as test sets. */
  unused: string[];
}

export interface Where {
  dataset: Dataset;
  rootPath: string;
  expDir: string;
  validPath?: string;
  segments?: string;
}

const TRAIN = /^train([-_].*)?$/i;
const DEV = /^(dev([-_].*)?|valid|validation)$/i;
const TEST = /^test([-_].*)?$/i;

/** All paths in `where` are absolute. */
export function findSources(where: Where): Sources {
  const { dataset, rootPath, expDir, validPath } = where;
  const known = dataset === 'librispeech' || dataset === 'librilight';
  if (known && !fs.existsSync(rootPath)) throw missingCorpus(dataset, rootPath);
  requireFolder(rootPath, '--root-path');
  if (validPath) requireFolder(validPath, '--valid-path');
  if (validPath === rootPath) throw new UsageError('--valid-path is --root-path, which leaves nothing to train on.');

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
  const sources = { train: { root, folders: train, excluded }, unused: idle };
  if (validPath) return { ...sources, valid: { root: validPath, folders: [''], excluded: [expDir, root] } };
  return dev.length > 0 ? { ...sources, valid: { root, folders: dev, excluded: [expDir] } } : sources;
}

interface Splits {
  root: string;
  train: string[];
  dev: string[];
  unused: string[];
}

function librispeech(rootPath: string): Splits {
  const root = corpusFolder(rootPath, 'LibriSpeech');
  const [train, dev, unused] = [TRAIN, DEV, TEST].map((pattern) => subfolders(root, pattern));
  if (train.length > 0) return { root, train, dev, unused };
  // Someone who has only a dev split is trying the program out.
  if (dev.length > 0) return { root, train: dev, dev: [], unused };
  if (/^(train|dev)-/i.test(basename(root))) return { root, train: [''], dev, unused };
  throw missingCorpus('librispeech', rootPath);
}

function librilight(rootPath: string): Splits {
  const root = corpusFolder(rootPath, 'Libri-Light');
  const [train, unused] = [/^(small|medium|large)$/i, /^duplicate$/i].map((pattern) => subfolders(root, pattern));
  // Libri-Light is validated on LibriSpeech's dev splits.
  const nested = subfolders(root, /^librispeech$/i).flatMap((name) =>
    subfolders(join(root, name), DEV).map((split) => `${name}/${split}`),
  );
  const dev = [...subfolders(root, DEV), ...nested];
  if (train.length > 0) return { root, train, dev, unused };
  // One subset by itself: its folders are speakers' numbers.
  if (subfolders(root, /^\d+$/).length > 0) return { root, train: [''], dev, unused };
  throw missingCorpus('librilight', rootPath);
}

function folder(root: string): Splits {
  const [train, dev, test] = [TRAIN, DEV, TEST].map((pattern) => subfolders(root, pattern));
  // Without a training folder beside it, "dev" or "test" may mean anything.
  return train.length > 0 ? { root, train: [''], dev, unused: test } : { root, train: [''], dev: [], unused: [] };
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

function requireFolder(path: string, flag: string): void {
  const stats = statOf(path);
  if (stats?.isDirectory()) return;
  throw new PretrainError(`${flag} must be a folder of audio, and ${path} ${stats ? 'is a file' : 'does not exist'}.`);
}

function statOf(path: string): fs.BigIntStats | undefined {
  try {
    return fs.statSync(systemPath(path), { bigint: true });
  } catch {
    return undefined;
  }
}

/** A folder's identity, whichever links lead to it. */
function identityOf(path: string): string | undefined {
  const stats = statOf(path);
  return stats && `${stats.dev}:${stats.ino}`;
}

/**
 * The files of a source, relative to its root, a folder's worth at a time and in the same order on every machine.
 * It follows links, and passes over hidden folders and other experiments' folders.
 */
export async function* listFiles(source: Source, monitor: Monitor): AsyncGenerator<string[]> {
  const closed = new Set(source.excluded.map(identityOf));

  async function* search(folder: string): AsyncGenerator<string[]> {
    const path = resolve(source.root, folder);
    const identity = identityOf(path);
    // A folder is closed while we are in it, so a link back up to it ends here.
    if (folder !== '' && closed.has(identity)) return;
    closed.add(identity);
    await stopIfAsked(monitor);
    const { files, folders } = readFolder(path, monitor);
    const below = (name: string): string => (folder ? `${folder}/${name}` : name);
    const experiment =
      folders.includes('manifests') && (hasManifests(path) || fs.existsSync(manifestFiles(path).journal));
    if (folder === '' || !experiment) {
      yield files.map(below);
      for (const name of folders) if (!name.startsWith('.')) yield* search(below(name));
    }
    closed.delete(identity);
  }

  for (const folder of source.folders) yield* search(folder);
}

function readFolder(path: string, monitor: Monitor): { files: string[]; folders: string[] } {
  const files: string[] = [];
  const folders: string[] = [];
  try {
    for (const entry of fs.readdirSync(systemPath(path), { withFileTypes: true, encoding: 'buffer' })) {
      const name = nameFromBytes(entry.name);
      const target = entry.isSymbolicLink() ? statOf(join(path, name)) : entry;
      (target?.isDirectory() ? folders : files).push(name);
    }
  } catch (error) {
    monitor.report({ type: 'warning', message: `A folder is left out. ${messageOf(explainFileError(error, path))}` });
  }
  return { files: files.sort(), folders: folders.sort() };
}

/** Whether a file that turns out not to be audio is worth a word. Transcripts and notes are not. */
export function namedAsAudio(name: string): boolean {
  const extension =
    /\.(wave?|w64|rf64|flac|mp[234]|m4[ab]|aac|og[ga]|opus|web[ma]|mk[av]|aif[fc]?|sph|wv[12]?|caf|au|amr|wma)$/i;
  return extension.test(name) && !basename(name).startsWith('.');
}
