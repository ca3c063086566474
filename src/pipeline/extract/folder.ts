// An output folder: it says what made its features or units, and refuses to mix them with another's.

import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { SHARD_FORMATS, type ShardFormat } from '../../labels/unit-shards.js';
import type { ExtractOptions } from '../../settings/inference.js';
import { fingerprintOf } from '../../support/digest.js';
import { UsageError } from '../../support/errors.js';
import { namesIn, removeLeftovers } from '../../support/files.js';
import { beginsWith, type Inputs, Outputs } from '../../support/outputs.js';
import { readStored, writeStored } from '../../support/stored-json.js';
import type { Tap } from './extractor.js';
import { type FileFormat, FileStore } from './files.js';
import type { Digests, Recording } from './recording.js';
import { ShardStore } from './shards.js';
import { HIDDEN_FOLDER, type Store, type Writer } from './store.js';

export interface Shape {
  format: FileFormat | ShardFormat;
  deduplicate?: boolean;
  pool?: 'mean';
}

export function isSharded(format: string | undefined): format is ShardFormat {
  return SHARD_FORMATS.includes(format as ShardFormat);
}

export function shapeOf({ format, deduplicate, pool, units, codebook }: ExtractOptions): Shape {
  const wantsUnits = units || codebook !== undefined;
  if (format === 'npy' && wantsUnits) throw new UsageError('--format npy is for features. Use km, jsonl or parquet.');
  if (pool && (wantsUnits || (format ?? 'npy') !== 'npy'))
    throw new UsageError('--pool is for features, not units. Leave it out.');
  if (isSharded(format)) return { format, deduplicate: deduplicate ?? false };
  if (deduplicate) throw new UsageError('--deduplicate needs a place for durations. Add --format jsonl or parquet.');
  return { format: format ?? (wantsUnits ? 'km' : 'npy'), ...(pool && { pool }) };
}

