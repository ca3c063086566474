// From what was given, and the facts that bear on it, to every setting of one iteration. It reads and writes nothing.

import { refuseUnfitFormats } from '../export/fit.js';
import type { LabelRecord } from '../labels/record.js';
import type { EncoderConfig } from '../model/config.js';
import { UsageError } from '../support/errors.js';
import { frameCount, SAMPLE_RATE } from '../support/frames.js';
import { layout } from '../support/layout.js';
import { checkTrainedLayers } from '../train/trained-part.js';
import { resolveLoop } from './common.js';
import { defaultRecipe } from './defaults.js';
import type { GivenSettings, PretrainSettings } from './pretrain.js';
import { newSize, sizeOfStart } from './size.js';
import type { StartingModel } from './stored.js';

export interface Facts {
  ranks: number;
  previous?: IterationPlan;
  /** Whether the iteration has a checkpoint. */
  isStarted?: boolean;
  /** The labels that the iteration already has. */
  labels?: LabelRecord;
  /** The model of --init-from. */
  source?: StartingModel;
  /** The model whose layer is to be clustered. Absent where that cannot be known yet, or need not be. */
  teacher?: { encoder: EncoderConfig };
  /** What --normalize or --no-normalize said, as against what the size or the source implies. */
  askedNormalize?: boolean;
}

export interface IterationPlan extends Readonly<Pick<Facts, 'source' | 'askedNormalize'>> {
  readonly iteration: number;
  readonly settings: PretrainSettings;
  readonly encoder: EncoderConfig;
  /** The model that it starts from: the iteration before, or --init-from. */
  readonly start?: string;
}

const DEMO = { maxUpdates: 300, numClasses: 100 };
/** Layer 16 of w2v-BERT 2.0, from which a recogniser learns more than from layer 8 or 12. */
const TEACHER_DEPTH = 2 / 3;
const WARMUP_UPDATES = 32_000;
/** The recipe's shorter run. Below it the warm-up falls by one update in five, until it meets the 8%. */
const FULL_WARMUP_FROM = 250_000;

type Part<Names extends keyof PretrainSettings> = Pick<PretrainSettings, Names>;

export function resolve(given: GivenSettings, facts: Facts): IterationPlan {
  const { previous, askedNormalize } = facts;
  const iteration = (previous?.iteration ?? 0) + 1;
  const before = given.warmStart ? previous : undefined;
  const [start, source] = before
    ? [layout.run(given.expDir, before.iteration), undefined]
    : [given.initFrom ?? undefined, facts.source];
  const started = before ?? source;
  const size =
    start && started
      ? sizeOfStart(given, started.encoder, start)
      : newSize({ ...given, block: blockOf(given, previous) }, given.dataset === 'demo' ? 'tiny' : 'base');
  const recipe = defaultRecipe(size.settings.modelName);
  const { dropout = recipe.dropout, layerDrop = recipe.layerDrop, featureGradMult = recipe.featureGradMult } = given;
  const labels = resolveLabels(given, facts);
  const updates = resolveUpdates(given, labels, recipe, before !== undefined);
  const settings = Object.freeze({
    ...given,
    ...{ ...size.settings, dropout, layerDrop, featureGradMult },
    ...{ windowSeconds: given.windowSeconds ?? recipe.windowSeconds, ...labels, ...updates },
    ...resolveLoop({ ...given, ...updates }, recipe.secondsPerBatch, facts.ranks),
  });
  check(settings, facts);
  const { encoder } = size;
  checkTrainedLayers(settings.trainLayers, encoder, start !== undefined);
  if (iteration === given.iterations) refuseUnfitFormats(given.export, encoder);
  return Object.freeze({ iteration, settings, encoder, start, source, askedNormalize });
}

/** The convolutional front end keeps HuBERT's layers, so that its models stay ones that other programs load. */
function blockOf({ block, recipe, frontEnd }: GivenSettings, previous?: IterationPlan): GivenSettings['block'] {
  if (block || recipe !== 'fast' || frontEnd !== 'mel') return block;
  return previous?.settings.block ?? 'lean-conformer';
}

