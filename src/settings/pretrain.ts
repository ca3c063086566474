// The settings of the main command. Names and defaults are those of torchaudio's recipe, where it has them.
import { SELECTIONS } from '../checkpoints/find.js';
import { DATASETS } from '../data/manifest-snapshot.js';
import { FEATURE_TYPES } from '../labels/origin.js';
import { MAX_CLASSES } from '../labels/record.js';
import { RECIPE_LOSS_WEIGHTS } from '../loss/hubert-loss.js';
import { PRETRAINING_MASK } from '../loss/masking.js';
import { UNIT_HEADS } from '../model/heads/index.js';
import { MACHINE_SETTINGS, RUN_SETTINGS, type Unset, UPDATE_SETTINGS, WATCH_SETTINGS } from './common.js';
import { SIZE_TYPES } from './size.js';
import { type Known, type Options, type Resolved, section, withDefaults } from './table.js';
import * as is from './values.js';

const RECIPES = ['fast', 'base', 'large', 'xlarge', 'continue'] as const;
const BATCHINGS = ['buckets', 'rows'] as const;
const STAGES = ['manifest', 'label', 'train'] as const;

const PATH = is.text('path', 'path');

/** A [[corpus]] of a config file. */
interface Corpus {
  rootPath: string;
  name?: string;
  weight?: number;
  dataset?: (typeof DATASETS)[number];
  validPath?: string;
  segments?: string | null;
}

// The manifests know what they were made from, and refuse a change by themselves.
const corpus = section({ group: 'Corpus:', change: 'free' });

export const CORPUS_SETTINGS = {
  dataset: corpus(is.choice(DATASETS), 'the kind of corpus', { default: 'librispeech' }),
  rootPath: corpus(
    is.repeated(PATH),
    'a folder, shard, table or list of audio; repeat it for several corpora (default: data)',
  ),
  validPath: corpus(is.text('dir', 'path'), 'validation audio (default: the dev splits, or a held-out share)'),
  segments: corpus(
    is.optional(is.text('file', 'path')),
    'lines of path, start and end, or none for whole recordings (default: those over a minute are cut at pauses)',
  ),
  corpus: corpus(
    is.tables<Corpus>({
      rootPath: PATH,
      name: is.text('name'),
      weight: is.positive,
      dataset: is.choice(DATASETS),
      validPath: PATH,
      segments: is.optional(PATH),
    }),
    'several corpora, each with settings of its own',
  ),
  balance: corpus(is.between(0, 1), 'draw corpora in proportion to their hours to this power (default: 1)'),
  download: corpus(is.several(is.text('split'), 'splits'), 'fetch these splits of the corpus first', {
    change: 'call',
  }),
};

const labels = section({ group: 'Labels:', change: 'labels', each: true });

export const LABEL_SETTINGS = {
  featureType: labels(is.choice(FEATURE_TYPES), 'what is clustered (default: mfcc at first, then hubert)'),
  numClasses: labels(is.whole(2, MAX_CLASSES), 'clusters (default: 100 for mfcc, 500 for hubert)'),
  checkpoint: labels(
    is.optional(is.text('model', 'model')),
    'the model whose layer is clustered (default: the previous iteration, or --init-from)',
    { default: null },
  ),
  select: labels(
    is.optional(is.choice(SELECTIONS)),
    "which checkpoint of an experiment folder is meant (default: fine-tuning's best, or pretraining's latest)",
    { default: null },
  ),
  layerIndex: labels(
    is.or(is.whole(0, 1000), 'auto', 'auto'),
    'that layer, from 1, or auto for the best by --phones or --transcripts (default: 6, then 9, of 12)',
  ),
  mfccMeanNorm: labels(is.toggle, "subtract each utterance's mean from its MFCCs (default: only for the demo)"),
  mfccVarianceNorm: labels(is.toggle, 'also bring them to variance 1', { default: false }),
};

const method = section({ group: 'The run:', change: 'free' });
const model = section({ group: 'Model and loss:', change: 'fixed', each: true });
const audio = section({ group: 'Updates:', change: 'fixed', each: true });
const watch = section({ group: WATCH_SETTINGS.keepBest.group, change: 'free' });

