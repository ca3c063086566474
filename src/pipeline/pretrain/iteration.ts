// One iteration's labels and training, from its plan.
import { findCheckpoint } from '../../checkpoints/find.js';
import { openModel } from '../../checkpoints/open.js';
import { readDescription } from '../../checkpoints/own.js';
import { demoAlignments } from '../../data/corpus/demo.js';
import { readManifest } from '../../data/manifest.js';
import type { Context } from '../../engine/context.js';
import { onLeader } from '../../engine/ranks.js';
import { labelWarning } from '../../evaluate/alarms.js';
import { readAlignments } from '../../evaluate/alignments.js';
import { labelAudioFit } from '../../evaluate/label-fit.js';
import { probe } from '../../evaluate/probe.js';
import { openLabels } from '../../labels/label-files.js';
import { readLabelRecord } from '../../labels/record.js';
import { PRETRAINING_MASK } from '../../model/masking.js';
import { UNIT_HEAD_PREFIX } from '../../model/pretrain-model.js';
import type { PretrainSettings } from '../../settings/pretrain.js';
import { PretrainError } from '../../support/errors.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { checkpointSteps, layout, SPLITS } from '../../support/layout.js';
import { PretrainTask, type PretrainTaskOptions } from '../../train/pretrain-task.js';
import { bestLayer } from '../evaluate.js';
import { prepareLabels } from '../label/label.js';
import { continueRun, type RunResult } from '../run/continue.js';
import { type IterationPlan, streamOptions } from './plan.js';

export async function labelIteration(plan: IterationPlan, context: Context): Promise<void> {
  const { iteration, settings, askedNormalize } = plan;
  const { expDir, featureType, numClasses, mfccMeanNorm, select, seed, workers } = settings;
  const made = await onLeader(
    context.ranks,
    () => readLabelRecord(layout.labels(layout.run(expDir, iteration)))?.origin,
  );
  if (made?.featureType === 'imported') return;
  const options = { expDir, iteration, featureType, numClasses, mfccMeanNorm, seed, workers };
  // The plan has compared finished labels with what is asked, and their model may be gone.
  if (made || featureType === 'mfcc') return void (await prepareLabels(options, context));

  const previous = iteration > 1 ? layout.run(expDir, iteration - 1) : undefined;
  const checkpoint = (settings.checkpoint ?? previous ?? settings.initFrom) as string;
  // Our own checkpoints know whether they normalise, and the flag is then about the model being trained.
  const normalize = checkpoint === settings.initFrom || !findCheckpoint(checkpoint) ? askedNormalize : undefined;
  const choosing = { expDir, checkpoint, select, normalize, phones: settings.phones ?? undefined, numClasses, seed };
  const layerIndex =
    settings.layerIndex === 'auto'
      ? await onLeader(context.ranks, () => bestLayer(choosing, context))
      : settings.layerIndex;
  await prepareLabels({ ...options, checkpoint, select, normalize, layerIndex }, context);
}

export function trainIteration(plan: IterationPlan, context: Context): Promise<RunResult> {
  const run = layout.run(plan.settings.expDir, plan.iteration);
  return continueRun(run, `Iteration ${plan.iteration}`, plan.settings, () => openTask(plan, run, context), context);
}

