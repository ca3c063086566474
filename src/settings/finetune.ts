// The settings of fine-tuning. Names and defaults are those of torchaudio's recipe, where it has them.

import type { Subset } from '../data/transcripts/source.js';
import { TASK_NAMES } from '../data/transcripts/targets.js';
import {
  MACHINE_SETTINGS,
  RUN_SETTINGS,
  SELECT,
  TEXT_SETTINGS,
  type Unset,
  UPDATE_SETTINGS,
  WATCH_SETTINGS,
} from './common.js';
import { SIZE_TYPES } from './size.js';
import { type Known, type Resolved, section, type Values, withTraits } from './table.js';
import * as is from './values.js';

const SUBSET = is.choice<Subset>(['10min', '1h', '10h']);

const DATA = { group: 'Task and data:', change: 'fixed' } as const;
const data = section(DATA);
// These may name a new place: the run knows what it read there, and refuses other data by itself.
const place = section({ ...DATA, change: 'free' });
const selfTraining = section({ group: 'Self-training:', change: 'fixed' });
const model = section({ group: 'Model:', change: 'fixed' });
const noise = section({ group: 'Masking and dropout:', change: 'fixed' });
const update = section({ group: UPDATE_SETTINGS.maxUpdates.group, change: 'fixed' });
const head = section({ group: "The fine-tuning head's optimiser (default: as the encoder's):", change: 'fixed' });
// Fine-tuning is one run, so no setting takes a list.
const like = withTraits({ each: false }, UPDATE_SETTINGS);
const watch = withTraits({ each: false }, WATCH_SETTINGS);