function resolveLabels(
  given: GivenSettings,
  { previous, labels, teacher }: Facts,
): Part<'featureType' | 'numClasses' | 'mfccMeanNorm' | 'layerIndex'> {
  const isDemo = given.dataset === 'demo';
  const imported = labels?.origin.featureType === 'imported' ? labels : undefined;
  const isFromModel = imported ? imported.rate !== 100 : previous || given.checkpoint || given.initFrom;
  const { featureType = isFromModel ? 'hubert' : 'mfcc' } = given;
  const mfccMeanNorm = given.mfccVarianceNorm || (given.mfccMeanNorm ?? isDemo);
  const { numClasses = imported?.classes ?? (isDemo ? DEMO.numClasses : featureType === 'mfcc' ? 100 : 500) } = given;
  const layers = featureType === 'hubert' ? teacher?.encoder.layers : undefined;
  // Layer 6 of 12 from a model that learnt MFCC labels, and layer 9 from a later one or a released one.
  const isEarly = previous ? previous.settings.featureType === 'mfcc' : !given.initFrom;
  const depth = given.teacher && !previous ? TEACHER_DEPTH : isEarly ? 0.5 : 0.75;
  const { layerIndex = layers && Math.round(layers * depth) } = given;
  if (layers && typeof layerIndex === 'number' && layerIndex > layers) {
    refuse(`--layer-index ${layerIndex} is past the ${layers} layers of the model that makes the labels. Lower it.`);
  }
  return { featureType, numClasses, mfccMeanNorm, layerIndex };
}

function resolveUpdates(
  given: GivenSettings,
  { featureType }: Part<'featureType'>,
  recipe: { learningRate: number },
  isWarm: boolean,
): Part<'maxUpdates' | 'headOnlyUpdates' | 'warmupUpdates' | 'learningRate' | 'headLearningRate'> {
  const continues = given.initFrom !== null;
  const recipeLength = continues ? 50_000 : featureType === 'mfcc' ? 250_000 : 400_000;
  const { maxUpdates = given.dataset === 'demo' ? DEMO.maxUpdates : recipeLength } = given;
  // The paper's 8%, up to its 32,000. A continued encoder gets its own, once unfrozen.
  const warmup =
    maxUpdates >= FULL_WARMUP_FROM
      ? WARMUP_UPDATES
      : Math.round(Math.max(0.08 * maxUpdates, WARMUP_UPDATES - 0.2 * (FULL_WARMUP_FROM - maxUpdates)));
  const {
    // Labels from the model's own layer are soon learnt.
    headOnlyUpdates = isWarm || continues ? Math.min(2000, Math.floor(maxUpdates / (isWarm ? 50 : 10))) : 0,
    warmupUpdates = warmup + headOnlyUpdates,
    learningRate = recipe.learningRate / (continues ? 10 : 1),
    headLearningRate = isWarm && !continues ? learningRate : recipe.learningRate,
  } = given;
  return { maxUpdates, headOnlyUpdates, warmupUpdates, learningRate, headLearningRate };
}

function check(settings: PretrainSettings, { previous, labels, isStarted }: Facts): void {
  const { featureType, layerIndex, checkpoint, recipe, initFrom, secondsPerBatch, windowSeconds, maskLength } =
    settings;
  const isAligned = settings.phones !== null || settings.dataset === 'demo';
  if (recipe === 'continue' && !initFrom) refuse('--recipe continue needs a model. Name one with --init-from.');
  if (settings.maskedWeight + settings.unmaskedWeight === 0) {
    refuse('--masked-weight and --unmasked-weight are both 0, so nothing would be learnt. Raise one of them.');
  }
  if (settings.pnmiInterval > 0 && !isAligned) refuse('--pnmi-interval needs alignments. Give --phones.');
  const [flag, seconds] =
    secondsPerBatch < windowSeconds ? ['--seconds-per-batch', secondsPerBatch] : ['--window-seconds', windowSeconds];
  if (!isStarted && frameCount(seconds * SAMPLE_RATE) <= maskLength) {
    refuse(
      `${flag} ${seconds} leaves no frame unmasked beside a span of --mask-length ${maskLength}. ` +
        `Raise it to at least ${(2 * maskLength + 1) / 50}.`,
    );
  }
  if (labels) return;
  if (featureType === 'mfcc') {
    if (settings.teacher && !previous)
      refuse('--teacher makes the labels with a model. Leave out --feature-type mfcc.');
    if (checkpoint) refuse('--checkpoint is for --feature-type hubert. To start from its weights, use --init-from.');
    return;
  }
  if (!checkpoint && !initFrom && !previous) {
    refuse(
      `${recipe ? `--recipe ${recipe}` : '--feature-type hubert'} makes its labels with a model. Name one with --checkpoint.`,
    );
  }
  if (layerIndex === 'auto' && !isAligned && !settings.transcripts) {
    refuse('--layer-index auto needs --phones or --transcripts. Give one, or the number of a layer.');
  }
}

function refuse(message: string): never {
  throw new UsageError(message);
}
