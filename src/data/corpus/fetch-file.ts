// One large file over HTTP, continued after any interruption.
import fs from 'node:fs';
import { basename, dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, PretrainError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { explained } from '../../support/files.js';
import { formatBytes } from '../../support/format.js';
import { httpGet, isBusy, requestedWaitMs } from '../../support/http.js';
import { freeBytes } from './disk-space.js';

export interface Patience {
  /** The waits between tries that fail in a row. A try that brings new bytes starts the count again. */
  waitsMs: number[];
  /** How long a connection may be silent. */
  stallMs: number;
}

const PATIENCE: Patience = { waitsMs: [1000, 2000, 4000, 8000, 16_000], stallMs: 60_000 };

class BusyError extends Error {
  constructor(
    message: string,
    readonly waitMs: number | undefined,
  ) {
    super(message);
  }
}

/** Appends to `path` whatever of `url` it lacks. The caller checks the result against a checksum. */
export async function fetchFile(url: string, path: string, monitor: Monitor, patience = PATIENCE): Promise<void> {
  let most = sizeOf(path);
  for (let failures = 0; ; failures++) {
    try {
      return await fetchRest(url, path, monitor, patience.stallMs);
    } catch (error) {
      await stopIfAsked(monitor);
      if (error instanceof PretrainError) throw error;
      const cause = messageOf((error instanceof Error && error.cause) || error) || messageOf(error);
      if (sizeOf(path) > most) [most, failures] = [sizeOf(path), 0];
      if (failures === patience.waitsMs.length) throw cannotFetch(url, cause);
      monitor.report({ type: 'warning', message: `The download of ${url} broke off (${cause}). Trying again.` });
      const waitMs = Math.max(patience.waitsMs[failures], (error instanceof BusyError && error.waitMs) || 0);
      await sleep(waitMs, undefined, { signal: monitor.signal }).catch(() => stopIfAsked(monitor));
    }
  }
}

async function fetchRest(url: string, path: string, monitor: Monitor, stallMs: number): Promise<void> {
  const connection = new AbortController();
  const hangUp = (): void => connection.abort();
  const stall = setTimeout(() => connection.abort(new Error('the server fell silent')), stallMs);
  monitor.signal.addEventListener('abort', hangUp);
  let descriptor: number | undefined;
  try {
    const present = sizeOf(path);
    // The checksum is of the bytes as stored, so no layer may decompress them.
    const headers = { 'accept-encoding': 'identity', ...(present > 0 && { range: `bytes=${present}-` }) };
    const response = await httpGet(url, headers, connection.signal);
    if (response.status === 416 && present > 0) return;
    const refusal = `the server answered ${response.status} ${response.statusText}`.trim();
    if (isBusy(response)) throw new BusyError(refusal, requestedWaitMs(response));
    if (!response.ok || !response.body) throw cannotFetch(url, refusal);

    // A server that ignores the range sends the file from its start.
    let done = response.status === 206 ? present : 0;
    const remaining = Number(response.headers.get('content-length'));
    const total = remaining ? done + remaining : undefined;
    if (total) checkRoom(url, dirname(path), 2 * total - present);
    const output = explained(path, () => fs.openSync(path, done > 0 ? 'a' : 'w'));
    descriptor = output;
    const progress = { type: 'progress', task: `Downloading ${basename(url)}`, unit: 'bytes' } as const;
    for await (const chunk of response.body) {
      explained(path, () => fs.writeFileSync(output, chunk));
      done += chunk.length;
      stall.refresh();
      monitor.report({ ...progress, done, total });
    }
    if (!total) monitor.report({ ...progress, done, total: done });
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
    clearTimeout(stall);
    monitor.signal.removeEventListener('abort', hangUp);
    hangUp();
  }
}

function checkRoom(url: string, folder: string, needed: number): void {
  const free = freeBytes(folder);
  if (needed <= free) return;
  throw new PretrainError(
    `Downloading and unpacking ${basename(url)} needs ${formatBytes(needed)} in ${folder}, and ${formatBytes(free)} ` +
      'is free. Free some space, or put --root-path on a larger disk.',
  );
}

function cannotFetch(url: string, cause: string): PretrainError {
  return new PretrainError(
    `Cannot download ${url}: ${cause}. Run the same command to continue, or fetch the file another way and put it ` +
      'in --root-path, where the same command will check and unpack it.',
  );
}

function sizeOf(path: string): number {
  return fs.statSync(path, { throwIfNoEntry: false })?.size ?? 0;
}
