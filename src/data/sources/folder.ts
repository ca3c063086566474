// The files of a tree of folders.

import { isUtf8 } from 'node:buffer';
import fs from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { AudioFile, type AudioPlace, BadAudioError } from '../../audio/audio-file.js';
import { identify } from '../../audio/containers.js';
import { explainFileError, messageOf } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { identityOf, nameFromBytes, statOf, systemPath } from '../../support/paths.js';
import { manifestFiles } from '../manifest-snapshot.js';
import type { LeftOut } from './source.js';

export interface Tree {
  /** Names are relative to this. */
  root: string;
  /** The folders to search, relative to `root`; '' is all of it. */
  folders: string[];
  /** Folders, as absolute paths, that the search does not enter. */
  excluded: string[];
  /** Those of them, relative to `root`, that hold the corpus's other splits. */
  otherSplits?: string[];
  /** For dev folders: their whole corpus, but for its training and test folders. */
  around?: Tree;
}

/** What a search walks through: the disk, or an archive. Paths are absolute. */
export interface Folders {
  /** The names in a folder, sorted. Throws if it cannot be listed. */
  read(folder: string): { files: string[]; folders: string[] };
  /** The same, whichever links lead to the folder. */
  identityOf(folder: string): string | undefined;
  exists(path: string): boolean;
}

const DISK: Folders = { read: readFolder, identityOf, exists: (path) => fs.existsSync(systemPath(path)) };

export function isPipe(path: string): boolean {
  const stats = statOf(path);
  return stats !== undefined && !stats.isFile() && !stats.isDirectory();
}

/**
 * The files of a tree, relative to its root, a folder's worth at a time and in the same order on every machine.
 * It follows links, and passes over hidden folders and other experiments' folders.
 */
export async function* listFiles(
  tree: Tree,
  monitor: Monitor,
  leftOut: LeftOut[] = [],
  store = DISK,
): AsyncGenerator<string[]> {
  const closed = new Set(tree.excluded.map((path) => store.identityOf(path)));

  async function* search(folder: string): AsyncGenerator<string[]> {
    const path = resolve(tree.root, folder);
    const identity = store.identityOf(path);
    // A folder is closed while we are in it, so a link back up to it ends here.
    if (folder !== '' && closed.has(identity)) return;
    closed.add(identity);
    await stopIfAsked(monitor);
    let [files, folders]: string[][] = [[], []];
    try {
      ({ files, folders } = store.read(path));
    } catch (error) {
      leftOut.push({ name: folder, reason: `cannot be listed: ${messageOf(explainFileError(error, path))}` });
    }
    const below = (name: string): string => (folder ? `${folder}/${name}` : name);
    const { snapshot, journal } = manifestFiles(path);
    const experiment = folders.includes('manifests') && (store.exists(snapshot) || store.exists(journal));
    if (folder === '' || !experiment) {
      yield files.map(below);
      for (const name of folders) if (!name.startsWith('.')) yield* search(below(name));
    }
    closed.delete(identity);
  }

  for (const folder of tree.folders) yield* search(folder);
}

function readFolder(path: string): { files: string[]; folders: string[] } {
  const files: string[] = [];
  const folders: string[] = [];
  for (const entry of fs.readdirSync(systemPath(path), { withFileTypes: true, encoding: 'buffer' })) {
    const name = nameFromBytes(entry.name);
    const target = entry.isSymbolicLink() ? statOf(join(path, name)) : entry;
    (target?.isDirectory() ? folders : files).push(name);
  }
  return { files: files.sort(), folders: folders.sort() };
}

export function namedAsAudio(name: string): boolean {
  const extension =
    /\.(wave?|w64|rf64|flac|mp[234]|m4[ab]|aac|og[ga]|opus|web[ma]|mk[av]|aif[fc]?|sph|wv[12]?|caf|au|amr|wma|ac3|tta|voc|mpe?g|flv)$/i;
  return extension.test(name) && !basename(name).startsWith('.');
}

/** Transcripts, notes, pictures, what `extract` writes, and hidden files. */
export function namedAsDocument(name: string): boolean {
  const extension =
    /\.(txt|jsonl?(\.gz)?|lab|textgrid|eaf|pfsx|srt|vtt|ctm|[ct]sv|md|pdf|docx?|xlsx?|xml|html?|ya?ml|png|jpe?g|gif|np[yz]|pth?|km|cls|db)$/i;
  return extension.test(name) || /^(\.|units-\d+\.parquet$)/.test(basename(name));
}

/** By its name or, failing that, its first bytes. */
export function isAudio(root: string, name: string): boolean {
  return namedAsAudio(name) || (isWorthALook(root, name) && !faultOfContent({ path: resolve(root, name) }));
}

/** Whether a file is worth a word if it cannot be used. Any but a document or plain text could hold audio. */
export function mayBeAudio(root: string, name: string): boolean {
  return (
    namedAsAudio(name) ||
    (isWorthALook(root, name) && (faultOfContent({ path: resolve(root, name) })?.isBinary ?? true))
  );
}

/** A corpus can have as many documents as recordings, and is searched at every start. */
function isWorthALook(root: string, name: string): boolean {
  return !namedAsDocument(name) && !isPipe(resolve(root, name));
}

/** Why a file's first bytes are not those of audio. Undefined if they are. */
export function faultOfContent(place: AudioPlace): { reason: string; isBinary: boolean } | undefined {
  let file: AudioFile | undefined;
  let head: Buffer = Buffer.alloc(0);
  try {
    file = new AudioFile(place);
    head = file.bytes(0, 4096);
    identify(file);
    return undefined;
  } catch (error) {
    if (!(error instanceof BadAudioError)) throw error;
    const isBinary = head.includes(0) || !isUtf8(head.subarray(0, head.lastIndexOf(' ') + 1 || undefined));
    return { reason: error.reason, isBinary };
  } finally {
    file?.close();
  }
}
