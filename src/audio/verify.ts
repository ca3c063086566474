// Holds a recording that is read in place to the checksum that it had when it was listed and labelled.

import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { codeOf } from '../support/errors.js';
import { statOf } from '../support/paths.js';
import { type AudioPlace, BadAudioError } from './audio-file.js';
import { measureAudio } from './check.js';

export interface Expected {
  checksum: number;
  /** When it was listed, in milliseconds. A file that nothing has touched since then is not decoded. */
  since: number;
  /** The file in which threads, ranks and later runs share what they have found, and the number of its buckets. */
  verdicts: { path: string; buckets: number };
}

const SLOTS = 8;
const SLOT_BYTES = 8;

/** For an experiment folder that cannot be written. */
const unshared = new Map<string, boolean>();

/** Decodes the whole recording, once for each time that its file is touched. Throws BadAudioError if it differs. */
export async function verifyAudio(place: AudioPlace, { checksum, since, verdicts }: Expected): Promise<void> {
  const touched = lastTouched(place.path);
  if (touched < since) return;
  const key = JSON.stringify([place.path, place.range?.start, touched, checksum]);
  const digest = createHash('sha256').update(key).digest();
  let same = unshared.get(key) ?? withBucket(verdicts, digest, (bucket) => bucket.recall());
  if (same === undefined) {
    const found = (await measureAudio(place)).checksum === checksum;
    if (!withBucket(verdicts, digest, (bucket) => bucket.keep(found))) unshared.set(key, found);
    same = found;
  }
  if (!same) throw new BadAudioError(place, 'it has changed since the manifests were made');
}

/** Unlike the time of writing, that of the last change also tells of a file that was moved here. 0 if it is gone. */
export function lastTouched(path: string): number {
  return statOf(path)?.ctimeMs ?? 0;
}

interface Bucket {
  recall(): boolean | undefined;
  keep(same: boolean): true;
}

/**
 * The verdicts are a hash table on disk, so that millions of them take no memory. A slot has 7 bytes of the key's
 * digest, and 1 for "the same" or 2 for "changed". Writers take no lock, since a lost verdict is only found again.
 */
function withBucket<T>(
  { path, buckets }: Expected['verdicts'],
  digest: Buffer,
  use: (bucket: Bucket) => T,
): T | undefined {
  let descriptor: number | undefined;
  try {
    const file = fs.openSync(path, fs.constants.O_RDWR | fs.constants.O_CREAT);
    descriptor = file;
    const [tag, bytes] = [digest.subarray(4, 3 + SLOT_BYTES), Buffer.alloc(SLOTS * SLOT_BYTES)];
    const start = (digest.readUInt32LE() % buckets) * bytes.length;
    fs.readSync(file, bytes, 0, bytes.length, start);
    const slots = Array.from({ length: SLOTS }, (_, i) => bytes.subarray(i * SLOT_BYTES, (i + 1) * SLOT_BYTES));
    return use({
      recall(): boolean | undefined {
        const verdict = slots.find((slot) => tag.equals(slot.subarray(0, -1)))?.at(-1);
        return verdict ? verdict === 1 : undefined;
      },
      keep(same): true {
        const free = slots.findIndex((slot) => slot.at(-1) === 0);
        const slot = free < 0 ? Date.now() % SLOTS : free;
        fs.writeSync(file, Buffer.concat([tag, Buffer.of(same ? 1 : 2)]), 0, SLOT_BYTES, start + slot * SLOT_BYTES);
        return true;
      },
    });
  } catch (error) {
    if (codeOf(error)) return undefined;
    throw error;
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}
