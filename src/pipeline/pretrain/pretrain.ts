// The whole job, from a corpus to an exported model. Every stage skips what is already done.
import type { PretrainOptions } from '../../settings/pretrain.js';
import { type PretrainRequest, readPretrainRequest } from '../../settings/pretrain-request.js';
import type { TrainingControl } from '../process/compute.js';
import { exportRun } from '../run/export.js';
import { launchRun } from '../run/launch.js';
import { countParameters } from '../run/model.js';
import type { ChainJob, PretrainResult } from './chain.js';
import { callOf, storePlans } from './plan.js';
import { prepare } from './prepare.js';
import { modelOf } from './training.js';

/** Options are the command's flags in camel case. The same call continues a run that was stopped. */
export async function pretrain(options: PretrainOptions, control: TrainingControl = {}): Promise<PretrainResult> {
  return runChain(readPretrainRequest(options), control);
}

/** With `onlyLabels`, makes that iteration's labels and does no more. */
export async function runChain(
  request: PretrainRequest,
  control: TrainingControl,
  onlyLabels?: number,
): Promise<PretrainResult> {
  const startedAt = Date.now();
  const call = callOf(request);
  const settings = call.common;
  const { expDir, stopAfter, dryRun } = settings;
  return launchRun(request, 1, settings, control, async (launched) => {
    // Alone, the corpus is read first, so that a mistake in it shows before libtorch is fetched. On several machines
    // the ranks meet first, since a large corpus takes longer than they would wait for one who may never come.
    const plans = launched.alone ? await prepare(call, launched.size, launched) : undefined;
    if (plans && stopAfter === 'manifest') {
      storePlans(plans, request);
      return { expDir, iterations: [], exports: [] };
    }
    const job: ChainJob = { ...call, plans, onlyLabels, startedAt, command: process.argv.slice(2) };
    const largest = onlyLabels ? 0 : Math.max(0, ...(plans ?? []).map((plan) => countParameters(modelOf(plan))));
    const result = await launched.onRanks<PretrainResult>('pipeline/pretrain/chain', 'chain', job, largest);
    const last = result.iterations.at(-1);
    if (!launched.leads) return { expDir, iterations: [], exports: [] };
    if (stopAfter || dryRun || !last?.checkpoint) return result;
    return { ...result, exports: await exportRun(expDir, last.checkpoint, settings.export, launched) };
  });
}
