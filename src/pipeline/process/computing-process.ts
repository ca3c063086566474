// The entry of a computing process: it takes one job from its parent, and sends back events and the outcome.

import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { OutOfMemoryError } from '../../engine/engine.js';
import { openChosen } from '../../engine/open.js';
import { explainFileError, PretrainError } from '../../support/errors.js';
import { type ProgressEvent, STOP_SIGNALS, unlessStopped, type Validation } from '../../support/events.js';
import { appendToFile, keepInPlace } from '../../support/files.js';
import { layout } from '../../support/layout.js';
import { bundledPath } from '../../support/package.js';
import type { FromRank, Job, ToRank } from './compute.js';
import { ignoreHangUp, outliveTerminal } from './hang-up.js';

const PROGRESS_INTERVAL_MS = 100;

let answer: ((metrics: Record<string, number>) => void) | undefined;
const stop = new AbortController();
for (const signal of STOP_SIGNALS) process.on(signal, () => stop.abort(signal));
// Only the parent knows whether a hang-up means a stop, and it passes that on.
ignoreHangUp();
outliveTerminal();
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
process.on('message', async (message: ToRank) => {
  if ('stop' in message) stop.abort(message.stop);
  else if ('ownMetrics' in message) answer?.(message.ownMetrics);
  else process.send?.(await outcomeOf(message.job, message.hasHook), () => process.exit(0));
});

/** The caller's hook lives in the parent. */
function askParent(validation: Validation): Promise<Record<string, number>> {
  return new Promise((resolve) => {
    answer = resolve;
    process.send?.({ validation } satisfies FromRank, () => {});
  });
}

async function outcomeOf(job: Job, hasHook: boolean): Promise<FromRank> {
  const log = logger(job);
  try {
    const monitor = { signal: stop.signal, report: reporter(log), onValidation: hasHook ? askParent : undefined };
    const stage = (await import(pathToFileURL(bundledPath(job.module)).href))[job.name];
    // Ranks may wait for each other for minutes, and must still heed a stop.
    const context = await unlessStopped(openChosen(job.choice, job.meeting, monitor), monitor);
    // By now rank 0 has made it.
    if (job.expDir !== undefined) keepInPlace(job.expDir);
    return { result: (await stage(job.options, context)) ?? null };
  } catch (thrown) {
    const error = forTheUser(thrown);
    log(error instanceof PretrainError ? error.message : `${error.stack}`);
    return { error: { name: error.name, message: error.message, stack: error.stack } };
  }
}

function forTheUser(thrown: unknown): Error {
  if (thrown instanceof OutOfMemoryError) {
    const remedy = 'Use a smaller model or a device with more memory, or end the other programs on it.';
    return new PretrainError(`The device's memory ran out (${thrown.message.split('\n')[0].slice(0, 200)}). ${remedy}`);
  }
  const error = explainFileError(thrown);
  return error instanceof Error ? error : new Error(String(error));
}

function reporter(log: (text: string) => void): (event: ProgressEvent) => void {
  let last = { task: '', time: 0 };
  return (event) => {
    if ('message' in event) {
      log(event.type === 'warning' ? `warning: ${event.message}` : event.message);
    } else if (event.type === 'progress') {
      const time = performance.now();
      if (event.task === last.task && event.done !== event.total && time - last.time < PROGRESS_INTERVAL_MS) return;
      last = { task: event.task, time };
    }
    process.send?.({ event } satisfies FromRank, () => {});
  };
}

function logger({ expDir, meeting }: Job): (text: string) => void {
  return (text) => {
    if (expDir === undefined) return;
    try {
      const log = join(layout.logs(expDir), `rank-${meeting?.rank ?? 0}.log`);
      appendToFile(log, `${new Date().toISOString()} ${text}\n`);
    } catch {
      // A full disk must be reported by the write that matters, not by its log line.
    }
  };
}
