// Writes the files of the manifests folder as streams.
import { createHash } from 'node:crypto';
import { PretrainError } from '../support/errors.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { AtomicFile, writeAtomically } from '../support/files.js';
import { SAMPLE_RATE } from '../support/frames.js';
import type { Split } from '../support/layout.js';
import { ENTRIES_HEADER, type Entry, formatEntry, quoteName, type StoredManifest } from './manifest.js';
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
  for (const batch of batched(ENTRIES_HEADER, entries, formatEntry)) hash.update(batch);
  return hash.digest('hex');
}

/** Writes both splits' entries and what was left out, and gives their part of the snapshot. */
export async function recordSplits(
  expDir: string,
  splits: Record<Split, { root: string; entries: Iterable<Entry> }>,
  leftOut: LeftOut[],
  monitor: Monitor,
): Promise<Snapshot['splits']> {
  const record = async (split: Split): Promise<Snapshot['splits'][Split]> => ({
    root: placeOf(expDir, splits[split].root),
    ...(await writeEntries(expDir, split, splits[split].entries, monitor)),
  });
  writeLeftOut(expDir, leftOut);
  return { train: await record('train'), valid: await record('valid') };
}

async function writeEntries(
  expDir: string,
  split: Split,
  entries: Iterable<Entry>,
  monitor: Monitor,
): Promise<SplitTotals & { fingerprint: string }> {
  const lengths: number[] = [];
  let [files, converted, bytes] = [0, 0, 0];
  let previous: string | undefined;
  const counted = (entry: Entry): string => {
    lengths.push(entry.samples);
    if (entry.name !== previous) files++;
    if (entry.name !== previous && entry.copy) converted++;
    previous = entry.name;
    return formatEntry(entry);
  };
  const hash = createHash('sha256');
  const file = new AtomicFile(manifestFiles(expDir).entries(split));
  try {
    for (const batch of batched(ENTRIES_HEADER, entries, counted)) {
      const data = Buffer.from(batch);
      bytes += data.length;
      if (bytes > LARGEST_BYTES) {
        throw new PretrainError(`The ${split} manifest passes 2 GB, the limit. Use fewer files, or longer segments.`);
      }
      file.write(data);
      hash.update(data);
      await stopIfAsked(monitor);
    }
    file.commit();
  } finally {
    file.discard();
  }
  const sorted = Uint32Array.from(lengths).sort();
  return {
    fingerprint: hash.digest('hex'),
    utterances: sorted.length,
    files,
    converted,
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
    return `${copy ? manifest.span(index).path : name}\t${samples}${offset === undefined ? '' : `\t${offset}`}\n`;
  };
  writeAtomically(manifestFiles(expDir).fairseq(split), (write) => {
    for (const batch of batched(`${manifest.root}\n`, manifest.lengths.keys(), line)) write(batch);
  });
}

export function writeLeftOut(expDir: string, leftOut: LeftOut[]): void {
  const line = ({ name, reason }: LeftOut): string =>
    `${quoteName(name)}\t${reason.replace(/[\p{Cc}\uFFFD]/gu, ' ')}\n`;
  writeAtomically(manifestFiles(expDir).leftOut, (write) => {
    for (const batch of batched('name\treason\n', leftOut, line)) write(batch);
  });
}
