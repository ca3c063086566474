// What the commands that work for long share: the lock on what they write, the time limit, and their ranks.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { checkHardware, chooseEngine, type EngineOptions } from '../../engine/choose.js';
import type { ExportFormat } from '../../export/options.js';
import type { MachineSettings } from '../../settings/common.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { keepInPlace, makeFolder, movedAway, removeIfEmpty, removeLeftovers } from '../../support/files.js';
import type { RunName } from '../../support/layout.js';
import { Lock, tryLock } from '../../support/lock.js';
import { refuseForeignFiles } from '../experiment-files.js';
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
  /** An experiment is locked, and gets each rank's log. */
  expDir?: string;
  /** Another folder to lock, and the flag that chose it. */
  lock?: { folder: string; flag: string };
  maxTime?: number;
  stopAfter?: string;
  /** The run that the command begins with, and what it will export. */
  home?: RunName;
  export?: readonly ExportFormat[];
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
  const timer = maxTime ? setTimeout(() => timeUp.abort('--max-time'), 1000 * maxTime).unref() : undefined;
  const signal = AbortSignal.any([timeUp.signal, ...(control.signal ? [control.signal] : [])]);
  // Under a launcher every rank has a parent of its own, and they would all say the same.
  const monitor = monitorOf({ ...control, signal, onProgress: leads || !launcher ? control.onProgress : undefined });
  const local = settings.gpus ?? settings.ranks;
  if (launcher && local !== undefined && local !== (meetings[0]?.localSize ?? 1)) {
    const message = `${launcher} has started the ranks, so --${settings.gpus ? 'gpus' : 'ranks'} ${local} starts none.`;
    monitor.report({ type: 'warning', message });
  }

  const needs = { ranks: size, localRanks: meetings[0]?.localSize, launcher };
  // Manifests take no GPU, and may be made on a login node.
  if (settings.stopAfter !== 'manifest') await checkHardware(engine, needs);

  if (expDir !== undefined && leads) refuseForeignFiles(expDir, settings.export, settings.home);
  const guarded = settings.lock ?? (expDir === undefined ? undefined : { folder: expDir, flag: '--exp-dir' });
  const existed = guarded && existsSync(guarded.folder);
  const lock = guarded && leads ? await lockFolder(guarded, monitor) : undefined;
  const letGo = lock && expDir !== undefined ? keepInPlace(expDir) : undefined;
  try {
    if (lock && expDir !== undefined) removeLeftovers(expDir);
    return await work({
      ...{ ...monitor, size, leads },
      alone: meetings.length === size || size === 1,
      onRanks: async (module, name, options, trainedParameters) => {
        const choice = await chooseEngine(engine, { ...needs, trainedParameters }, monitor);
        engine.engine = choice.engine;
        const job = { module, name, options, choice, expDir };
        return runJobs(size > 1 ? meetings.map((meeting) => ({ ...job, meeting })) : [job], monitor, lock?.lost);
      },
      onOne: async (module, name, options) => {
        const choice = await chooseEngine({ ...engine, precision: 'fp32' }, {}, monitor);
        return runJobs([{ module, name, options, choice, expDir }], monitor, lock?.lost);
      },
    });
  } catch (error) {
    if (!lock || !guarded) throw error;
    // Whichever step noticed it first, this is the cause.
    if (expDir !== undefined && !existsSync(expDir)) throw movedAway(expDir);
    if (!lock.lost.aborted) throw error;
    throw new PretrainError(
      `This run has ended, since its lock on ${guarded.folder} was removed or taken by another run.`,
    );
  } finally {
    clearTimeout(timer);
    letGo?.();
    lock?.release();
    // A call that was refused leaves nothing behind.
    if (lock && guarded) removeIfEmpty([join(guarded.folder, '.lock'), ...(existed ? [] : [guarded.folder])]);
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

async function lockFolder({ folder, flag }: { folder: string; flag: string }, monitor: Monitor): Promise<Lock> {
  makeFolder(folder);
  const found = await tryLock(join(folder, '.lock'), monitor);
  if (found instanceof Lock) return found;
  throw new PretrainError(
    `${folder} is in use by another run (process ${found.pid} on ${found.host}). Stop that one, or use another ${flag}.`,
  );
}