const ORIGIN_FORMAT = { name: 'extract', version: 1 };
/** Beside shards. It has no ending, so that `datasets` does not take it for data. */
const ORIGIN_COPY = 'ORIGIN';
const ORIGIN_KIND = {
  name: 'a record that extract wrote',
  is: beginsWith(/^\{\s*"format": "hubert-pretrain\/extract"/),
};

interface Origin {
  /** For people: paths may change between calls. */
  description: string;
  /** All that decides the values. */
  made: Record<string, unknown>;
  stored: Shape;
  /** Changes whenever the folder passes to another origin, even back to an earlier one. */
  id: string;
}

export class OutputFolder {
  readonly store: Store;
  readonly origin: Origin;
  private readonly earlier: Origin | undefined;

  constructor(
    readonly path: string,
    readonly tap: Tap,
    shape: Shape,
    private readonly writer: Writer,
  ) {
    const earlier = readOrigin(path, shape);
    const described = { description: tap.description, made: tap.made, stored: shape };
    const isSame = earlier && differences(earlier, described).length === 0;
    const id = isSame ? earlier.id : fingerprintOf(JSON.stringify([earlier?.id, tap.made, shape]));
    this.earlier = earlier;
    this.origin = { ...described, id };
    this.store = storeOf(path, this.origin, writer);
  }

  /**
   * Refuses a call that would leave outputs of two origins here. With --overwrite, one that replaces every file is
   * let through, and this gives the note for it.
   */
  checkOrigin(recordings: readonly Recording[]): string | undefined {
    const { path, earlier, origin, store } = this;
    if (!earlier) return undefined;
    const sameFormat = earlier.stored.format === origin.stored.format;
    const { written } = sameFormat && !this.writer.overwrite ? store : storeOf(path, earlier, { rank: 0 });
    const others = new Set([...written.values()].filter((entry) => entry.origin !== origin.id).map(({ name }) => name));
    if (others.size === 0) return undefined;
    const held = earlier.id === origin.id ? 'outputs that a stopped call was replacing' : earlier.description;
    for (const { name } of recordings) if (sameFormat && store.fileOf(name)) others.delete(name);
    if (others.size === 0 && this.writer.overwrite) return `${path} held ${held}. They are all being replaced.`;
    throw mixing(path, held, differences(earlier, origin).join(', '), others.size === 0);
  }

  /** Refuses the call if writing these recordings would replace what it may not. */
  checkFiles(recordings: readonly Recording[], inputs: Inputs): void {
    this.store.check(
      recordings.map(({ name }) => name),
      inputs,
    );
    if (!isSharded(this.origin.stored.format)) return;
    const claim = { flag: '--output', overwrite: this.writer.overwrite };
    new Outputs(claim, { kind: ORIGIN_KIND }).check([[join(this.path, ORIGIN_COPY)]], inputs);
  }

  /** Whether the recording is still to be written. Refuses it if its name is taken here by other audio. */
  lacks(recording: Recording, digests: Digests): boolean {
    const entry = this.store.written.get(recording.name);
    if (!entry) return true;
    const digest = entry.stamp === recording.stamp ? entry.digest : digests.of(recording);
    if (digest === entry.digest) return entry.origin !== this.origin.id;
    // It cannot be read, which decoding will say.
    if (digest === undefined) return true;
    const { path, file } = recording.input;
    if (this.writer.overwrite && this.store.fileOf(recording.name)) return true;
    if (resolve(file) !== entry.audio) {
      throw new UsageError(
        `${entry.file} has the output of ${entry.audio}, and ${path} is other audio with the same name. Choose ` +
          'another --output, remove that output, or name a folder that holds both: its subfolders are kept.',
      );
    }
    if (this.store.fileOf(recording.name)) return true;
    throw new UsageError(
      `${path} has changed since its units went into ${entry.file}. Remove that file to have its recordings done again.`,
    );
  }

  /** On rank 0, once every check is passed. */
  claim(): void {
    const copies = isSharded(this.origin.stored.format) ? [join(this.path, ORIGIN_COPY)] : [];
    // Only a call that writes shards holds the folder's lock.
    if (copies.length > 0 && existsSync(this.path)) removeLeftovers(this.path, 1);
    for (const path of [originPath(this.path, this.origin.stored), ...copies]) {
      if (this.origin.id !== this.earlier?.id || !existsSync(path)) writeStored(path, ORIGIN_FORMAT, this.origin);
    }
  }
}

/** The other layer-N folders beside those of this call must be of its model. */
export function refuseOtherModels(output: string, folders: readonly OutputFolder[]): void {
  const [{ origin }] = folders;
  for (const name of namesIn(output).filter((name) => /^layer-\d+$/.test(name))) {
    const path = join(output, name);
    const other = folders.some((folder) => folder.path === path) ? undefined : readOrigin(path, origin.stored);
    if (other && other.made.model !== origin.made.model) throw mixing(path, other.description, 'model');
  }
}

function mixing(path: string, held: string, changes: string, canReplace = false): UsageError {
  const other = canReplace ? 'add --overwrite to replace them' : 'remove that folder';
  return new UsageError(
    `${path} holds ${held}${changes && `, and this call has another ${changes}`}. ` +
      `They must not be mixed: choose another --output, or ${other}.`,
  );
}

/** Features and units have a record each, and may share a folder. */
function originPath(folder: string, { format }: Shape): string {
  return join(folder, HIDDEN_FOLDER, format === 'npy' ? 'features.json' : 'units.json');
}

function readOrigin(folder: string, shape: Shape): Origin | undefined {
  const path = originPath(folder, shape);
  return existsSync(path) ? readStored<Origin>(path, ORIGIN_FORMAT) : undefined;
}

function storeOf(folder: string, origin: Origin, writer: Writer): Store {
  const { format, deduplicate, pool } = origin.stored;
  return isSharded(format)
    ? new ShardStore(folder, { format, deduplicate, origin }, writer.rank)
    : new FileStore(folder, { format, pool }, pool ? { ...origin.made, pool } : origin.made, writer);
}

/** The names of what differs, such as "layer". */
function differences(...origins: [Omit<Origin, 'id'>, Omit<Origin, 'id'>]): string[] {
  const [a, b] = origins.map(({ made, stored }): Record<string, unknown> => ({ ...made, ...stored }));
  return Object.keys({ ...a, ...b }).filter((key) => JSON.stringify(a[key]) !== JSON.stringify(b[key]));
}
