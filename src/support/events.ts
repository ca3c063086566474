// How work tells its caller what is going on, and learns that it should stop.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { StoppedError } from './errors.js';

export type ProgressEvent =
  | { type: 'note' | 'warning'; message: string }
  /** Kept in the log file, and shown only with --debug. */
  | { type: 'detail'; message: string }
  /** A line of the result, for stdout. */
  | { type: 'output'; message: string }
  /** Cheap to send for every item. `total` is absent while unknown; `done === total` ends the task. */
  | {
      type: 'progress';
      task: string;
      done: number;
      total?: number;
      unit: string;
      status?: string;
      secondsLeft?: number;
    }
  /** A row of metrics.jsonl, sent as it is written. */
  | {
      type: 'metrics';
      /** The run's folder within the experiment: iteration-N, or finetune. */
      run: string;
      /** Absent in fine-tuning. */
      iteration?: number;
      step: number;
      split: 'train' | 'valid';
      /** In seconds since 1970. */
      time: number;
      /** A value that was not finite is NaN. */
      metrics: Record<string, number>;
    };

/** Schedulers warn with SIGUSR1, which unhandled would open Node's debugger. SIGHUP is in hang-up.ts. */
export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGUSR1'] as const;

export interface Validation {
  /** The checkpoint of this step, already saved. */
  checkpoint: string;
  step: number;
  /** What the validation has measured, by the names in metrics.jsonl. */
  metrics: Record<string, number>;
}

export type ValidationHook = (
  validation: Validation,
) => Record<string, number> | undefined | Promise<Record<string, number> | undefined>;

export interface Monitor {
  /** The caller's own metrics. Asked on rank 0. */
  onValidation?: ValidationHook;
  report(event: ProgressEvent): void;
  readonly signal: AbortSignal;
}

/** For work whose messages would only repeat or distract. It can still be stopped. */
export function silent({ signal }: Monitor): Monitor {
  return { signal, report: () => {} };
}

/** The same, but that its progress is shown. */
export function progressOnly<Watcher extends Monitor>(monitor: Watcher): Watcher {
  return { ...monitor, report: (event: ProgressEvent) => event.type === 'progress' && monitor.report(event) };
}

/** Lets signals and messages in, then throws if the work should stop. Call it wherever stopping loses little. */
export async function stopIfAsked({ signal }: Pick<Monitor, 'signal'>): Promise<void> {
  await nextTurn();
  if (signal.aborted) throw new StoppedError(`Stopped (${stopReason(signal)}). Run the same command to continue.`);
}

/** Waits for something that cannot itself be stopped, but no longer than until a stop is asked for. */
export async function unlessStopped<T>(work: Promise<T>, { signal }: Pick<Monitor, 'signal'>): Promise<T> {
  let onAbort = (): void => {};
  const stopped = new Promise<never>((_, reject) => {
    onAbort = () => void stopIfAsked({ signal }).catch(reject);
  });
  if (signal.aborted) onAbort();
  signal.addEventListener('abort', onAbort);
  try {
    return await Promise.race([work, stopped]);
  } finally {
    signal.removeEventListener('abort', onAbort);
  }
}

export function stopReason(signal: AbortSignal): string {
  return typeof signal.reason === 'string' ? signal.reason : 'on request';
}
