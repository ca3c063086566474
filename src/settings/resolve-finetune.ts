// From what was given, and the facts that bear on it, to every setting of fine-tuning. It reads and writes nothing.

import type { Symbols } from '../data/transcripts/targets.js';
import { refuseUnfitFormats } from '../export/fit.js';
import type { EncoderConfig } from '../model/config.js';
import type { ModelDescription } from '../model/hubert.js';
import { UsageError } from '../support/errors.js';
import { checkTrainedLayers, hasAdapters } from '../train/trained-part.js';
import { defaultValidInterval, resolveLoop } from './common.js';
import { defaultRecipe } from './defaults.js';
import type { FinetuneSettings, GivenFinetuning } from './finetune.js';
import { DEEP, TASK_DEFAULTS } from './finetune-tasks.js';
import { newSize, type Size, sizeOfStart } from './size.js';
import type { StartingModel } from './stored.js';

export interface Facts extends Symbols {
  ranks: number;
  /** Of the training set. */
  hours: number;
  /** The model of --checkpoint. */
  source?: StartingModel;
  round?: Round;
  /** The settings that the user named. Absent once the run has started, when all are settled. */
  named?: readonly string[];
}

/** A round after the first. It has the weights of the round that it starts `from`, in place of the source's. */
export interface Round {
  number: number;
  from: number;
}

/** All that a plan follows from. */
export interface Unresolved {
  given: GivenFinetuning & Pick<FinetuneSettings, 'train' | 'checkpoint'>;
  facts: Facts;
}

export interface FinetunePlan {
  readonly settings: FinetuneSettings;
  readonly description: Required<ModelDescription>;
  readonly source?: StartingModel;
  readonly round?: Round;
}

const RECIPE = { channelSpan: 64, validInterval: 500 };
/** Adapters are few weights, and have a new language to learn. */
const ADAPTERS_LEARNING_RATE = 1e-3;

/** Of the run. One or two poor validations are common while the rate is high. */
const PATIENCE = { share: 0.25, leastValidations: 4 };
/** fairseq's configurations freeze the encoder at 10 h, and not at 100 h. */
const MOST_HOURS_FROZEN = 30;

/** A run of the fast recipe that is this short has no time to overfit, so noise would only slow it down. */
const SHORT_RUN = {
  mostUpdates: 2000,
  mostPasses: 10,
  settings: { learningRate: 4e-3, maskProb: 0.1, maskChannelProb: 0.02, encoderDropout: 0 },
};

export function resolve(given: Unresolved['given'], facts: Facts): FinetunePlan {
  const plan = resolveAsGiven(given, facts);
  const { recipe, task, maxUpdates, secondsPerUpdate } = plan.settings;
  const { named, hours } = facts;
  const passes = (maxUpdates * secondsPerUpdate) / (3600 * hours);
  const isShort = maxUpdates <= SHORT_RUN.mostUpdates && passes <= SHORT_RUN.mostPasses;
  if (!named || recipe !== 'fast' || task !== 'transcribe' || !isShort) return plan;
  const open = Object.entries(SHORT_RUN.settings).filter(([name]) => !named.includes(name));
  return resolveAsGiven({ ...given, ...Object.fromEntries(open) }, facts);
}

