// Running a stage in computing processes, one for each local rank. libtorch needs an environment set before the
// process starts, and the caller's event loop stays free for progress and signals while a step computes.
import { type ChildProcess, fork } from 'node:child_process';
import { chooseEngine, type EngineChoice, type EngineOptions, environmentFor } from '../../engine/choose.js';
import { type Meeting, RankLostError } from '../../engine/ranks.js';
import { PretrainError, StoppedError, UsageError } from '../../support/errors.js';
import {
  type Monitor,
  type ProgressEvent,
  STOP_SIGNALS,
  stopIfAsked,
  stopReason,
  type Validation,
  type ValidationHook,
} from '../../support/events.js';
import { bundledPath } from '../../support/package.js';

export interface Control {
  /** Stops the work with its progress saved. The call then throws a StoppedError. */
  signal?: AbortSignal;
  onProgress?(event: ProgressEvent): void;
}

export interface TrainingControl extends Control {
  /** Called after each validation, while training waits. The numbers that it gives are logged with that validation's. */
  onValidation?: ValidationHook;
}

export interface Job {
  /** A function `(options, context)`, by its module and exported name. scripts/bundle.js looks for such strings. */
  module: string;
  name: string;
  options: object;
  choice: EngineChoice;
  meeting?: Meeting;
  /** The experiment, where each rank keeps a log file. */
  expDir?: string;
}

export type ToRank = { job: Job; hasHook: boolean } | { stop: string } | { ownMetrics: Record<string, number> };
export type FromRank =
  | { event: ProgressEvent }
  | { validation: Validation }
  | { result: unknown }
  | { error: { name: string; message: string; stack?: string } };

type Outcome = { result: unknown } | { error: Error };

/** How long the other ranks get to end by themselves, and perhaps to name the cause, once one has failed. */
const GRACE_MS = 2000;
/** How long a job outside an experiment gets to heed a stop. It has nothing to save, and its writes survive a kill. */
const STOP_MS = 3000;

export function monitorOf({
  signal = new AbortController().signal,
  onProgress,
  onValidation,
}: TrainingControl): Monitor {
  return { signal, onValidation, report: (event) => onProgress?.(event) };
}

/** Runs a stage in one computing process. */
export async function compute<Result>(
  module: string,
  name: string,
  options: EngineOptions & object,
  control: Control = {},
): Promise<Result> {
  const monitor = monitorOf(control);
  const choice = await chooseEngine(options, {}, monitor);
  return runJobs([{ module, name, options: withSharedDescriptors(options), choice }], monitor);
}

/** /dev/stdout, or the /dev/fd/63 of a shell's `>(gzip)`, would mean something else in the computing process. */
function withSharedDescriptors(options: object): object {
  if (process.platform !== 'linux') return options;
  return JSON.parse(JSON.stringify(options), (_, value) => {
    const found = typeof value === 'string' && /^\/(?:dev\/std(in|out)|(?:dev|proc\/self)\/fd\/(\d+))$/.exec(value);
    return found ? `/proc/${process.pid}/fd/${found[2] ?? Number(found[1] === 'out')}` : value;
  });
}

/** The result of the first job. `kill` ends the processes at once, with nothing saved. */
export async function runJobs<Result>(jobs: readonly Job[], monitor: Monitor, kill?: AbortSignal): Promise<Result> {
  await stopIfAsked(monitor);
  const children = jobs.map((job) => start(job, monitor.onValidation !== undefined));
  let patience: NodeJS.Timeout | undefined;
  const stopAll = (): void => {
    if (jobs[0].expDir === undefined) patience = setTimeout(killAll, STOP_MS);
    for (const child of children) send(child, { stop: stopReason(monitor.signal) });
  };
  const killAll = (): void => {
    for (const child of children) child.kill('SIGKILL');
  };
  let deadline: NodeJS.Timeout | undefined;
  monitor.signal.addEventListener('abort', stopAll);
  kill?.addEventListener('abort', killAll);
  try {
    const outcomes = await Promise.all(
      children.map(async (child, i) => {
        let outcome = await outcomeOf(child, jobs[i], monitor, i === 0);
        // A hang-up can end it only while it is loading, before it has done anything.
        if (child.signalCode === 'SIGHUP' && !monitor.signal.aborted && !deadline) {
          children[i] = start(jobs[i], monitor.onValidation !== undefined);
          outcome = await outcomeOf(children[i], jobs[i], monitor, i === 0);
        }
        if ('error' in outcome && !(outcome.error instanceof StoppedError)) deadline ??= setTimeout(killAll, GRACE_MS);
        return outcome;
      }),
    );
    const errors = outcomes.flatMap((outcome) => ('error' in outcome ? [outcome.error] : []));
    const causes = errors.filter((error) => !(error instanceof RankLostError));
    // Another machine may have been stopped before the ranks had met.
    if (errors.length > 0 && causes.length === 0) await stopIfAsked(monitor);
    if (errors.length > 0) throw causes.find((error) => !(error instanceof StoppedError)) ?? causes[0] ?? errors[0];
    return (outcomes[0] as { result: Result }).result;
  } finally {
    clearTimeout(deadline);
    clearTimeout(patience);
    monitor.signal.removeEventListener('abort', stopAll);
    kill?.removeEventListener('abort', killAll);
  }
}

