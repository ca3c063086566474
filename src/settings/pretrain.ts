// The settings of the main command. Names and defaults are those of torchaudio's recipe, where it has them.
import { DATASETS } from '../data/manifest-snapshot.js';
import { FEATURE_TYPES } from '../labels/origin.js';
import { MAX_CLASSES } from '../labels/record.js';
import { RECIPE_LOSS_WEIGHTS as WEIGHTS } from '../loss/hubert-loss.js';
import { PRETRAINING_MASK as MASK } from '../loss/masking.js';
import { UNIT_HEADS } from '../model/heads/index.js';
import { MACHINE_SETTINGS, RUN_SETTINGS, SELECT, type Unset, UPDATE_SETTINGS, WATCH_SETTINGS } from './common.js';
import { SIZE_TYPES } from './size.js';
import { type Known, needed, type Options, option, type Resolved, section, withDefaults } from './table.js';
import * as is from './values.js';

const RECIPES = ['fast', 'base', 'large', 'xlarge', 'continue'] as const;
const BATCHINGS = ['buckets', 'rows'] as const;
const STAGES = ['manifest', 'label', 'train'] as const;

// The manifests know what they were made from, and refuse a change by themselves.
const corpus = section({ group: 'Corpus:', change: 'free' });

/** A [[corpus]] of a config file may give these for itself. */
const OF_EACH_CORPUS = {
  dataset: corpus(is.choice(DATASETS), 'the kind of corpus; folder is for your own audio', { default: 'librispeech' }),
  validPath: corpus(is.folder, 'the validation audio (default: the dev splits, or a held-out share of the corpus)'),
  segments: corpus(
    is.optional(is.file),
    'a table of the segments to use (path, start, end), or none for whole recordings (default: cut long ones at pauses)',
  ),
};

export const CORPUS_SETTINGS = {
  rootPath: corpus(is.repeated(is.path), 'a folder, archive or table of audio; may be repeated (default: data)'),
  ...OF_EACH_CORPUS,
  corpus: corpus(
    is.tables({
      rootPath: needed(corpus(is.path, 'a folder, archive or table of audio')),
      name: corpus(is.text('name'), 'its name (default: the part of its path that differs from the others)'),
      weight: corpus(is.positive, 'a factor on its share of the batches (default: 1)'),
      ...OF_EACH_CORPUS,
    }),
    'several corpora, each with settings of its own',
  ),
  balance: corpus(is.between(0, 1), 'sample each corpus in proportion to its hours to this power (default: 1)'),
  download: corpus(is.several(is.text('split'), 'splits'), 'first download these splits', { change: 'call' }),
};

const labels = section({ group: 'Labels:', change: 'labels', each: true });

export const LABEL_SETTINGS = {
  featureType: labels(is.choice(FEATURE_TYPES), 'the features to cluster (default: mfcc at first, then hubert)'),
  numClasses: labels(is.whole(2, MAX_CLASSES), 'the number of clusters (default: 100 for mfcc, 500 for hubert)'),
  checkpoint: labels(
    is.optional(is.model),
    'the model whose features are clustered (default: the previous iteration, or --init-from)',
    { default: null },
  ),
  select: labels(SELECT.type, SELECT.help, { default: null }),
  layerIndex: labels(
    is.or(is.whole(0, 1000), 'auto', 'auto'),
    'the layer to cluster, counted from 1; auto chooses it by --phones or --transcripts (default: 6, then 9, of 12)',
  ),
  mfccMeanNorm: labels(is.toggle, "subtract each utterance's mean from its MFCCs (default: only for the demo)"),
  mfccVarianceNorm: labels(is.toggle, "also scale each utterance's MFCCs to variance 1", { default: false }),
};

/** For making the labels of one iteration. */
export const ITERATION = option(is.whole(1, 100), "the iteration to label (default: 1, or the one after the model's)");

const method = section({ group: 'The run:', change: 'free' });
const fixed = section({ group: 'The run:', change: 'fixed' });
const model = section({ group: 'Model and loss:', change: 'fixed', each: true });
const start = section({ group: 'Starting from earlier weights:', change: 'fixed', each: true });
const audio = section({ group: UPDATE_SETTINGS.maxUpdates.group, change: 'fixed', each: true });
const watch = section({ group: WATCH_SETTINGS.keepBest.group, change: 'free' });

