// The settings of the three kinds of evaluation: of layers, of a recogniser and of a classifier.
import { MAX_CLASSES } from '../labels/record.js';
import { COMPUTE_SETTINGS, TEXT_SETTINGS } from './common.js';
import { DECODE_SETTINGS, MODEL_SETTINGS, OPEN_SETTINGS, OVERWRITE, withLm } from './inference.js';
import { needed, option, section, type TypedOptions } from './table.js';
import * as is from './values.js';

export const EVALUATE_DEFAULTS = { maxMinutes: 60, numClasses: 100, seed: 1337 };

/** The layers' clusters (PNMI), the linear phone probe, ABX, and the CTC probe. */
const MEASURES = ['units', 'phones', 'abx', 'ctc'] as const;
export type Measure = (typeof MEASURES)[number];
const MEASURE = is.choice(MEASURES, (name) => name.toLowerCase());

const EXPERIMENT = option(is.folder, 'the experiment folder', { default: 'exp' });
const CHECKPOINT = option(is.model, "score this model in place of the experiment's");

const layers = section({ group: 'Labels and layers:' });
const tuned = section({ group: 'A recogniser or a classifier:' });

export const LAYER_SCORE_SETTINGS = {
  expDir: needed(EXPERIMENT),
  checkpoint: CHECKPOINT,
  ...OPEN_SETTINGS,
  iteration: layers(is.whole(1), 'the iteration to score (default: the last that has labels)'),
  phones: layers(is.path, 'a file or folder of phone alignments: TextGrid, CTM, PHN, LAB, CSV or JSON Lines'),
  abxItems: layers(is.file, 'a ZeroSpeech .item file, which ABX uses in place of the alignments'),
  transcripts: layers(is.path, 'transcribed audio, for the CTC probe'),
  tier: TEXT_SETTINGS.tier,
  measures: layers(
    { ...is.several(MEASURE, 'list'), repeats: true },
    'what to measure on each layer (default: all that the other flags allow)',
  ),
  numClasses: layers(is.whole(2, MAX_CLASSES), 'the number of clusters for each layer (default: as in the labels)'),
  labelsOnly: layers(is.toggle, 'score only the labels, and not the layers, which take longer'),
  maxMinutes: layers(is.positive, 'the most minutes of audio to score', { default: EVALUATE_DEFAULTS.maxMinutes }),
  seed: layers(is.seed, 'the random seed for sampling, k-means and the probes', { default: EVALUATE_DEFAULTS.seed }),
  ...COMPUTE_SETTINGS,
};

const TUNED_SETTINGS = {
  expDir: EXPERIMENT,
  ...MODEL_SETTINGS,
  checkpoint: CHECKPOINT,
  output: tuned(is.file, "write a table with each utterance's reference and the model's output"),
  overwrite: OVERWRITE,
};

export const RECOGNITION_SCORE_SETTINGS = {
  ...TUNED_SETTINGS,
  transcripts: tuned(is.path, "measure WER and CER on this folder or table (default: fine-tuning's validation set)"),
  tier: TEXT_SETTINGS.tier,
  ...DECODE_SETTINGS,
  tuneLm: withLm(is.toggle, 'find the best --lm-weight and --word-score on this set, and score with them'),
};

export const CLASSIFIER_SCORE_SETTINGS = {
  ...TUNED_SETTINGS,
  labelled: tuned(is.path, 'measure accuracy and macro F1 on this table or folder (default: the validation set)'),
  labelColumn: tuned(is.text('name'), 'the column that holds the class (default: as in training, or label)'),
};

/** The command's flags, from which it tells the kind that is meant. */
export const EVALUATE_SETTINGS = {
  ...LAYER_SCORE_SETTINGS,
  ...RECOGNITION_SCORE_SETTINGS,
  ...CLASSIFIER_SCORE_SETTINGS,
  checkpoint: option(is.repeated(is.model), `${CHECKPOINT.help}; repeat it to compare models`),
  transcripts: tuned(
    is.orAlone(is.path),
    'measure WER and CER on this folder or table, or on the validation set. Before fine-tuning, or with --measures ' +
      'or --phones, it is the data of the CTC probe',
  ),
  labelled: tuned(is.orAlone(is.path), CLASSIFIER_SCORE_SETTINGS.labelled.help),
  units: layers(is.path, 'score these 50 Hz units: JSON Lines, or what extract wrote', { requires: 'phones' }),
  json: option(is.toggle, 'print the scores as JSON'),
  csv: option(is.toggle, 'print the scores as CSV'),
};

export const REPORT_SETTINGS = {
  expDir: needed(EXPERIMENT),
  compareWith: option(is.paths('dir'), 'other experiments, to compare with this one'),
  output: option(is.file, 'where to write the page (default: report.html, or comparison.html, in the first folder)'),
  overwrite: OVERWRITE,
};

export type EvaluateOptions = TypedOptions<typeof LAYER_SCORE_SETTINGS>;
export type ScoreOptions = TypedOptions<typeof RECOGNITION_SCORE_SETTINGS>;
export type ClassifierScoreOptions = TypedOptions<typeof CLASSIFIER_SCORE_SETTINGS>;
