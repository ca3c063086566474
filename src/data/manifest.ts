// The list of a split's utterances. It stays in one buffer and a few typed arrays, however long it is.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join, resolve } from 'node:path';
import { PretrainError } from '../support/errors.js';
import { explained } from '../support/files.js';
import { layout, type Split } from '../support/layout.js';
import { type CorpusRange, corpusRanges } from './balance.js';
import { corporaOf, locate, manifestFiles, readSnapshot, type Snapshot } from './manifest-snapshot.js';
import { type Member, ownName } from './sources/source.js';
import type { EntrySpan } from './utterances.js';

export interface Manifest {
  size: number;
  /** In samples at 16 kHz. */
  lengths: ArrayLike<number>;
  span(index: number): EntrySpan;
  /** The source file's path, relative to its corpus root. The segments of one recording share it. */
  name(index: number): string;
  speaker(index: number): string | undefined;
  /** False for a segment. */
  isWhole(index: number): boolean;
  /** One, unless several were given. */
  corpora: readonly CorpusRange[];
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
  member?: Member;
  speaker?: string;
}

const [TAB, NEWLINE, ZERO] = [9, 10, 48];

const COLUMNS = 'samples\toffset\tchecksum\tcopy\tname';

/** The last three columns are there only if some entry has a use for them. */
export function entriesHeader(wide: boolean): string {
  return wide ? `${COLUMNS}\tspeaker\tarchive\tplace\n` : `${COLUMNS}\n`;
}

export function formatEntry({ name, samples, offset, copy, checksum, speaker, member }: Entry, wide = false): string {
  const line = `${samples}\t${offset ?? ''}\t${checksum?.toString(16) ?? ''}\t${copy ?? ''}\t${quoteName(name)}`;
  if (!wide) return `${line}\n`;
  const place = !member ? '' : 'index' in member ? member.index : `${member.start}+${member.length}`;
  return `${line}\t${quoteName(speaker ?? '')}\t${quoteName(member?.archive ?? '')}\t${place}\n`;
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
  readonly corpora: readonly CorpusRange[];
  /** Of each corpus. */
  readonly roots: string[];
  /** The first corpus's. */
  readonly root: string;
  /** The entries whose audio is no longer what was checked and labelled. */
  private readonly changed: ReadonlySet<number>;
  private readonly cache: string;
  private readonly text: Buffer;
  /** Where each line starts in `text`, and where the last ends. */
  private readonly starts: Uint32Array;

  constructor(expDir: string, split: Split, snapshot: Snapshot) {
    const path = manifestFiles(expDir).entries(split);
    const { utterances, fingerprint } = snapshot.splits[split];
    const text = explained(path, () => fs.readFileSync(path));
    if (createHash('sha256').update(text).digest('hex') !== fingerprint) {
      throw new PretrainError(
        `${path} was changed or damaged after it was written. Restore it, or start a new --exp-dir.`,
      );
    }
    this.text = text;
    this.size = utterances;
    this.fingerprint = fingerprint;
    this.corpora = corpusRanges(snapshot, split);
    this.roots = corporaOf(snapshot).map(({ splits }) => locate(expDir, splits[split].root));
    this.root = this.roots[0];
    this.changed = new Set(snapshot.changed?.[split]);
    this.cache = layout.audioCache(resolve(expDir));
    this.lengths = new Uint32Array(utterances);
    this.starts = new Uint32Array(utterances + 1).fill(text.length);
    for (let index = 0, at = text.indexOf(NEWLINE) + 1; index < utterances; index++) {
      this.starts[index] = at;
      let samples = 0;
      while (at < text.length && text[at] !== TAB) samples = 10 * samples + text[at++] - ZERO;
      this.lengths[index] = samples;
      at = text.indexOf(NEWLINE, at) + 1;
    }
  }

  entry(index: number): Entry {
    if (!(index >= 0 && index < this.size)) throw new RangeError(`The manifest has no entry ${index}.`);
    const [, offset, checksum, copy, name, speaker, archive, place] = this.text
      .toString('utf8', this.starts[index], this.starts[index + 1] - 1)
      .split('\t');
    const [start, length] = place ? place.split('+').map(Number) : [];
    return {
      name: unquoteName(name),
      samples: this.lengths[index],
      offset: offset ? Number(offset) : undefined,
      copy: copy || undefined,
      checksum: checksum ? Number.parseInt(checksum, 16) : undefined,
      speaker: speaker ? unquoteName(speaker) : undefined,
      member: archive
        ? { archive: unquoteName(archive), ...(length === undefined ? { index: start } : { start, length }) }
        : undefined,
    };
  }

  name(index: number): string {
    return this.entry(index).name;
  }

  span(index: number): EntrySpan {
    const { name, copy, member, offset = 0, samples } = this.entry(index);
    const path = copy ? join(this.cache, copy) : resolve(this.rootOf(index), member?.archive ?? name);
    const span: EntrySpan = { path, offset, samples };
    if (!copy && member && 'start' in member)
      span.range = { start: member.start, length: member.length, member: ownName({ name, member }) };
    if (this.changed.has(index)) span.changed = true;
    return span;
  }

  speaker(index: number): string | undefined {
    return this.entry(index).speaker;
  }

  isWhole(index: number): boolean {
    return this.entry(index).offset === undefined;
  }

  rootOf(index: number): string {
    return this.roots[this.corpora.findIndex(({ end }) => index < end)];
  }
}