function start(job: Job, hasHook: boolean): ChildProcess {
  const child = fork(bundledPath('pipeline/process/computing-process'), {
    env: { ...process.env, ...environmentFor(job.choice) },
    execArgv: [],
    // Whatever a native library prints is not a result, so it goes to stderr.
    stdio: ['ignore', 2, 2, 'ipc'],
  });
  send(child, { job, hasHook });
  return child;
}

function send(child: ChildProcess, message: ToRank): void {
  // A process that has just ended cannot be told, and its 'close' says the rest.
  child.send(message, () => {});
}

function outcomeOf(child: ChildProcess, job: Job, monitor: Monitor, speaks: boolean): Promise<Outcome> {
  const who = job.meeting ? `Rank ${job.meeting.rank}` : 'The computing process';
  let outcome: Outcome | undefined;
  const receive = async (message: FromRank): Promise<void> => {
    if ('event' in message) {
      const { event } = message;
      if (speaks) monitor.report(event.type === 'metrics' ? withNaN(event) : event);
      else if (event.type === 'warning') monitor.report({ ...event, message: `${who}: ${event.message}` });
    } else if ('validation' in message) {
      send(child, { ownMetrics: (await monitor.onValidation?.(withNaN(message.validation))) ?? {} });
    } else {
      outcome ??= 'error' in message ? { error: revive(message.error) } : { result: message.result };
      // A thread that is blocked on a lost peer would keep the process from exiting.
      setTimeout(() => child.kill('SIGKILL'), GRACE_MS).unref();
    }
  };
  child.on('message', (message: FromRank) =>
    // What the caller's own callback throws ends the work, and comes back to the caller.
    receive(message).catch((error) => {
      outcome = { error };
      child.kill('SIGKILL');
    }),
  );
  return new Promise((resolve) => {
    child.on('error', (error) => resolve({ error }));
    child.on('close', (code, signal) => resolve(outcome ?? { error: suddenEnd(who, child, code, signal) }));
  });
}

/** Messages cross as JSON, in which a number that is not finite becomes null. */
function withNaN<T extends { metrics: Record<string, number> }>(message: T): T {
  const metrics = Object.entries(message.metrics).map(([name, value]) => [name, value ?? Number.NaN]);
  return { ...message, metrics: Object.fromEntries(metrics) };
}

function suddenEnd(who: string, child: ChildProcess, code: number | null, signal: string | null): Error {
  const again = 'the same command to continue from the last checkpoint.';
  if (child.killed) return new RankLostError(`${who} was ended because another failed. Run ${again}`);
  // These can only end it before it has begun to listen for them.
  if ([...STOP_SIGNALS, 'SIGHUP'].some((stop) => stop === signal))
    return new StoppedError(`Stopped (${signal}). Run ${again}`);
  const hint = signal === 'SIGKILL' ? ' If memory ran out, lower --seconds-per-piece or --workers.' : '';
  return new PretrainError(`${who} ${signal ? `was killed by ${signal}` : `exited with ${code}`}.${hint} Run ${again}`);
}

function revive({ name, message, stack }: { name: string; message: string; stack?: string }): Error {
  const Kind = { PretrainError, UsageError, StoppedError, RankLostError }[name] ?? Error;
  return Object.assign(new Kind(message), { stack });
}
