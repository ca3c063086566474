// Writes the files of the manifests folder as streams.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { escapeFormula, pathCell } from '../formats/tsv.js';
import { PretrainError } from '../support/errors.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { AtomicFile, explained, writeAtomically } from '../support/files.js';
import { SAMPLE_RATE } from '../support/frames.js';
import { layout, type Split } from '../support/layout.js';
import { columnsFor, type Entry, entriesHeader, formatEntry, quoteName, type StoredManifest } from './manifest.js';
import { manifestFiles, placeOf, type Snapshot, type SplitTotals } from './manifest-snapshot.js';
import type { LeftOut } from './sources/source.js';

const BATCH_CHARACTERS = 1 << 18;
/** A manifest is read into one buffer. That is some 20 million entries. */
const LARGEST_BYTES = 2 ** 31 - 1;

/** Joins lines into strings that are worth a system call. */
function* batched<T>(header: string, items: Iterable<T>, format: (item: T) => string): Generator<string> {
  let batch = header;
  for (const item of items) {
    batch += format(item);
    if (batch.length < BATCH_CHARACTERS) continue;
    yield batch;
    batch = '';
  }
  yield batch;
}

/** The fingerprint that `writeEntries` would give. */
export function entriesFingerprint(entries: Iterable<Entry>): string {
  const hash = createHash('sha256');
  for (const batch of batched(entriesHeader(), entries, formatEntry)) hash.update(batch);
  return hash.digest('hex');
}

/** Writes both splits' entries and what was left out, and gives their part of the snapshot. Entries that replace those of `stored` must be the same. */
export async function recordSplits(
  expDir: string,
  splits: Record<Split, { root: string; entries: Entry[] }>,
  leftOut: LeftOut[],
  monitor: Monitor,
  stored?: Snapshot,
): Promise<Snapshot['splits']> {
  const record = async (split: Split): Promise<Snapshot['splits'][Split]> => ({
    root: placeOf(expDir, splits[split].root),
    fingerprint: await writeEntries(expDir, split, splits[split].entries, monitor, stored?.splits[split].fingerprint),
    ...totalsOf(splits[split].entries),
  });
  writeLeftOut(expDir, leftOut);
  return { train: await record('train'), valid: await record('valid') };
}

async function writeEntries(
  expDir: string,
  split: Split,
  entries: Entry[],
  monitor: Monitor,
  expected?: string,
): Promise<string> {
  // Entries that are made again stay without the speakers that were not read when they were first made.
  const columns = expected && entriesFingerprint(entries) === expected ? 5 : columnsFor(entries);
  const hash = createHash('sha256');
  const file = new AtomicFile(manifestFiles(expDir).entries(split));
  let bytes = 0;
  try {
    for (const batch of batched(entriesHeader(columns), entries, (entry) => formatEntry(entry, columns))) {
      const data = Buffer.from(batch);
      bytes += data.length;
      if (bytes > LARGEST_BYTES) {
        throw new PretrainError(`The ${split} manifest passes 2 GB, the limit. Use fewer files, or longer segments.`);
      }
      file.write(data);
      hash.update(data);
      await stopIfAsked(monitor);
    }
    const fingerprint = hash.digest('hex');
    if (expected && fingerprint !== expected) {
      throw new PretrainError(
        `The entries in ${layout.manifests(expDir)} were lost or damaged, and the corpus no longer gives the same. ` +
          'Restore either, give any --segments again, or start a new --exp-dir.',
      );
    }
    file.commit();
    return fingerprint;
  } finally {
    file.discard();
  }
}

export function totalsOf(entries: readonly Entry[]): SplitTotals {
  const sorted = Uint32Array.from(entries, ({ samples }) => samples).sort();
  const files = entries.filter(({ name }, i) => name !== entries[i - 1]?.name);
  return {
    utterances: sorted.length,
    files: files.length,
    converted: files.filter(({ copy }) => copy).length,
    seconds: sorted.reduce((sum, samples) => sum + samples, 0) / SAMPLE_RATE,
    shortestSeconds: sorted[0] / SAMPLE_RATE,
    medianSeconds: sorted[sorted.length >> 1] / SAMPLE_RATE,
    longestSeconds: sorted[sorted.length - 1] / SAMPLE_RATE,
  };
}

/**
 * fairseq's form. A converted file is named by its copy's absolute path, which fairseq takes as it is. fairseq has no
 * form for a segment, so that gets its offset in a third column, which fairseq refuses instead of misreading.
 */
export function writeFairseqManifest(expDir: string, split: Split, manifest: StoredManifest): void {
  const line = (index: number): string => {
    const { name, copy, samples, offset } = manifest.entry(index);
    const path = copy
      ? manifest.span(index).path
      : index < manifest.corpora[0].end
        ? name
        : resolve(manifest.rootOf(index), name);
    return `${pathCell(path)}\t${samples}${offset === undefined ? '' : `\t${offset}`}\n`;
  };
  writeAtomically(manifestFiles(expDir).fairseq(split), (write) => {
    for (const batch of batched(`${manifest.root}\n`, manifest.lengths.keys(), line)) write(batch);
  });
}

export function writeLeftOut(expDir: string, leftOut: LeftOut[]): void {
  const line = ({ name, reason }: LeftOut): string =>
    `${escapeFormula(quoteName(name))}\t${escapeFormula(reason.replace(/[\p{Cc}\uFFFD]/gu, ' '))}\n`;
  writeAtomically(manifestFiles(expDir).leftOut, (write) => {
    for (const batch of batched('name\treason\n', leftOut, line)) write(batch);
  });
}

/** Whether a file of `lines` lines is there to its end. */
export function isWhole(path: string, lines: number): boolean {
  const bytes = existsSync(path) ? explained(path, () => readFileSync(path)) : Buffer.alloc(0);
  let count = 0;
  for (let at = bytes.indexOf('\n'); at >= 0; at = bytes.indexOf('\n', at + 1)) count++;
  return count >= lines;
}