export const FINETUNE_SETTINGS = {
  task: data(is.choice(TASK_NAMES), 'what the model learns to do', { default: 'transcribe' }),
  train: place(is.path, 'the training data: a table of path and text (or label), a folder, or archives'),
  valid: place(is.optional(is.path), 'the validation data (default: the dev splits of --train, or a held-out share)', {
    default: null,
  }),
  ...withTraits(DATA, TEXT_SETTINGS),
  tier: place(TEXT_SETTINGS.tier.type, TEXT_SETTINGS.tier.help, { default: null }),
  labelColumn: data(is.text('name'), 'with --task classify, the column that holds the class', { default: 'label' }),
  subset: data(is.optional(SUBSET), "train on one of Libri-Light's limited sets", { default: null }),
  maxSeconds: data(is.between(0.025, 600), 'leave out utterances longer than this', { default: 60 }),
  untranscribed: selfTraining(is.optional(is.path), 'more speech to train on, which a model transcribes first', {
    default: null,
  }),
  teacher: selfTraining(is.optional(is.model), "the model that transcribes it (default: the experiment's own)", {
    default: null,
  }),
  lm: selfTraining(is.optional(is.file), 'an n-gram language model for the teacher', { default: null }),
  confidentShare: selfTraining(is.between(0.01, 1), "keep this share of the teacher's segments, the most confident", {
    default: 0.7,
  }),
  ...RUN_SETTINGS,
  export: { ...RUN_SETTINGS.export, help: 'export the best model in these formats' },

  recipe: model(
    is.optional(is.choice(['fast'] as const)),
    "preset settings for a model that this recipe pretrained, or none for the paper's (default: the checkpoint's)",
    { before: null },
  ),
  checkpoint: model(
    is.optional(is.model),
    'the experiment, checkpoint or Hugging Face model to start from, or none for random weights (default: --exp-dir)',
  ),
  select: model(SELECT.type, SELECT.help, { default: null }),
  modelName: model(SIZE_TYPES.modelName, 'with --checkpoint none, the size of the model'),
  width: model(SIZE_TYPES.width, 'with --checkpoint none, a hidden size of your own', { default: null }),
  layers: model(SIZE_TYPES.layers, "keep only the checkpoint's first n layers, or give a new model n layers", {
    default: null,
  }),
  frontEnd: model(SIZE_TYPES.frontEnd, 'with --checkpoint none, the front end', { before: 'conv' }),
  block: model(SIZE_TYPES.block, 'with --checkpoint none, the kind of encoder layer', { before: 'transformer' }),
  normalize: model(is.toggle, 'normalise each waveform to mean 0 and variance 1 (default: as the checkpoint says)'),
  keepHead: model(is.toggle, "keep the checkpoint's fine-tuning head and its vocabulary", { default: false }),
  trainLayers: model(
    SIZE_TYPES.trainLayers,
    "train only the head and the last n layers, or MMS's adapters (default: adapters if there are any, else all)",
    { before: 'all' },
  ),
  freezeExtractor: model(is.toggle, 'freeze the convolutional front end (default: on, unless the weights are random)'),
  freezeEncoderUpdates: model(
    is.whole(0),
    'train only the head for this many updates (default: 10000, or a tenth of a short run; 0 with 30 hours of data)',
  ),

  maskProb: noise(is.between(0, 1), 'the share of frames to mask, before overlaps', { default: 0.65 }),
  maskLength: noise(is.whole(1, 1000), 'the length of a masked span, in frames', { default: 10 }),
  maskChannelProb: noise(is.between(0, 1), 'the share of channels to mask, before overlaps', { default: 0.5 }),
  maskChannelLength: noise(is.whole(1, 1000), 'the channels in a masked span (default: 64; fewer in a narrow model)'),
  encoderDropout: noise(is.belowOne, "the dropout on the encoder's input and each block's output", { default: 0 }),
  encoderProjectionDropout: noise(is.belowOne, 'the dropout after the feature projection', { default: 0 }),
  encoderAttentionDropout: noise(is.belowOne, 'the dropout on the attention weights', { default: 0 }),
  encoderFfIntermDropout: noise(is.belowOne, 'the dropout inside each feed-forward block', { default: 0.1 }),
  encoderLayerDrop: noise(is.belowOne, 'the probability that a batch skips a layer', { default: 0.05 }),

  budget: update(is.optional(is.duration), 'fit the layers, learning rates and updates to this much time, such as 2h', {
    default: null,
  }),
  ...like,
  maxUpdates: {
    ...like.maxUpdates,
    help: 'the number of updates to train for (default: from 2000 for 10 minutes of data to 80000 for 100 hours)',
  },
  patience: update(
    is.optional(is.whole(1)),
    'stop early if validation has not improved for this many updates (default: a quarter of the run, unless you set its length)',
    { before: null },
  ),
  warmupUpdates: { ...like.warmupUpdates, help: 'the updates of learning-rate warm-up (default: 10% of the run)' },
  learningRate: { ...like.learningRate, help: 'the peak learning rate (default: 5e-5; 1e-3 for tiny or adapters)' },
  schedule: { ...like.schedule, default: 'tri-stage' as const },
  decayUpdates: update(is.whole(0), 'the updates over which tri-stage decays to 5% of its peak (default: the rest)'),
  eps: { ...like.eps, default: 1e-8 },
  weightDecay: { ...like.weightDecay, default: 0 },
  clipNorm: { ...like.clipNorm, default: 5 },
  secondsPerBatch: {
    ...like.secondsPerBatch,
    help: 'the seconds in a batch, with padding (default: 200; 16 for tiny)',
  },
  batching: update(
    is.choice(['shapes', 'buckets'] as const),
    'pad batches to a few fixed shapes, which is faster on a GPU, or fill buckets of similar length',
    { default: 'shapes', before: 'buckets' },
  ),

  headLearningRate: head(
    like.learningRate.type,
    'the peak learning rate (default: for a new head, at least 3e-3 in a short run, or 1e-3 for a classifier)',
  ),
  headSchedule: head(like.schedule.type, like.schedule.help),
  headWarmupUpdates: head(like.warmupUpdates.type, 'the updates of learning-rate warm-up'),
  headHoldUpdates: head(like.holdUpdates.type, 'the updates that tri-stage spends at its peak'),
  headDecayUpdates: head(is.whole(0), 'the updates over which tri-stage decays'),
  headOptimizer: head(like.optimizer.type, like.optimizer.help),
  headBetas: head(like.betas.type, like.betas.help),
  headEps: head(like.eps.type, like.eps.help),
  headWeightDecay: head(like.weightDecay.type, like.weightDecay.help),

  ...watch,
  validInterval: { ...watch.validInterval, help: 'the updates between validations (default: 500 in a typical run)' },
  ...MACHINE_SETTINGS,
};

export type GivenFinetuning = Known<typeof FINETUNE_SETTINGS>;
export type FinetuneSettings = Resolved<
  typeof FINETUNE_SETTINGS,
  Unset | 'letterCase' | 'punctuation' | 'recipe' | 'modelName' | 'dryRun'
>;
export type FinetuneOptions = Partial<Values<typeof FINETUNE_SETTINGS>>;
