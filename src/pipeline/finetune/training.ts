import { firstLayers } from '../../checkpoints/first-layers.js';
import { withMoreClasses } from '../../checkpoints/more-classes.js';
import { openModel } from '../../checkpoints/open.js';
import type { StoredModel } from '../../checkpoints/stored-model.js';
import type { CorpusRange } from '../../data/balance.js';
import { modelLabelledCount, openTranscribed } from '../../data/transcripts/record.js';
import type { Context } from '../../engine/context.js';
import { EXTRACTOR_PREFIX } from '../../model/encoder.js';
import { headOf } from '../../model/heads/index.js';
import { MASK_EMBEDDING } from '../../model/hubert.js';
import type { FinetunePlan } from '../../settings/resolve-finetune.js';
import { SAMPLE_RATE, totalSeconds } from '../../support/frames.js';
import { layout, type Split } from '../../support/layout.js';
import { bucketFeed } from '../../train/feeds/buckets.js';
import type { FeedSplit } from '../../train/feeds/feed.js';
import { Learner } from '../../train/learner.js';
import { Classification } from '../../train/tasks/classification.js';
import { FrozenFeatures } from '../../train/tasks/frozen-features.js';
import { Recognition } from '../../train/tasks/recognition.js';
import type { Training } from '../../train/tasks/task.js';
import { forecastRun, type Timing } from '../run/forecast.js';
import { sourceOptions } from './plan.js';

const LEAST_GIVEN_SHARE = 1 / 3;

export function splitsOf({ settings }: FinetunePlan): Record<Split, FeedSplit> {
  const run = layout.run(settings.expDir, 'finetune');
  return { train: openTranscribed(run, 'train'), valid: openTranscribed(run, 'valid') };
}

/** Times a few real updates, or as many as `seconds` hold. */
export function forecastFinetuning(plan: FinetunePlan, context: Context, seconds?: number): Promise<Timing> {
  const splits = splitsOf(plan);
  return forecastRun(finetuning(plan, splits, context), plan.settings, splits.valid.manifest.lengths, context, seconds);
}

export function finetuning(plan: FinetunePlan, splits: Record<Split, FeedSplit>, context: Context): Training {
  const { settings, description, source, round } = plan;
  const { seed, workers, maxUpdates } = settings;
  const batchSamples = Math.round(SAMPLE_RATE * settings.secondsPerBatch);
  const fewShapes = settings.batching === 'shapes';
  const modelLabelled = settings.untranscribed ? modelLabelledCount(layout.run(settings.expDir, 'finetune')) : 0;
  const corpora = modelLabelled > 0 ? sharesOf(splits.train.manifest, modelLabelled) : undefined;
  const feed = bucketFeed(
    splits,
    { corpora, seed, workers, batchSamples, minSamples: 0, pad: true, fewShapes },
    context,
  );
  const learner = new Learner(context.engine, {
    ...{ description, seed, trainLayers: settings.trainLayers, headOnlyUpdates: settings.freezeEncoderUpdates },
    frozen: [
      ...(settings.freezeExtractor ? [EXTRACTOR_PREFIX] : []),
      ...(settings.maskProb > 0 ? [] : [MASK_EMBEDDING]),
    ],
    start:
      settings.checkpoint || round
        ? { keepsHead: settings.keepHead || round !== undefined, open: () => openSource(plan, context) }
        : undefined,
    regularization: {
      projectionDropout: settings.encoderProjectionDropout,
      attentionDropout: settings.encoderAttentionDropout,
      hiddenDropout: settings.encoderDropout,
      innerDropout: settings.encoderFfIntermDropout,
      layerDrop: settings.encoderLayerDrop,
      featureGradMult: 1,
    },
    groups: {
      encoder: settings,
      head: {
        maxUpdates,
        learningRate: settings.headLearningRate,
        schedule: settings.headSchedule,
        warmupUpdates: settings.headWarmupUpdates,
        holdUpdates: settings.headHoldUpdates,
        decayUpdates: settings.headDecayUpdates,
        optimizer: settings.headOptimizer,
        betas: settings.headBetas,
        eps: settings.headEps,
        weightDecay: settings.headWeightDecay,
      },
    },
  });
  const { trainLayers } = settings;
  const folder = layout.frozenFeatures(layout.run(settings.expDir, 'finetune'));
  const frozen =
    source && typeof trainLayers === 'number'
      ? new FrozenFeatures(
          learner,
          { folder, layers: description.encoder.layers - trainLayers, model: source.fingerprint },
          context,
        )
      : undefined;
  const options = {
    frozen,
    timeMasking: { probability: settings.maskProb, spanLength: settings.maskLength },
    channelMasking: { probability: settings.maskChannelProb, spanLength: settings.maskChannelLength },
  };
  const { vocabulary, labels = [] } = headOf(description);
  const task = vocabulary
    ? new Recognition(context.engine, learner, { ...options, vocabulary })
    : new Classification(context.engine, learner, { ...options, labels, examples: splits.train.texts ?? [] });
  return { learner, task, feed, firstPass: frozen?.computed };
}

async function openSource({ settings, description, round }: FinetunePlan, context: Context): Promise<StoredModel> {
  const model = round
    ? await openModel(layout.round(settings.expDir, round.from), {}, context)
    : await openModel(settings.checkpoint as string, sourceOptions(settings), context);
  const embedding =
    settings.maskProb > 0 && !model.has(MASK_EMBEDDING) ? ' It has no mask embedding, so that is new.' : '';
  context.report({ type: 'note', message: `Starting from ${model.source}.${embedding}` });
  const kept = firstLayers(model, settings.layers ?? undefined);
  return settings.keepHead || round ? withMoreClasses(kept, description) : kept;
}

/** People's transcripts keep their share of the batches, however much a model has written. */
function sharesOf({ lengths }: FeedSplit['manifest'], modelLabelled: number): CorpusRange[] | undefined {
  const [count, all] = [lengths.length - modelLabelled, Array.from(lengths)];
  const share = totalSeconds(all.slice(0, count)) / totalSeconds(all);
  if (share >= LEAST_GIVEN_SHARE) return undefined;
  return [
    { name: 'transcribed', first: 0, end: count, share: LEAST_GIVEN_SHARE },
    { name: 'model-labelled', first: count, end: all.length, share: 1 - LEAST_GIVEN_SHARE },
  ];
}
