// How a corpus differs now from its snapshot, found without decoding it again.

import { BadAudioError } from '../../audio/audio-file.js';
import { headerOf } from '../../audio/decode.js';
import { firstWhere } from '../../support/collections.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import type { StoredManifest } from '../manifest.js';
import { sourceNamed } from '../sources/choose.js';
import { isAudio, listFiles, type Tree } from '../sources/folder.js';
import { spreadOver } from './disk-space.js';

export interface Mismatch {
  index: number;
  path: string;
  reason: string;
  /** The entry can still be read, though the file is not what the manifest says. */
  readable: boolean;
}

const ENTRIES_TRIED = 64;

/** Compares the headers of a sample of a corpus's files with their entries. */
export function spotCheck(manifest: StoredManifest, corpus: number): { tried: number; mismatches: Mismatch[] } {
  const { first, end } = manifest.corpora[corpus];
  const sample = spreadOver(end - first, ENTRIES_TRIED).map((at) => first + at);
  return { tried: sample.length, mismatches: sample.flatMap((index) => compare(manifest, index) ?? []) };
}

function compare(manifest: StoredManifest, index: number): Mismatch | undefined {
  const { path, range, offset, samples } = manifest.span(index);
  try {
    const recording = headerOf({ path, range });
    if (!recording.seekable) return undefined;
    const { length, rate } = recording.seekable;
    const present = Math.ceil((length * SAMPLE_RATE) / rate);
    const fits = offset + samples <= present;
    if (samples === present || (fits && manifest.entry(index).offset !== undefined)) return undefined;
    const own = rate === SAMPLE_RATE ? '' : ` at 16 kHz (its own rate is ${rate} Hz)`;
    const reason = `it has ${formatCount(present, 'sample')}${own}, and the manifest says ${formatCount(offset + samples)}`;
    return { index, path, reason, readable: fits && rate === SAMPLE_RATE };
  } catch (error) {
    if (error instanceof BadAudioError) return { index, path, reason: error.reason, readable: false };
    throw error;
  }
}

/** Names as 53-bit hashes, since millions of them as strings would take more memory than the manifests do. */
export class NameSet {
  private readonly hashes: Float64Array;
  private readonly found: Uint8Array;

  constructor(names: Iterable<string>) {
    const sorted = Float64Array.from(names, hashOf).sort();
    this.hashes = sorted.filter((hash, i) => hash !== sorted[i - 1]);
    this.found = new Uint8Array(this.hashes.length);
  }

  /** The names that `find` was never given. */
  get unfound(): number {
    return this.found.reduce((count, found) => count + 1 - found, 0);
  }

  find(name: string): boolean {
    const hash = hashOf(name);
    const place = firstWhere(0, this.hashes.length, (i) => this.hashes[i] >= hash);
    if (this.hashes[place] !== hash) return false;
    this.found[place] = 1;
    return true;
  }
}

function hashOf(name: string): number {
  let low = 0x811c9dc5 | 0;
  let high = 0;
  for (let i = 0; i < name.length; i++) {
    low = Math.imul(low ^ name.charCodeAt(i), 0x01000193);
    high = Math.imul(high ^ (high >>> 15) ^ low, 0x5bd1e995);
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}

/** The audio files and archives of a tree whose keys, `prefix` and then the name, are not `known`. */
export async function addedFiles(
  tree: Tree,
  prefix: string,
  known: (key: string) => boolean,
  monitor: Monitor,
): Promise<string[]> {
  const added: string[] = [];
  for await (const names of listFiles(tree, monitor)) {
    for (const name of names)
      if (!known(prefix + name) && (sourceNamed(name)?.unpack || isAudio(tree.root, name))) added.push(name);
  }
  return added;
}
