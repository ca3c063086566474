// The record of the files that we wrote in a folder, by which they are told from other people's and from edited ones.

import { hostname } from 'node:os';
import { join, relative } from 'node:path';
import { crc32 } from 'node:zlib';
import { hashOf } from './digest.js';
import { chunksOf, namesIn } from './files.js';
import { appendBatch, readBatches } from './journal.js';

export const RECORD_FOLDER = '.hubert-pretrain';
const JOURNAL_PREFIX = 'written-';

export interface Written {
  /** From the folder. */
  name: string;
  /** A hash of what was asked for. */
  request: string;
  checksum: string;
}

/** A length and a CRC-32. It guards against accidents, and must keep up with a GPU's features. */
export class Checksum {
  private bytes = 0;
  private crc = 0;

  static ofFile(path: string): Checksum {
    const checksum = new Checksum();
    for (const chunk of chunksOf(path)) checksum.add(chunk);
    return checksum;
  }

  add(data: string | NodeJS.ArrayBufferView): void {
    const bytes = Buffer.byteLength(data);
    // Given an empty view, zlib starts the sum afresh.
    if (bytes > 0) this.crc = crc32(data, this.crc);
    this.bytes += bytes;
  }

  toString(): string {
    return `${this.bytes}-${this.crc.toString(16)}`;
  }
}

export class WrittenRecord {
  private readonly journals: string;

  constructor(
    private readonly folder: string,
    hidden = RECORD_FOLDER,
  ) {
    this.journals = join(folder, hidden);
  }

  /** Call it before the file gets its name, so that a kill between the two leaves no file unaccounted for. */
  add(path: string, request: string, checksum: Checksum): void {
    // On a network disk, two machines cannot append to one file.
    const journal = join(this.journals, JOURNAL_PREFIX + hashOf(hostname()));
    appendBatch(journal, [{ name: relative(this.folder, path), request, checksum: `${checksum}` } satisfies Written]);
  }

  /** Every version that was ever written of each of these paths. */
  versionsOf(paths: readonly string[]): Written[][] {
    const names = paths.map((path) => relative(this.folder, path));
    const versions = new Map(names.map((name): [string, Written[]] => [name, []]));
    for (const journal of namesIn(this.journals).filter((name) => name.startsWith(JOURNAL_PREFIX))) {
      for (const entry of readBatches<Written>(join(this.journals, journal))) versions.get(entry.name)?.push(entry);
    }
    return names.map((name) => versions.get(name) as Written[]);
  }
}

export function checksumOf(path: string): string {
  return `${Checksum.ofFile(path)}`;
}
