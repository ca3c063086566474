// Checks many audio files on all cores, and converts those that training cannot read in place.

import { once, setMaxListeners } from 'node:events';
import fs from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { BadAudioError } from '../../audio/audio-file.js';
import type { Findings } from '../../audio/check.js';
import { WAV_HEADER_BYTES } from '../../audio/wav-writer.js';
import { sha256 } from '../../support/digest.js';
import { PretrainError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { removeLeftovers } from '../../support/files.js';
import { appendBatch, readBatches } from '../../support/journal.js';
import { bundledPath } from '../../support/package.js';
import { stampOf } from '../../support/paths.js';
import { quoteName } from '../manifest.js';
import type { StoredAudio } from '../sources/stored-audio.js';
import { unpack } from '../sources/unpack.js';
import type { CheckReply, FileToCheck } from './check-worker.js';
import { checkRoomForCopies } from './disk-space.js';

/** What was found in each file of a list, by its place in the list. */
export class CheckedFiles {
  /** At 16 kHz; 0 for a bad file. */
  readonly samples: Uint32Array;
  readonly silentSamples: Uint32Array;
  readonly checksums: Uint32Array;
  readonly reasons = new Map<number, string>();
  readonly remarks = new Map<number, string>();
  private readonly copied: Uint8Array;

  /** A file's key names it wherever its corpus lies. */
  constructor(readonly keys: readonly string[]) {
    this.samples = new Uint32Array(keys.length);
    this.silentSamples = new Uint32Array(keys.length);
    this.checksums = new Uint32Array(keys.length);
    this.copied = new Uint8Array(keys.length);
  }

  /** The converted copy, relative to the cache, if the file has one. */
  copy(index: number): string | undefined {
    return this.copied[index] ? copyName(this.keys[index]) : undefined;
  }

  keep(index: number, { samples, silentSamples, checksum, copied, remark }: Findings): void {
    if (remark) this.remarks.set(index, remark);
    this.samples[index] = samples;
    this.silentSamples[index] = silentSamples;
    this.checksums[index] = checksum;
    this.copied[index] = Number(copied);
  }
}

/** A line of the journal, by which an interrupted check goes on. A file whose stamp has changed is checked again. */
type Checked = Findings & { key: string; stamp: string };

interface Job {
  /** No two alike. */
  keys: readonly string[];
  /** Packed recordings come in the order of their archives. */
  audioOf(index: number): StoredAudio;
  /** The copy that a recording must be given, relative to the cache. By default it gets one if it needs it. */
  copyOf?(index: number): string | undefined;
  cacheDir: string;
  journal: string;
}

export async function checkFiles(job: Job, monitor: Monitor): Promise<CheckedFiles> {
  const checked = new CheckedFiles(job.keys);
  await recall(job, checked, monitor);
  const pending = Uint32Array.from(job.keys.keys()).filter((index) => checked.samples[index] === 0);
  if (pending.length === 0) return checked;
  if (fs.existsSync(job.cacheDir)) removeLeftovers(job.cacheDir, 1);
  await checkRoomForCopies(pending.length, (i) => job.audioOf(pending[i]), job.cacheDir, monitor);
  await checkInThreads(job, pending, checked, monitor);
  return checked;
}

/** Spread over 256 folders, and free of whatever the user's name contains. */
function copyName(key: string): string {
  const digest = sha256(JSON.stringify(key));
  return `${digest.slice(0, 2)}/${digest.slice(2, 20)}.wav`;
}

/** False for a copy that is lost or cut. */
export function holdsSamples(copy: string, samples: number): boolean {
  const size = fs.statSync(copy, { throwIfNoEntry: false })?.size ?? 0;
  return size >= WAV_HEADER_BYTES + 2 * samples;
}

async function recall(job: Job, checked: CheckedFiles, monitor: Monitor): Promise<void> {
  let places: Map<string, number> | undefined;
  let count = 0;
  for (const entry of readBatches<Checked>(job.journal)) {
    places ??= new Map(job.keys.map((key, index) => [key, index]));
    const index = places.get(entry.key);
    if (++count % 1000 === 0) await stopIfAsked(monitor);
    if (index === undefined || entry.stamp !== stampOf(job.audioOf(index).path)) continue;
    const copy = join(job.cacheDir, job.copyOf?.(index) ?? copyName(entry.key));
    if (!entry.copied || holdsSamples(copy, entry.samples)) checked.keep(index, entry);
  }
}

async function checkInThreads(job: Job, pending: Uint32Array, checked: CheckedFiles, monitor: Monitor): Promise<void> {
  const total = job.keys.length;
  // Even if no file is good: by its journal, a folder is known as an experiment.
  appendBatch(job.journal, []);
  const workers = Array.from(
    { length: Math.min(availableParallelism(), Math.ceil(pending.length / 2)) },
    () => new Worker(bundledPath('data/corpus/check-worker'), { execArgv: [] }),
  );
  let next = 0;
  let done = total - pending.length;
  let ended = false;

  async function feed(worker: Worker): Promise<void> {
    while (next < pending.length) {
      const index = pending[next++];
      const [key, audio, copy] = [job.keys[index], job.audioOf(index), job.copyOf?.(index)];
      const stamp = stampOf(audio.path);
      // fairseq's manifests cannot hold an odd name, so such a file is read from a copy.
      const alwaysCopy = Boolean(copy || audio.packed) || quoteName(key) !== key;
      const reply = await ask(worker, { audio, copy: join(job.cacheDir, copy ?? copyName(key)), alwaysCopy }, monitor);
      if (ended) return;
      if ('failure' in reply) throw new PretrainError(reply.failure);
      if ('reason' in reply) {
        checked.reasons.set(index, reply.reason);
      } else {
        checked.keep(index, reply.findings);
        appendBatch(job.journal, [{ key, stamp, ...reply.findings }]);
      }
      monitor.report({ type: 'progress', task: 'Checking audio', done: ++done, total, unit: 'files' });
    }
  }

  try {
    setMaxListeners(0, monitor.signal);
    await Promise.all(workers.map(feed));
  } catch (error) {
    await stopIfAsked(monitor);
    throw error;
  } finally {
    ended = true;
    await Promise.all(workers.map((worker) => worker.terminate()));
  }
}

async function ask(worker: Worker, file: FileToCheck, { signal }: Monitor): Promise<CheckReply> {
  try {
    const bytes = await unpack(file.audio);
    // A view would take its whole buffer along.
    worker.postMessage({ ...file, bytes: bytes && new Uint8Array(bytes) });
  } catch (error) {
    if (error instanceof BadAudioError) return { reason: error.reason };
    throw error;
  }
  return (await once(worker, 'message', { signal }))[0];
}
