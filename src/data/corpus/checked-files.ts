// Checks many audio files on all cores, and converts those that training cannot read in place.
import { createHash } from 'node:crypto';
import { once, setMaxListeners } from 'node:events';
import fs from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { Findings } from '../../audio/check.js';
import { PretrainError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { removeLeftovers } from '../../support/files.js';
import { packagePath } from '../../support/package.js';
import { quoteName } from '../manifest.js';
import { Journal, readJournal, stampOf } from './check-journal.js';
import type { CheckReply, FileToCheck } from './check-worker.js';
import { checkRoomForCopies } from './disk-space.js';

/** What was found in each file of a list, by its place in the list. */
export class CheckedFiles {
  /** At 16 kHz; 0 for a bad file. */
  readonly samples: Uint32Array;
  readonly silentSamples: Uint32Array;
  readonly checksums: Uint32Array;
  readonly reasons = new Map<number, string>();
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

  keep(index: number, { samples, silentSamples, checksum, copied }: Findings): void {
    this.samples[index] = samples;
    this.silentSamples[index] = silentSamples;
    this.checksums[index] = checksum;
    this.copied[index] = Number(copied);
  }
}

interface Job {
  /** No two alike. */
  keys: readonly string[];
  pathOf(index: number): string;
  cacheDir: string;
  journal: string;
}

export async function checkFiles(job: Job, monitor: Monitor): Promise<CheckedFiles> {
  const checked = new CheckedFiles(job.keys);
  await recall(job, checked, monitor);
  const pending = Uint32Array.from(job.keys.keys()).filter((index) => checked.samples[index] === 0);
  if (pending.length === 0) return checked;
  if (fs.existsSync(job.cacheDir)) removeLeftovers(job.cacheDir, 1);
  await checkRoomForCopies(pending.length, (i) => job.pathOf(pending[i]), job.cacheDir, monitor);
  await checkInThreads(job, pending, checked, monitor);
  return checked;
}

/** Spread over 256 folders, and free of whatever the user's name contains. */
function copyName(key: string): string {
  const digest = createHash('sha256').update(JSON.stringify(key)).digest('hex');
  return `${digest.slice(0, 2)}/${digest.slice(2, 20)}.wav`;
}

async function recall(job: Job, checked: CheckedFiles, monitor: Monitor): Promise<void> {
  let places: Map<string, number> | undefined;
  let count = 0;
  for (const entry of readJournal(job.journal)) {
    places ??= new Map(job.keys.map((key, index) => [key, index]));
    const index = places.get(entry.key);
    if (++count % 1000 === 0) await stopIfAsked(monitor);
    if (index === undefined || entry.stamp !== stampOf(job.pathOf(index))) continue;
    if (!entry.copied || fs.existsSync(join(job.cacheDir, copyName(entry.key)))) checked.keep(index, entry);
  }
}

async function checkInThreads(job: Job, pending: Uint32Array, checked: CheckedFiles, monitor: Monitor): Promise<void> {
  const total = job.keys.length;
  const journal = new Journal(job.journal);
  const workers = Array.from(
    { length: Math.min(availableParallelism(), Math.ceil(pending.length / 2)) },
    () => new Worker(packagePath('dist/data/corpus/check-worker.js'), { execArgv: [] }),
  );
  let next = 0;
  let done = total - pending.length;
  let ended = false;

  async function feed(worker: Worker): Promise<void> {
    while (next < pending.length) {
      const index = pending[next++];
      const [key, path] = [job.keys[index], job.pathOf(index)];
      const stamp = stampOf(path);
      // fairseq's manifests cannot hold an odd name, so such a file is read from a copy.
      const request: FileToCheck = {
        path,
        copy: join(job.cacheDir, copyName(key)),
        alwaysCopy: quoteName(key) !== key,
      };
      worker.postMessage(request);
      const [reply] = (await once(worker, 'message', { signal: monitor.signal })) as [CheckReply];
      if (ended) return;
      if ('failure' in reply) throw new PretrainError(reply.failure);
      if ('reason' in reply) {
        checked.reasons.set(index, reply.reason);
      } else {
        checked.keep(index, reply.findings);
        journal.add({ key, stamp, ...reply.findings });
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
    journal.close();
    await Promise.all(workers.map((worker) => worker.terminate()));
  }
}