export const PRETRAIN_SETTINGS = {
  ...CORPUS_SETTINGS,
  ...RUN_SETTINGS,
  iterations: method(is.whole(1, 100), 'rounds of labelling and training', { default: 1 }),
  recipe: method(is.optional(is.choice(RECIPES)), 'for one GPU, as in the paper, or for --init-from', {
    change: 'fixed',
    default: null,
  }),
  budget: method(is.optional(is.duration), 'fit the size, batch and updates to this time, such as 24h', {
    change: 'fixed',
    default: null,
  }),
  stopAfter: method(is.choice(STAGES), 'do no more than this stage', { change: 'call' }),
  ...LABEL_SETTINGS,
  teacher: labels(is.optional(is.text('model', 'model')), 'learn from labels that a layer of this model gives', {
    each: false,
    default: null,
  }),

  modelName: model(SIZE_TYPES.modelName, 'the size (default: base)'),
  width: model(SIZE_TYPES.width, 'a width of your own; the layers are then pre-norm', { default: null }),
  layers: model(SIZE_TYPES.layers, 'a depth of your own, likewise', { default: null }),
  frontEnd: model(SIZE_TYPES.frontEnd, 'convolutions, or log-mel spectra (default: conv)', { before: 'conv' }),
  block: model(SIZE_TYPES.block, 'the kind of layer (default: transformer)', { before: 'transformer' }),
  head: model(is.choice(UNIT_HEADS), 'what predicts the labels', { default: 'cosine' }),
  warmStart: model(is.toggle, 'start each later iteration from the weights of the one before', { default: false }),
  initFrom: model(
    is.optional(is.text('model', 'model')),
    'continue from this model: an experiment, a checkpoint or a Hugging Face name',
    { default: null },
  ),
  trainLayers: model(SIZE_TYPES.trainLayers, 'from earlier weights, train only the last n layers and the head', {
    default: 'all',
  }),
  headOnlyUpdates: model(
    is.whole(0),
    'from earlier weights, updates of a new head alone (default: 10%, or 2% of a warm start; at most 2000)',
  ),
  headLearningRate: model(
    is.positive,
    'from earlier weights, the peak rate of a new head (default: 5e-4; 1e-3 for tiny)',
  ),
  normalize: model(is.toggle, 'bring each waveform to mean 0 and variance 1 (default: for large and xlarge)'),
  dropout: model(is.belowOne, 'projection, attention and hidden dropout (default: 0.1 for base, else 0)'),
  layerDrop: model(is.belowOne, 'the chance that a batch skips a layer (default: 0.05 for base, else 0)'),
  featureGradMult: model(is.between(0, 1), "scales the convolutions' gradient (default: 0.1 for base, else 1)"),
  maskProb: model(is.between(0.01, 1), 'spans × their length ÷ frames', { default: PRETRAINING_MASK.probability }),
  maskLength: model(is.whole(1, 1000), 'frames in a masked span', { default: PRETRAINING_MASK.spanLength }),
  maskedWeight: model(is.nonNegative, 'weight of the loss on masked frames', { default: RECIPE_LOSS_WEIGHTS.masked }),
  unmaskedWeight: model(is.nonNegative, 'weight of the loss on the others', { default: RECIPE_LOSS_WEIGHTS.unmasked }),
  featureWeight: model(is.nonNegative, 'weight of the feature penalty', {
    default: RECIPE_LOSS_WEIGHTS.featurePenalty,
  }),

  ...UPDATE_SETTINGS,
  batching: audio(is.choice(BATCHINGS), 'crops of similar length, or whole rows cut from utterances laid end to end', {
    default: 'buckets',
  }),
  windowSeconds: audio(is.between(0.025, 120), 'longer files are read in windows (default: 15.625; 4 for tiny)'),
  minSeconds: audio(is.nonNegative, 'shorter files are left out', { default: 2 }),
  warp: audio(is.between(0, 0.5), "scale each row's frequencies and pace by up to this share, such as 0.18", {
    default: 0,
  }),
  mixProb: audio(is.between(0, 1), 'the share of rows with another voice mixed in, 5 to 20 dB down', { default: 0 }),
  pad: audio(is.toggle, "pad a batch's rows to the longest, instead of cropping to the shortest", { default: false }),

  ...WATCH_SETTINGS,
  phones: watch(is.optional(is.text('path', 'path')), 'alignments of the validation audio: JSON Lines or TextGrids', {
    default: null,
  }),
  transcripts: watch(
    is.optional(is.text('path', 'path')),
    'transcribed audio, by which --layer-index auto chooses where there are no --phones',
    { default: null },
  ),
  pnmiInterval: watch(is.whole(0), 'with --phones, measure PNMI at validations this far apart; 0 is only at the end', {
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
