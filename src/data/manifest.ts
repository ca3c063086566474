// The list of a split's utterances. It stays in one buffer and a few typed arrays, however long it is.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join, resolve } from 'node:path';
import type { AudioSpan } from '../audio/read.js';
import { PretrainError } from '../support/errors.js';
import { explained } from '../support/files.js';
import { layout, type Split } from '../support/layout.js';
import { locate, manifestFiles, readSnapshot, type Snapshot } from './manifest-snapshot.js';

export interface Manifest {
  size: number;
  /** In samples at 16 kHz. */
  lengths: ArrayLike<number>;
  span(index: number): AudioSpan;
  /** The source file's path, relative to its corpus root. The segments of one recording share it. */
  name(index: number): string;
  /** Of content and order, not of where the corpus or the experiment lies. */
  fingerprint: string;
}

export interface Entry {
  name: string;
  samples: number;
  /** Where a segment starts. Absent for a whole file. */
  offset?: number;
  /** The converted copy, relative to the audio cache. Absent if the source is read in place. */
  copy?: string;
  /** Of the recording's decoded samples, so that other audio under the same names has another fingerprint. */
  checksum?: number;
}

const [TAB, NEWLINE, ZERO] = [9, 10, 48];

export const ENTRIES_HEADER = 'samples\toffset\tchecksum\tcopy\tname\n';

export function formatEntry({ name, samples, offset, copy, checksum }: Entry): string {
  return `${samples}\t${offset ?? ''}\t${checksum?.toString(16) ?? ''}\t${copy ?? ''}\t${quoteName(name)}\n`;
}

/** A name as it stands, or as a JSON string if it could break a line of text or pass for one that is quoted. */
export function quoteName(name: string): string {
  return /^["\s]|\s$|[\p{Cc}\p{Cs}\uFFFD]/u.test(name) ? JSON.stringify(name) : name;
}

export function unquoteName(field: string): string {
  return field.startsWith('"') ? JSON.parse(field) : field;
}

export function readManifest(expDir: string, split: Split): Manifest {
  return new StoredManifest(expDir, split, readSnapshot(expDir));
}

export class StoredManifest implements Manifest {
  readonly size: number;
  readonly lengths: Uint32Array;
  readonly fingerprint: string;
  readonly root: string;
  private readonly cache: string;
  private readonly text: Buffer;
  /** Where each line starts in `text`, and where the last ends. */
  private readonly starts: Uint32Array;

  constructor(expDir: string, split: Split, snapshot: Snapshot) {
    const path = manifestFiles(expDir).entries(split);
    const { utterances, fingerprint, root } = snapshot.splits[split];
    const text = explained(path, () => fs.readFileSync(path));
    if (createHash('sha256').update(text).digest('hex') !== fingerprint) {
      throw new PretrainError(
        `${path} was changed or damaged after it was written. Restore it, or start a new --exp-dir.`,
      );
    }
    this.text = text;
    this.size = utterances;
    this.fingerprint = fingerprint;
    this.root = locate(expDir, root);
    this.cache = layout.audioCache(resolve(expDir));
    this.lengths = new Uint32Array(utterances);
    this.starts = new Uint32Array(utterances + 1).fill(text.length);
    for (let index = 0, at = ENTRIES_HEADER.length; index < utterances; index++) {
      this.starts[index] = at;
      let samples = 0;
      while (at < text.length && text[at] !== TAB) samples = 10 * samples + text[at++] - ZERO;
      this.lengths[index] = samples;
      at = text.indexOf(NEWLINE, at) + 1;
    }
  }

  entry(index: number): Entry {
    if (!(index >= 0 && index < this.size)) throw new RangeError(`The manifest has no entry ${index}.`);
    const [, offset, checksum, copy, name] = this.text
      .toString('utf8', this.starts[index], this.starts[index + 1] - 1)
      .split('\t');
    return {
      name: unquoteName(name),
      samples: this.lengths[index],
      offset: offset ? Number(offset) : undefined,
      copy: copy || undefined,
      checksum: checksum ? Number.parseInt(checksum, 16) : undefined,
    };
  }

  name(index: number): string {
    return this.entry(index).name;
  }

  span(index: number): AudioSpan {
    const { name, copy, offset = 0, samples } = this.entry(index);
    return { path: copy ? join(this.cache, copy) : resolve(this.root, name), offset, samples };
  }
}