export const PRETRAIN_SETTINGS = {
  ...CORPUS_SETTINGS,
  ...RUN_SETTINGS,
  iterations: method(ITERATION.type, 'how many times to make labels and train', { default: 1 }),
  recipe: fixed(
    is.optional(is.choice(RECIPES)),
    "preset settings: fast is for one GPU, continue is for --init-from, and the rest are the paper's",
    { default: null },
  ),
  budget: fixed(is.optional(is.duration), 'fit the model and the run to this much time, such as 24h', {
    default: null,
  }),
  stopAfter: method(is.choice(STAGES), 'stop after this stage', { change: 'call' }),
  ...LABEL_SETTINGS,
  teacher: labels(is.optional(is.model), 'make the first labels from a layer of this model, in place of MFCCs', {
    each: false,
    default: null,
  }),

  modelName: model(SIZE_TYPES.modelName, 'the size of the model (default: base)'),
  width: model(SIZE_TYPES.width, 'a hidden size of your own, with pre-norm layers', { default: null }),
  layers: model(SIZE_TYPES.layers, 'a number of layers of your own, which are then pre-norm', { default: null }),
  frontEnd: model(SIZE_TYPES.frontEnd, 'what turns the waveform into frames (default: conv)', { before: 'conv' }),
  block: model(SIZE_TYPES.block, 'the kind of layer (default: transformer; lean-conformer with --recipe fast)', {
    before: 'transformer',
  }),
  head: model(is.choice(UNIT_HEADS), 'the head that predicts the labels', { default: 'cosine' }),
  warmStart: start(is.toggle, 'start each later iteration from the weights of the one before', { default: false }),
  initFrom: start(is.optional(is.model), 'start from this experiment, checkpoint or Hugging Face model', {
    default: null,
  }),
  trainLayers: start(SIZE_TYPES.trainLayers, 'train only the last n layers and the head', { default: 'all' }),
  headOnlyUpdates: start(
    is.whole(0),
    'train only the new head for this many updates (default: 10% of the run, or 2% with --warm-start; at most 2000)',
  ),
  headLearningRate: start(is.positive, 'the peak learning rate of the new head (default: 5e-4; 1e-3 for tiny)'),
  normalize: model(is.toggle, 'normalise each waveform to mean 0 and variance 1 (default: for large and xlarge)'),
  dropout: model(is.belowOne, 'the projection, attention and hidden dropout (default: 0.1 for base, else 0)'),
  layerDrop: model(is.belowOne, 'the probability that a batch skips a layer (default: 0.05 for base, else 0)'),
  featureGradMult: model(is.between(0, 1), "a factor on the convolutions' gradient (default: 0.1 for base, else 1)"),
  maskProb: model(is.between(0.01, 1), 'the share of frames to mask, before overlaps', { default: MASK.probability }),
  maskLength: model(is.whole(1, 1000), 'the length of a masked span, in frames', { default: MASK.spanLength }),
  maskedWeight: model(is.nonNegative, 'the weight of the loss on masked frames', { default: WEIGHTS.masked }),
  unmaskedWeight: model(is.nonNegative, 'the weight of the loss on unmasked frames', { default: WEIGHTS.unmasked }),
  featureWeight: model(is.nonNegative, 'the weight of the feature penalty', { default: WEIGHTS.featurePenalty }),

  ...UPDATE_SETTINGS,
  batching: audio(is.choice(BATCHINGS), 'group utterances by length, or pack them end to end into rows of one length', {
    default: 'buckets',
  }),
  windowSeconds: audio(is.between(0.025, 120), 'read longer files in windows this long (default: 15.625; 4 for tiny)'),
  minSeconds: audio(is.nonNegative, 'leave out files shorter than this', { default: 2 }),
  warp: audio(is.between(0, 0.5), 'perturb pitch and speed by up to this share, such as 0.18', { default: 0 }),
  mixProb: audio(is.between(0, 1), 'the probability of mixing in a second voice, 5 to 20 dB quieter', { default: 0 }),
  pad: audio(is.toggle, 'pad a batch to its longest utterance, instead of cropping it', { default: false }),

  ...WATCH_SETTINGS,
  phones: watch(is.optional(is.path), 'phone alignments of the validation audio, to measure PNMI', { default: null }),
  transcripts: watch(is.optional(is.path), 'transcribed audio for --layer-index auto, if there are no --phones', {
    default: null,
  }),
  pnmiInterval: watch(is.whole(0), 'with --phones, the updates between measurements of PNMI; 0 is only at the end', {
    each: true,
    default: 0,
  }),
  ...MACHINE_SETTINGS,
};

type Optional = Exclude<keyof typeof CORPUS_SETTINGS, 'dataset'> | 'stopAfter' | 'dryRun' | 'layerIndex' | 'modelName';

export type GivenSettings = Known<typeof PRETRAIN_SETTINGS>;
export type PretrainSettings = Resolved<typeof PRETRAIN_SETTINGS, Unset | Optional>;
export type PretrainOptions = Options<typeof PRETRAIN_SETTINGS>;

export function givenSettings(known: Record<string, unknown>): GivenSettings {
  return withDefaults(PRETRAIN_SETTINGS, known.dataset === 'demo' ? { export: ['onnx'], ...known } : known);
}
