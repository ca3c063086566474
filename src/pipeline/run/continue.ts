// One training run in its folder, for any task: find where it stands, continue it, and say how it ended.
import type { Context } from '../../engine/context.js';
import { onLeader } from '../../engine/ranks.js';
import { judge, type Status } from '../../evaluate/verdict.js';
import { readMetrics } from '../../formats/metrics-log.js';
import { batchesPerUpdate, type LoopSettings, type MachineSettings } from '../../settings/common.js';
import { formatCount } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { checkpointSteps, layout } from '../../support/layout.js';
import { newestWholeStep, readState } from '../../train/checkpoints.js';
import type { Task } from '../../train/task.js';
import { train } from '../../train/trainer.js';
import { checkpointsUsedForLabels } from '../label/request.js';
import { verdictSchedule, writeReport } from '../report.js';

export interface RunResult {
  checkpoint: string;
  verdict: Status;
  /** The last validation's line of metrics.jsonl. */
  validation?: Record<string, unknown>;
}

/** On a CPU, larger pieces are no faster. A GPU's shrink by themselves if they do not fit. */
const SECONDS_PER_PIECE = { cpu: 16, cuda: 100 };

/** `openTask` is not called for a run that has finished. */
export async function continueRun(
  run: string,
  title: string,
  settings: LoopSettings & MachineSettings & { expDir: string },
  openTask: () => Promise<Task>,
  context: Context,
): Promise<RunResult> {
  const { expDir, maxUpdates } = settings;
  const { from, finished } = await onLeader(context.ranks, () => ({
    from: newestWholeStep(run, maxUpdates, context),
    finished: isFinished(run, maxUpdates),
  }));
  if (finished) {
    context.report({ type: 'note', message: `${title} is finished: ${formatCount(maxUpdates, 'update')}.` });
  } else {
    if (from > 0) context.report({ type: 'note', message: `${title} continues from update ${formatCount(from)}.` });
    const task = await openTask();
    try {
      const options = {
        ...{ ...settings, run, title, from },
        batchesPerUpdate: batchesPerUpdate(settings),
        pieceSamples: pieceSamples(settings, context),
        keptCheckpoints: () => checkpointsUsedForLabels(expDir),
        afterValidation: async () => void (await writeReport(expDir)),
      };
      await train(task, options, context);
    } finally {
      task.close();
    }
  }
  const records = readMetrics(run);
  return {
    checkpoint: layout.checkpoint(run, maxUpdates),
    verdict: judge(records, verdictSchedule(settings)).status,
    validation: records.findLast(({ split }) => split === 'valid'),
  };
}

export function isFinished(run: string, maxUpdates: number): boolean {
  return checkpointSteps(run).includes(maxUpdates) && readState(layout.checkpoint(run, maxUpdates)).score !== undefined;
}

export function pieceSamples({ secondsPerPiece }: MachineSettings, { engine }: Context): number {
  return SAMPLE_RATE * (secondsPerPiece ?? SECONDS_PER_PIECE[engine.info.device]);
}
