// Fine-tuning for speech recognition, from transcribed audio to an exported model. The same call continues it.
import { FINETUNE_SETTINGS, type FinetuneOptions } from '../../settings/finetune.js';
import { readRequest } from '../../settings/request.js';
import { withDefaults } from '../../settings/table.js';
import { layout } from '../../support/layout.js';
import type { TrainingControl } from '../process/compute.js';
import { exportRun } from '../run/export.js';
import { launchRun } from '../run/launch.js';
import { countParameters } from '../run/model.js';
import { planFinetuning } from './plan.js';
import type { FinetuneForecast, FinetuneJob, FinetuneResult } from './stage.js';

/** Gives nothing on a machine that does not have rank 0. */
export function finetune(
  options: FinetuneOptions & { dryRun: true },
  control?: TrainingControl,
): Promise<FinetuneForecast | undefined>;
export function finetune(options: FinetuneOptions, control?: TrainingControl): Promise<FinetuneResult | undefined>;
export async function finetune(
  options: FinetuneOptions,
  control: TrainingControl = {},
): Promise<FinetuneResult | FinetuneForecast | undefined> {
  const request = readRequest(FINETUNE_SETTINGS, options, 'finetune');
  const settings = withDefaults(FINETUNE_SETTINGS, { ...request.explicit.all, expDir: request.expDir });
  return launchRun(request, 'finetune', settings, control, async (launched) => {
    // As in pretraining, several machines meet before the data is read, and one alone reads it first.
    const plan = launched.alone ? await planFinetuning(request, launched.size, launched) : undefined;
    const job: FinetuneJob = { request, plan, command: process.argv.slice(2) };
    const result = await launched.onRanks<FinetuneResult | FinetuneForecast>(
      'pipeline/finetune/stage',
      'runFinetuning',
      job,
      plan && countParameters(plan.description),
    );
    if (!launched.leads) return undefined;
    if ('forecast' in result) return result;
    const run = layout.run(request.expDir, 'finetune');
    return { ...result, exports: await exportRun(run, result.best.checkpoint, settings.export, launched) };
  });
}
