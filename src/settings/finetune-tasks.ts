// The defaults of fine-tuning that depend on its task. Those that are plain values are in recipes/finetune.
import type { Symbols, TaskName } from '../data/transcripts/targets.js';
import type { EncoderConfig } from '../model/config.js';
import { CLASSIFIER_PROJECTION } from '../model/heads/classifier.js';
import type { HeadDescription } from '../model/heads/index.js';
import type { ModelDescription } from '../model/hubert.js';
import type { Vocabulary } from '../model/vocabulary.js';
import type { GivenFinetuning } from './finetune.js';

/** What a task needs of a budget. */
export interface Appetite {
  /** More layers train only if the time still allows this many updates, and this many passes over the data. */
  enough: { updates: number; passes: number };
  /** A run ends when it has had both of these, whatever time is left. */
  most: { updates: number; passes: number };
  /** How many layers may train, from the fewest, each with the hours of data that it needs. */
  rungs: readonly { layers: number | 'all'; leastHours: number }[];
  /** The settings of a run that trains only the last layers. The rate is for one or two, and falls with more. */
  forTheTop: Partial<GivenFinetuning> & { learningRate: number };
}

/** A model with fewer layers is small, and is trained whole. */
export const DEEP = 10;

interface TaskDefaults {
  /** A file of recipes/finetune. */
  recipe?: string;
  appetite: Appetite;
  /** With fewer hours than this, only the head of a deep model trains, even without a budget. */
  leastHoursForLayers: number;
  updatesFor(hours: number, secondsPerUpdate: number): number;
  /** How long a new head trains alone, and its least rate. */
  headStart(maxUpdates: number): { updates: number; learningRate: number };
  /** `kept` is the head that the run goes on with. */
  modelOf(encoder: EncoderConfig, symbols: Symbols, kept?: HeadDescription): Required<ModelDescription>;
}

/** The updates of fairseq's fine-tuning configurations for base, by the hours that they train on. */
const LENGTHS = [
  { hours: 1, updates: 13_000 },
  { hours: 10, updates: 20_000 },
  { hours: 100, updates: 80_000 },
  { hours: 960, updates: 320_000 },
];
const LEAST_CTC_UPDATES = 2000;
const RECIPE_FROZEN_UPDATES = 10_000;
const CLASSIFIER_LENGTH = { passes: 20, least: 500, most: 100_000 };

/** A short run leaves the head little time, and so gives it a higher rate. */
const quickStart = (maxUpdates: number, learningRate: number): ReturnType<TaskDefaults['headStart']> => ({
  updates: Math.floor(maxUpdates / 10),
  learningRate,
});

export const TASK_DEFAULTS: Record<TaskName, TaskDefaults> = {
  transcribe: {
    appetite: {
      // CTC sits on a plateau for hundreds of updates.
      enough: { updates: 1500, passes: 8 },
      most: { updates: 3000, passes: 100 },
      rungs: [
        { layers: 1, leastHours: 0 },
        { layers: 2, leastHours: 0 },
        { layers: 4, leastHours: 0 },
        { layers: 8, leastHours: 0.25 },
        { layers: 'all', leastHours: 1 },
      ],
      // Chosen on w2v-BERT 2.0 with half an hour of transcripts. So few layers cannot fill the recipe's long masks.
      forTheTop: {
        ...{ learningRate: 5e-4, headLearningRate: 5e-3, maskProb: 0.1, maskLength: 2, maskChannelProb: 0.2 },
        ...{ encoderDropout: 0.1, encoderLayerDrop: 0 },
      },
    },
    leastHoursForLayers: 0,
    updatesFor,
    headStart: (maxUpdates) =>
      maxUpdates < LENGTHS[0].updates
        ? quickStart(maxUpdates, 3e-3)
        : { updates: RECIPE_FROZEN_UPDATES, learningRate: 0 },
    modelOf: (encoder, { vocabulary }) => ({ encoder, head: { kind: 'ctc', vocabulary: vocabulary as Vocabulary } }),
  },

  classify: {
    recipe: 'classify',
    appetite: {
      enough: { updates: 300, passes: 5 },
      most: { updates: 1000, passes: 30 },
      rungs: [
        { layers: 0, leastHours: 0 },
        { layers: 4, leastHours: 0.25 },
        { layers: 'all', leastHours: 1 },
      ],
      forTheTop: { learningRate: 2e-4, headLearningRate: 3e-3 },
    },
    // On a few minutes, layers that train learn the voices, and do worse on new ones than frozen layers do.
    leastHoursForLayers: 0.25,
    updatesFor(hours, secondsPerUpdate): number {
      const { passes, least, most } = CLASSIFIER_LENGTH;
      return Math.min(most, Math.max(least, 100 * Math.round((passes * 3600 * hours) / secondsPerUpdate / 100)));
    },
    headStart: (maxUpdates) => quickStart(maxUpdates, 1e-3),
    // transformers has no classifier on top of layers that halve the frame rate, so those are left out.
    modelOf: ({ subsamplingLayers: _, ...encoder }, { labels = [] }, kept) => ({
      encoder,
      head: {
        ...{ projection: CLASSIFIER_PROJECTION, mixedLayers: encoder.layers + 1, ...kept },
        ...{ kind: 'classifier', labels },
      },
    }),
  },
};

/**
 * Linear between fairseq's lengths, with both axes logarithmic, and to the nearest thousand. Less than an hour is passed
 * over as often as an hour is.
 */
export function updatesFor(hours: number): number {
  const above = LENGTHS.findIndex((length) => length.hours >= hours);
  if (above === 0) return Math.max(LEAST_CTC_UPDATES, 1000 * Math.round((hours * LENGTHS[0].updates) / 1000));
  if (above < 0) return LENGTHS[LENGTHS.length - 1].updates;
  const [low, high] = [LENGTHS[above - 1], LENGTHS[above]];
  const share = Math.log(hours / low.hours) / Math.log(high.hours / low.hours);
  return 1000 * Math.round((low.updates * (high.updates / low.updates) ** share) / 1000);
}
