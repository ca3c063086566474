// The stages that compute, on every rank: for each iteration, labels, training, and its scores.
import { existsSync } from 'node:fs';
import { readManifest } from '../../data/manifest.js';
import { TrainingStream } from '../../data/stream.js';
import type { Context } from '../../engine/context.js';
import { onLeader } from '../../engine/ranks.js';
import { readAlignments } from '../../evaluate/alignments.js';
import { pnmiClips } from '../../evaluate/diagnostics.js';
import type { IterationPlan } from '../../settings/resolve-pretrain.js';
import { removeLeftovers } from '../../support/files.js';
import { layout } from '../../support/layout.js';
import { evaluateExperiment } from '../evaluate.js';
import { writeReport } from '../report.js';
import { announce } from '../run/announce.js';
import { isFinished, type RunResult } from '../run/continue.js';
import { type Forecast, forecast } from './forecast.js';
import { alignmentsPath, labelIteration, trainIteration } from './iteration.js';
import { type Call, storePlans } from './plan.js';
import { prepare } from './prepare.js';
import { streamOptions } from './training.js';

export interface ChainJob extends Call {
  /** Absent if rank 0 has yet to make them. */
  plans?: IterationPlan[];
  onlyLabels?: number;
  command: string[];
}

export interface PretrainResult {
  expDir: string;
  /** An iteration that has only been labelled has no checkpoint. */
  iterations: ({ iteration: number; labels: string } & Partial<RunResult>)[];
  exports: string[];
  report?: string;
  /** Of a dry run. */
  forecast?: Forecast[];
}

export async function chain(job: ChainJob, context: Context): Promise<PretrainResult> {
  const { request, onlyLabels } = job;
  const { ranks } = context;
  const { expDir, stopAfter, dryRun, phones, seed } = job.common;
  const planned = job.plans ?? (await onLeader(ranks, () => prepare(job, ranks.size, context)));
  // Another machine may have the experiment under another path.
  const all = planned.map((plan) => ({ ...plan, settings: { ...plan.settings, expDir } }));
  const plans = onlyLabels ? [all[onlyLabels - 1]] : all;
  const result: PretrainResult = { expDir, iterations: [], exports: [] };
  announce(job.command, plans, onlyLabels === undefined, context);
  if (dryRun) return { ...result, forecast: await forecast(plans, context) };

  await onLeader(ranks, () => {
    // What training would refuse is refused before hours of labelling.
    if (!onlyLabels && (stopAfter ?? 'train') === 'train') {
      const { lengths, corpora } = readManifest(expDir, 'train');
      for (const { settings } of all) new TrainingStream(lengths, { ...streamOptions(settings), corpora });
    }
    if (phones) pnmiClips(readManifest(expDir, 'valid'), readAlignments(phones), seed);
    for (const { iteration } of all) removeRunLeftovers(layout.run(expDir, iteration));
    storePlans(all, request);
  });
  for (const plan of stopAfter === 'manifest' ? [] : plans) {
    const { iteration, settings } = plan;
    const run = layout.run(expDir, iteration);
    await labelIteration(plan, context);
    const labelled = { iteration, labels: layout.labels(run) };
    if (onlyLabels || (stopAfter === 'label' && !isFinished(run, settings.maxUpdates))) {
      result.iterations.push(labelled);
      break;
    }
    result.iterations.push({ ...labelled, ...(await trainIteration(plan, context)) });
    if (alignmentsPath(settings)) await onLeader(ranks, () => scoreLayers(plan, context));
  }
  return { ...result, report: await onLeader(ranks, () => writeReport(expDir)) };
}

async function scoreLayers({ iteration, settings }: IterationPlan, context: Context): Promise<void> {
  const { expDir, phones, seed } = settings;
  const scores = await evaluateExperiment({ expDir, iteration, phones: phones ?? undefined, seed }, context);
  const [labels, best] = [scores.labels?.pnmi, scores.layers[scores.bestLayer ?? 0]?.pnmi].map((x) => x?.toFixed(3));
  const message = `PNMI against the phones: ${labels} for the labels, and ${best} for the model's best layer, ${scores.bestLayer}.`;
  context.report({ type: 'note', message });
}

function removeRunLeftovers(run: string): void {
  if (existsSync(run)) removeLeftovers(run, 2);
}
