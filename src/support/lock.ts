// A lock on a folder that a killed holder does not keep, even one on another machine that shares the disk.
//
// The holder is whoever created the highest-numbered file in the lock's folder, so of two who find it abandoned
// only one takes it over. The holder counts up in that file; others watch the count, and need no common clock.

import fs from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, explainFileError } from './errors.js';
import { type Monitor, stopIfAsked } from './events.js';
import { explained, makeFolder } from './files.js';
import { parseObject } from './json.js';

const BEAT_MS = 1000;
const SILENT_BEATS = 15;
const POLL_MS = 200;

export interface Holder {
  host: string;
  pid: number;
  /** The kernel's boot and the pid namespace: where these are ours, the pid can be looked up. */
  system?: string;
  /** Tells the process from a later one with the same pid. */
  started?: string;
}

export class Lock {
  private readonly timer: NodeJS.Timeout;
  private readonly loss = new AbortController();
  /** Fires if another process took the lock while this one was suspended, or if the folder has gone. */
  readonly lost: AbortSignal = this.loss.signal;

  constructor(
    private readonly folder: string,
    private readonly number: number,
    private readonly descriptor: number,
  ) {
    const holder: Holder = { host: hostname(), pid: process.pid, system: system(), started: startTime(process.pid) };
    let beats = 0;
    const beat = (): void => {
      fs.writeSync(descriptor, JSON.stringify({ ...holder, beats: beats++ }), 0);
      fs.fdatasyncSync(descriptor);
    };
    explained(folder, beat);
    this.timer = setInterval(() => {
      try {
        const named = fs.statSync(join(folder, String(number)), { throwIfNoEntry: false });
        if (named?.ino !== fs.fstatSync(descriptor).ino || newest(folder) > number) this.loss.abort();
        else beat();
      } catch {
        // A disk that fails for a moment costs a beat. One that stays so is reported by the work itself.
      }
    }, BEAT_MS).unref();
  }

  release(): void {
    clearInterval(this.timer);
    fs.closeSync(this.descriptor);
    if (!this.lost.aborted) fs.rmSync(join(this.folder, String(this.number)), { force: true });
  }
}

/** The lock, or the living process that holds it. */
export async function tryLock(folder: string, monitor: Monitor): Promise<Lock | Holder> {
  makeFolder(folder);
  for (;;) {
    const last = newest(folder);
    const holder = last > 0 && (await livingHolder(join(folder, String(last)), monitor));
    if (holder) return holder;
    if (newest(folder) !== last) continue;
    try {
      const lock = new Lock(folder, last + 1, fs.openSync(join(folder, String(last + 1)), 'wx'));
      for (const old of numbers(folder)) if (old <= last) fs.rmSync(join(folder, String(old)), { force: true });
      return lock;
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw explainFileError(error, folder);
    }
  }
}

/** Waits for any holder, and says once that it is `doing` this. */
export async function waitForLock(folder: string, doing: string, monitor: Monitor): Promise<Lock> {
  for (let told = false; ; ) {
    const outcome = await tryLock(folder, monitor).catch((error) => {
      // The holder has just finished, and removed the folder.
      if (![error, error.cause].some((cause) => codeOf(cause) === 'ENOENT')) throw error;
    });
    if (outcome instanceof Lock) return outcome;
    if (outcome && !told) {
      const message = `Waiting for process ${outcome.pid} on ${outcome.host}, which is ${doing}.`;
      monitor.report({ type: 'note', message });
      told = true;
    }
    await sleep(POLL_MS);
    await stopIfAsked(monitor);
  }
}

async function livingHolder(path: string, monitor: Monitor): Promise<Holder | undefined> {
  let first: string | undefined;
  for (let waited = 0; waited <= SILENT_BEATS * BEAT_MS; waited += 100) {
    let text: string;
    try {
      text = fs.readFileSync(path, 'utf8');
    } catch {
      return undefined;
    }
    const holder = parseObject(text) as Holder | undefined;
    if (holder?.system && holder.system === system()) {
      return startTime(holder.pid) === holder.started ? holder : undefined;
    }
    first ??= text;
    if (holder && text !== first) return holder;
    if (holder && waited === 2 * BEAT_MS) {
      const message = `A process on ${holder.host} left a lock. Watching it for ${SILENT_BEATS} s for signs of life.`;
      monitor.report({ type: 'note', message });
    }
    await sleep(100);
    await stopIfAsked(monitor);
  }
  return undefined;
}

function numbers(folder: string): number[] {
  return fs.readdirSync(folder).map(Number).filter(Number.isInteger);
}

function newest(folder: string): number {
  return Math.max(0, ...numbers(folder));
}

function system(): string | undefined {
  try {
    return `${fs.readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()} ${fs.readlinkSync('/proc/self/ns/pid')}`;
  } catch {
    return undefined;
  }
}

/** Undefined for a process that has ended, reaped or not. */
function startTime(pid: number): string | undefined {
  try {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, 'utf8');
    const [state, ...fields] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return state === 'Z' ? undefined : fields[18];
  } catch {
    return undefined;
  }
}