async function openTask(plan: IterationPlan, run: string, context: Context): Promise<PretrainTask> {
  const { expDir, seed, pnmiInterval, validInterval, minSeconds } = plan.settings;
  const [train, valid] = SPLITS.map((split) => {
    const manifest = readManifest(expDir, split);
    return { manifest, labels: openLabels(layout.labels(run), split, manifest) };
  });
  refuseOtherCodebook(run, train.labels.codebook);
  const fit = context.ranks.rank === 0 ? await labelAudioFit([train, valid], seed) : {};
  const warning = labelWarning(fit);
  if (warning) context.report({ type: 'warning', message: warning });
  const aligned = pnmiInterval > 0 && context.ranks.rank === 0 ? alignmentsPath(plan.settings) : undefined;
  const alignments = aligned ? readAlignments(aligned) : undefined;
  const task = new PretrainTask(
    {
      ...taskOptions(plan, train.labels.codebook),
      data: { train, valid },
      inspect: async (encoder, step) => {
        // The first validation at or after each multiple of the interval.
        const isDue = step % pnmiInterval < validInterval;
        const options = { alignments: isDue ? alignments : undefined, seed };
        return { ...fit, ...(await probe(context.engine, encoder, valid.manifest, options)) };
      },
      openSource: plan.source && (() => openSource(plan, keepsHead(plan, train.labels.codebook), context)),
    },
    context,
  );

  const { utterances, epochSamples } = task.stream;
  const short = train.manifest.size - utterances;
  const leftOut = short > 0 ? `; ${formatCount(short)} under --min-seconds ${minSeconds} are left out` : '';
  const message = `An epoch is ${formatDuration(epochSamples / SAMPLE_RATE)} from ${formatCount(utterances, 'utterance')}${leftOut}.`;
  context.report({ type: 'note', message });
  return task;
}

/** Labels that are made again may number their clusters otherwise, and the head would then know none of them. */
function refuseOtherCodebook(run: string, codebook: string): void {
  const step = checkpointSteps(run).at(-1);
  const head = step === undefined ? undefined : readDescription(layout.checkpoint(run, step)).head;
  if (head?.kind !== 'units' || head.codebook === codebook) return;
  throw new PretrainError(
    `The checkpoints of ${run} were trained on other labels than those now in ${layout.labels(run)}. ` +
      `Restore the earlier labels, or use a new --exp-dir with --init-from ${run}.`,
  );
}

export function alignmentsPath({ phones, dataset, expDir }: PretrainSettings): string | undefined {
  return phones ?? (dataset === 'demo' ? demoAlignments(expDir) : undefined);
}

/** All but the data. `codebook` is the fingerprint of the labels. */
export function taskOptions(plan: IterationPlan, codebook?: string): Omit<PretrainTaskOptions, 'data' | 'inspect'> {
  const { settings, encoder, finalDim } = plan;
  const { dropout, layerDrop, featureGradMult, headLearningRate } = settings;
  const hasNewHead = plan.source !== undefined && !keepsHead(plan, codebook);
  const headOnlyUpdates = hasNewHead ? settings.headOnlyUpdates : 0;
  const newHead = {
    ...settings,
    includes: (name: string) => name.startsWith(UNIT_HEAD_PREFIX),
    learningRate: headLearningRate,
    warmupUpdates: Math.ceil(headOnlyUpdates / 10),
  };
  return {
    description: { encoder, head: { kind: 'units', classes: settings.numClasses, finalDim, codebook } },
    stream: streamOptions(settings),
    workers: settings.workers,
    masking: { ...PRETRAINING_MASK, probability: settings.maskProb, spanLength: settings.maskLength },
    regularization: {
      ...{ projectionDropout: dropout, attentionDropout: dropout, hiddenDropout: dropout, innerDropout: 0 },
      ...{ layerDrop, featureGradMult },
    },
    lossWeights: {
      masked: settings.maskedWeight,
      unmasked: settings.unmaskedWeight,
      featurePenalty: settings.featureWeight,
    },
    groups: hasNewHead ? [newHead, settings] : [settings],
    headOnlyUpdates,
  };
}

function keepsHead({ source, settings }: IterationPlan, codebook?: string): boolean {
  const head = source?.head;
  return head?.kind === 'units' && head.classes === settings.numClasses && !!codebook && head.codebook === codebook;
}

async function openSource(
  { settings }: IterationPlan,
  keeps: boolean,
  context: Context,
): ReturnType<NonNullable<PretrainTaskOptions['openSource']>> {
  const { initFrom, select, normalize, headOnlyUpdates } = settings;
  const model = await openModel(initFrom as string, { select, normalize, pretrainingOnly: true }, context);
  const head = keeps
    ? 'Its prediction head knows these labels, and is kept.'
    : `The prediction head is new, and trains alone for ${formatCount(headOnlyUpdates, 'update')}.`;
  context.report({ type: 'note', message: `Starting from ${model.source}. ${head}` });
  return { model, keepsHead: keeps };
}
