// What every command that writes to an experiment shares: the folder's lock, the time limit, and its ranks.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { chooseEngine, type EngineOptions } from '../../engine/choose.js';
import type { MachineSettings } from '../../settings/common.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { removeIfEmpty } from '../../support/files.js';
import { layout } from '../../support/layout.js';
import { Lock, tryLock } from '../../support/lock.js';
import { monitorOf, runJobs, type TrainingControl } from './compute.js';
import { placeRanks } from './placement.js';

export interface Launch extends Monitor {
  /** All ranks, on all machines. */
  readonly size: number;
  /** Whether rank 0 is among this call's. Only then does it hold the lock, and may it write. */
  readonly leads: boolean;
  /** Whether this call starts every rank, so that none is waiting for it. */
  readonly alone: boolean;
  /** Runs a stage on this call's ranks, and gives the first one's result. */
  onRanks<Result>(module: string, name: string, options: object, trainedParameters?: number): Promise<Result>;
  /** Runs a stage in one process, in float32. */
  onOne<Result>(module: string, name: string, options: object): Promise<Result>;
}

export interface LaunchSettings extends MachineSettings {
  expDir: string;
  maxTime?: number;
}

export async function launch<Result>(
  settings: LaunchSettings,
  control: TrainingControl,
  work: (launch: Launch) => Promise<Result>,
): Promise<Result> {
  const { expDir, maxTime } = settings;
  const engine = engineOptions(settings);
  const { meetings, size, launcher } = await placeRanks(settings);
  const leads = (meetings[0]?.rank ?? 0) === 0;
  const timeUp = new AbortController();
  const timer = maxTime ? setTimeout(() => timeUp.abort('--max-time'), 1000 * maxTime) : undefined;
  const signal = AbortSignal.any([timeUp.signal, ...(control.signal ? [control.signal] : [])]);
  // Under a launcher every rank has a parent of its own, and they would all say the same.
  const monitor = monitorOf({ ...control, signal, onProgress: leads || !launcher ? control.onProgress : undefined });
  const local = settings.gpus ?? settings.ranks;
  if (launcher && local !== undefined && local !== (meetings[0]?.localSize ?? 1)) {
    const message = `${launcher} has started the ranks, so --${settings.gpus ? 'gpus' : 'ranks'} ${local} starts none.`;
    monitor.report({ type: 'warning', message });
  }

  const existed = existsSync(expDir);
  let lock: Lock | undefined;
  try {
    lock = leads ? await lockExperiment(expDir, monitor) : undefined;
    const logFolder = layout.logs(expDir);
    return await work({
      ...{ ...monitor, size, leads },
      alone: meetings.length === size || size === 1,
      onRanks: async (module, name, options, trainedParameters) => {
        const choice = await chooseEngine(engine, { ranks: size, trainedParameters }, monitor);
        engine.engine = choice.engine;
        const job = { module, name, options, choice, logFolder };
        return runJobs(size > 1 ? meetings.map((meeting) => ({ ...job, meeting })) : [job], monitor, lock?.lost);
      },
      onOne: async (module, name, options) => {
        const choice = await chooseEngine({ ...engine, precision: 'fp32' }, {}, monitor);
        return runJobs([{ module, name, options, choice, logFolder }], monitor, lock?.lost);
      },
    });
  } catch (error) {
    if (!lock?.lost.aborted) throw error;
    throw new PretrainError(`This run has ended, since its lock on ${expDir} was removed or taken by another run.`);
  } finally {
    clearTimeout(timer);
    lock?.release();
    // A call that was refused leaves nothing behind.
    if (lock) removeIfEmpty([join(expDir, '.lock'), ...(existed ? [] : [expDir])]);
  }
}

function engineOptions(settings: MachineSettings): EngineOptions {
  const { gpus, ranks, engine, precision, activationCheckpointing, threads, cacheDir, libtorch } = settings;
  if (gpus && ranks) throw new UsageError('--gpus is for GPUs and --ranks for the CPU. Give one of them.');
  const implied = gpus ? 'cuda' : ranks ? 'cpu' : settings.device;
  if (settings.device !== 'auto' && settings.device !== implied) {
    const [flag, other] = gpus ? ['--gpus', '--ranks'] : ['--ranks', '--gpus'];
    throw new UsageError(`${flag} does not go with --device ${settings.device}. Use ${other}.`);
  }
  return { engine, device: implied, precision, activationCheckpointing, threads, cacheDir, libtorch };
}

async function lockExperiment(expDir: string, monitor: Monitor): Promise<Lock> {
  const found = await tryLock(join(expDir, '.lock'), monitor);
  if (found instanceof Lock) return found;
  throw new PretrainError(
    `${expDir} is in use by another run (process ${found.pid} on ${found.host}). Stop that one, or use another --exp-dir.`,
  );
}
