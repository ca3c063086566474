// An iteration's settings as what the loop works on.
import { isDeepStrictEqual } from 'node:util';
import { openModel } from '../../checkpoints/open.js';
import type { StoredModel } from '../../checkpoints/stored-model.js';
import type { RowSource } from '../../data/rows/loader.js';
import type { StreamOptions } from '../../data/stream.js';
import type { Context } from '../../engine/context.js';
import { PRETRAINING_MASK } from '../../loss/masking.js';
import { MODEL_SIZES } from '../../model/config.js';
import type { Encoder } from '../../model/encoder.js';
import { newUnitHead } from '../../model/heads/index.js';
import type { ModelDescription } from '../../model/hubert.js';
import { regularizationOf } from '../../settings/defaults.js';
import type { PretrainSettings } from '../../settings/pretrain.js';
import type { IterationPlan } from '../../settings/resolve-pretrain.js';
import { formatCount } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import type { Split } from '../../support/layout.js';
import { bucketFeed } from '../../train/feeds/buckets.js';
import type { FeedSplit } from '../../train/feeds/feed.js';
import { rowFeed } from '../../train/feeds/rows.js';
import { Learner } from '../../train/learner.js';
import { MaskedPrediction } from '../../train/tasks/masked-prediction.js';
import type { Metrics, Training } from '../../train/tasks/task.js';

interface Labelled {
  splits: Record<Split, FeedSplit & Pick<RowSource, 'labels'>>;
  /** The training audio, for whole rows. */
  decoded?: Omit<RowSource, 'labels'>;
  /** The fingerprint of the labels. */
  codebook?: string;
  inspect?(encoder: Encoder, step: number): Promise<Metrics>;
}

export function pretraining(plan: IterationPlan, labelled: Labelled, context: Context): Training {
  const { splits, decoded, codebook, inspect } = labelled;
  const { settings, source, start } = plan;
  const { manifest, labels } = splits.train;
  const options = { ...streamOptions(settings), corpora: manifest.corpora, workers: settings.workers };
  const buckets = bucketFeed(splits, options, context);
  const feed = decoded ? rowFeed(buckets, { ...decoded, labels }, options) : buckets;
  const description = modelOf(plan, codebook);
  const keepsHead = !!codebook && isDeepStrictEqual(source?.head, description.head);
  const hasNewHead = start !== undefined && !keepsHead;
  const headOnlyUpdates = hasNewHead ? settings.headOnlyUpdates : 0;
  const head = { ...settings, learningRate: settings.headLearningRate, warmupUpdates: Math.ceil(headOnlyUpdates / 10) };
  const learner = new Learner(context.engine, {
    description,
    seed: settings.seed,
    regularization: regularizationOf(settings),
    groups: { encoder: settings, head: hasNewHead ? head : undefined },
    headOnlyUpdates,
    trainLayers: settings.trainLayers,
    start: start ? { keepsHead, open: () => openStart(start, settings, keepsHead, context) } : undefined,
  });
  const task = new MaskedPrediction(context.engine, learner, {
    masking: { ...PRETRAINING_MASK, probability: settings.maskProb, spanLength: settings.maskLength },
    lossWeights: {
      masked: settings.maskedWeight,
      unmasked: settings.unmaskedWeight,
      featurePenalty: settings.featureWeight,
    },
    augmentation: settings,
    inspect: inspect && ((step) => inspect(learner.model.encoder, step)),
  });
  return { learner, task, feed };
}

export function modelOf({ settings, encoder, source }: IterationPlan, codebook?: string): ModelDescription {
  const { finalDim } = MODEL_SIZES[settings.modelName ?? 'base'];
  return {
    encoder,
    head: newUnitHead({ name: settings.head, classes: settings.numClasses, codebook }, finalDim, source?.head),
  };
}

export function streamOptions({ seed, pad, ...settings }: PretrainSettings): StreamOptions {
  const seconds = [settings.windowSeconds, settings.minSeconds, settings.secondsPerBatch];
  const [windowSamples, minSamples, batchSamples] = seconds.map((length) => Math.round(SAMPLE_RATE * length));
  return { seed, pad, windowSamples, minSamples, batchSamples };
}

async function openStart(
  start: string,
  settings: PretrainSettings,
  keepsHead: boolean,
  context: Context,
): Promise<StoredModel> {
  const { select, normalize, headOnlyUpdates } = settings;
  const model = await openModel(start, { select, normalize, pretrainingOnly: true }, context);
  const head = keepsHead
    ? 'Its prediction head knows these labels, and is kept.'
    : `The prediction head is new, and trains alone for ${formatCount(headOnlyUpdates, 'update')}.`;
  context.report({ type: 'note', message: `Starting from ${model.source}. ${head}` });
  return model;
}
