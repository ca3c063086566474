// The list of a split's utterances. It stays in one buffer and a few typed arrays, however long it is.

import fs from 'node:fs';
import { join, resolve } from 'node:path';
import type { Expected } from '../audio/verify.js';
import { sha256 } from '../support/digest.js';
import { PretrainError } from '../support/errors.js';
import { explained } from '../support/files.js';
import { bySplit, layout, type Split } from '../support/layout.js';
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
  /** The one that was copied, from 0. Absent for the mix of all. */
  channel?: number;
}

const [TAB, NEWLINE, ZERO] = [9, 10, 48];

const COLUMNS = ['samples', 'offset', 'checksum', 'copy', 'name', 'speaker', 'archive', 'place', 'channel'];

/** The columns after the fifth are there only if some entry has a use for them. */
export function columnsFor(entries: readonly Entry[]): number {
  if (entries.some(({ channel }) => channel !== undefined)) return 9;
  return entries.some(({ member, speaker }) => member || speaker) ? 8 : 5;
}

export function entriesHeader(columns = 5): string {
  return `${COLUMNS.slice(0, columns).join('\t')}\n`;
}

export function formatEntry(entry: Entry, columns = 5): string {
  const { name, samples, offset, copy, checksum, speaker, member, channel } = entry;
  const line = `${samples}\t${offset ?? ''}\t${checksum?.toString(16) ?? ''}\t${copy ?? ''}\t${quoteName(name)}`;
  if (columns === 5) return `${line}\n`;
  const place = !member ? '' : 'index' in member ? member.index : `${member.start}+${member.length}`;
  const wide = `${line}\t${quoteName(speaker ?? '')}\t${quoteName(member?.archive ?? '')}\t${place}`;
  return columns === 8 ? `${wide}\n` : `${wide}\t${channel ?? ''}\n`;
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

export function readManifests(expDir: string, snapshot = readSnapshot(expDir)): Record<Split, StoredManifest> {
  return bySplit((split) => new StoredManifest(expDir, split, snapshot));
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
  /** The entries whose audio was found changed. They stay in doubt even if the experiment is copied later. */
  private readonly changed: ReadonlySet<number>;
  private readonly listed: Omit<Expected, 'checksum'>;
  private readonly cache: string;
  private readonly text: Buffer;
  /** Where each line starts in `text`, and where the last ends. */
  private readonly starts: Uint32Array;

  constructor(expDir: string, split: Split, snapshot: Snapshot) {
    const path = manifestFiles(expDir).entries(split);
    const { utterances, fingerprint } = snapshot.splits[split];
    const text = explained(path, () => fs.readFileSync(path));
    if (sha256(text) !== fingerprint) {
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
    this.listed = {
      since: explained(path, () => fs.statSync(path)).mtimeMs,
      verdicts: { path: resolve(manifestFiles(expDir).verdicts(split)), buckets: Math.ceil(utterances / 2) },
    };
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
    const [, offset, checksum, copy, name, speaker, archive, place, channel] = this.text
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
      channel: channel ? Number(channel) : undefined,
      member: archive
        ? { archive: unquoteName(archive), ...(length === undefined ? { index: start } : { start, length }) }
        : undefined,
    };
  }

  name(index: number): string {
    return this.entry(index).name;
  }

  span(index: number): EntrySpan {
    const { name, copy, checksum, member, offset = 0, samples } = this.entry(index);
    const path = copy ? join(this.cache, copy) : resolve(this.rootOf(index), member?.archive ?? name);
    const span: EntrySpan = { path, offset, samples };
    if (!copy && member && 'start' in member)
      span.range = { start: member.start, length: member.length, member: ownName({ name, member }) };
    if (!copy && checksum !== undefined)
      span.expected = { ...this.listed, checksum, ...(this.changed.has(index) && { since: 0 }) };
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