function resolveAsGiven(
  given: Unresolved['given'],
  { ranks, hours, vocabulary, labels, source, round }: Facts,
): FinetunePlan {
  const { encoder, settings: size } = resolveSize(given, source);
  const recipe = defaultRecipe(size.modelName).finetuning;
  const task = TASK_DEFAULTS[given.task];
  const headOnly = hours < task.leastHoursForLayers && (source?.encoder.layers ?? 0) >= DEEP;
  const { trainLayers = headOnly ? 0 : hasAdapters(encoder) ? 'adapters' : 'all' } = given;
  const onlyAdapters = trainLayers === 'adapters';
  const freezes = given.checkpoint !== null && !onlyAdapters && !given.keepHead && !round && hours < MOST_HOURS_FROZEN;
  const { secondsPerUpdate = ranks * (given.secondsPerBatch ?? recipe.secondsPerBatch) } = given;
  const { maxUpdates = task.updatesFor(hours, secondsPerUpdate) } = given;
  const followsData = given.maxUpdates === undefined;
  const hasHeadStart = given.checkpoint !== null && !given.keepHead;
  const headStart = task.headStart(maxUpdates);
  const {
    freezeExtractor = source !== undefined,
    maskChannelLength = Math.min(RECIPE.channelSpan, Math.ceil(encoder.width / 12)),
    freezeEncoderUpdates = freezes ? headStart.updates : 0,
    warmupUpdates = Math.round(0.1 * maxUpdates),
    learningRate = onlyAdapters ? ADAPTERS_LEARNING_RATE : recipe.learningRate,
    validInterval = validIntervalFor(maxUpdates),
    patience = followsData
      ? Math.max(Math.round(PATIENCE.share * maxUpdates), PATIENCE.leastValidations * validInterval)
      : null,
  } = given;
  const loop = resolveLoop({ ...given, maxUpdates, validInterval }, recipe.secondsPerBatch, ranks);
  const rest = (warmup: number, hold: number): number => given.decayUpdates ?? Math.max(0, maxUpdates - warmup - hold);
  const { headWarmupUpdates = warmupUpdates, headHoldUpdates = loop.holdUpdates } = given;
  const settings = Object.freeze({
    ...given,
    ...{ letterCase: vocabulary?.letterCase, punctuation: vocabulary?.punctuation },
    ...{ ...size, trainLayers, freezeExtractor, freezeEncoderUpdates, maskChannelLength },
    ...{ maxUpdates, warmupUpdates, learningRate, ...loop, decayUpdates: rest(warmupUpdates, loop.holdUpdates) },
    ...{ patience, headWarmupUpdates, headHoldUpdates },
    headDecayUpdates: given.headDecayUpdates ?? rest(headWarmupUpdates, headHoldUpdates),
    headLearningRate: given.headLearningRate ?? Math.max(learningRate, hasHeadStart ? headStart.learningRate : 0),
    headSchedule: given.headSchedule ?? given.schedule,
    headOptimizer: given.headOptimizer ?? given.optimizer,
    headBetas: given.headBetas ?? given.betas,
    headEps: given.headEps ?? given.eps,
    headWeightDecay: given.headWeightDecay ?? given.weightDecay,
  });
  const description = task.modelOf(encoder, { vocabulary, labels }, given.keepHead ? source?.head : undefined);
  return Object.freeze({ settings, description, source, round });
}

/** It needs nothing of the data, and so can refuse before that is read. */
export function resolveSize(given: GivenFinetuning, source?: StartingModel): Size {
  const size = source ? sizeOfSource(given, source.encoder) : newSize(given, 'base');
  refuseUnfitFormats(given.export, size.encoder);
  if (given.task === 'classify') refuseForClassifier(given, size.encoder, source);
  checkTrainedLayers(given.trainLayers ?? 'all', size.encoder, source !== undefined);
  return size;
}

function refuseForClassifier(given: GivenFinetuning, { layers }: EncoderConfig, source?: StartingModel): void {
  if (given.export.includes('torchaudio')) {
    throw new UsageError('The torchaudio format cannot hold a classifier. Export it as onnx or huggingface.');
  }
  if (given.keepHead && layers !== source?.encoder.layers) {
    throw new UsageError(
      "A classifier's head needs all the layers that it was trained on. Leave out --layers or --keep-head.",
    );
  }
}

/** With fewer layers, it is still trained as its own size is. */
function sizeOfSource(given: GivenFinetuning, whole: EncoderConfig): Size {
  const { checkpoint, layers } = given;
  if (layers && layers > whole.layers) {
    throw new UsageError(`--layers is ${layers}, and ${checkpoint} has only ${whole.layers}. Lower it.`);
  }
  const { encoder, settings } = sizeOfStart({ ...given, layers: layers && whole.layers }, whole, checkpoint as string);
  return { encoder: { ...encoder, layers: layers ?? whole.layers }, settings };
}

export function validIntervalFor(maxUpdates: number): number {
  const isLong = maxUpdates >= 10 * RECIPE.validInterval;
  return isLong ? Math.max(RECIPE.validInterval, Math.round(maxUpdates / 40)) : defaultValidInterval(maxUpdates);
}
