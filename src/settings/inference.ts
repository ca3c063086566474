// The settings of the commands that run a finished model on audio, and of the language models that help them.
import { FORMAT_NAMES } from '../decode/formats.js';
import { DECODE_DEFAULTS, DECODE_RANGES } from '../decode/index.js';
import { MAX_ORDER } from '../decode/ngrams/model.js';
import { SHARD_FORMATS } from '../labels/unit-shards.js';
import { COMPUTE_SETTINGS, MACHINE_SETTINGS, PARALLEL_SETTINGS, SELECT, TEXT_SETTINGS } from './common.js';
import { needed, option, section, type TypedOptions, type ValueType } from './table.js';
import * as is from './values.js';

export const OPEN_SETTINGS = {
  select: SELECT,
  normalize: option(is.toggle, 'normalise each waveform, whatever the checkpoint says', {
    helpIfOff: 'do not normalise waveforms, whatever the checkpoint says',
  }),
};

export const MODEL_SETTINGS = {
  checkpoint: needed(
    option(is.model, 'an experiment or checkpoint folder, a Hugging Face model, or a torchaudio, fairseq or ONNX file'),
  ),
  ...OPEN_SETTINGS,
  pretrainingOnly: option(is.toggle, "pass over an experiment's fine-tuned model", { commandLine: 'never' }),
  ...COMPUTE_SETTINGS,
};

export const OVERWRITE = option(is.toggle, 'replace files that were edited, or that another command or program wrote');

const AUDIO = needed(
  option(is.paths('audio'), 'audio files, or folders, archives or tables of them', { commandLine: 'arguments' }),
);
const SEGMENTS = 'a table of the segments to use (path, start, end)';

const PHRASES: ValueType<readonly string[]> = {
  ...is.several(is.text('word'), 'list'),
  repeats: true,
  expected: 'an array of words or phrases',
  parse: (text) => text.split(/[,\n，、]/).flatMap((phrase) => phrase.trim() || []),
};

const BEAM_SEARCH = 'Beam search (without these, decoding is greedy):';
const beam = section({ group: BEAM_SEARCH });
export const withLm = section({ group: BEAM_SEARCH, requires: 'lm' });
const { beamSize, lmWeight, wordScore } = DECODE_DEFAULTS;

export const DECODE_SETTINGS = {
  lm: beam(is.file, 'an n-gram language model, as an ARPA file that may be gzipped'),
  beamSize: beam(is.whole(...DECODE_RANGES.beamSize), 'the number of hypotheses to keep', { default: beamSize }),
  lmWeight: withLm(is.between(...DECODE_RANGES.lmWeight), 'the weight of the language model', { default: lmWeight }),
  wordScore: withLm(is.between(...DECODE_RANGES.wordScore), 'a bonus for each word', { default: wordScore }),
  hotwords: beam(PHRASES, 'words or phrases to favour, separated by commas'),
};

const TIMED_SETTINGS = {
  audio: AUDIO,
  format: option(is.choice(FORMAT_NAMES), 'the output format; all but text give times', { default: 'text' }),
  output: option(is.folder, 'write a file for each recording in this folder, instead of printing'),
  overwrite: OVERWRITE,
  ...MODEL_SETTINGS,
};

export const TRANSCRIBE_SETTINGS = {
  ...TIMED_SETTINGS,
  segments: option(
    is.optional(is.file),
    `${SEGMENTS}, or none for whole recordings (default: cut long ones at pauses)`,
  ),
  tier: { ...TEXT_SETTINGS.tier, help: 'draft only what these ELAN or Praat tiers lack, or everything with none' },
  ...DECODE_SETTINGS,
};

const segments = section({ group: 'Making training data:', requires: 'segmentsOutput' });

export const ALIGN_SETTINGS = {
  ...TIMED_SETTINGS,
  audio: { ...AUDIO, help: 'audio files with NAME.txt beside each, or transcribed folders or tables as for finetune' },
  format: { ...TIMED_SETTINGS.format, default: 'textgrid' as const },
  text: option(is.file, 'the transcript, if there is only one recording'),
  tier: TEXT_SETTINGS.tier,
  segmentsOutput: segments(is.file, 'write a table of short segments and their text, for finetune --train'),
  maxSeconds: segments(is.between(1, 600), 'the greatest length of a segment', { default: 20 }),
  minConfidence: segments(is.between(0, 1), 'leave out segments with a lower mean word confidence', { default: 0.3 }),
};

export const CLASSIFY_SETTINGS = {
  audio: AUDIO,
  segments: option(is.file, SEGMENTS),
  format: option(is.choice(['text', 'json']), 'the output format; json gives every probability', { default: 'text' }),
  ...MODEL_SETTINGS,
};

const LAYER = is.whole(0);
const LAYERS: ValueType<number | readonly number[] | 'all'> = {
  ...is.or(is.repeated(LAYER), 'all', 'all'),
  placeholder: 'n,…',
  repeats: false,
  expected: 'a whole number, a list such as 6,9, or all',
  parse: (text) => (text.includes(',') ? is.several(LAYER, 'n') : LAYER).parse(text),
};

export const TARGET_SETTINGS = {
  layerIndex: option(LAYERS, "the layer, counted from 1, or a list of layers, or all (default: the model's output)"),
  units: option(is.toggle, "write discrete units, from the experiment's k-means for this model or else from its head"),
  codebook: option(is.path, 'write discrete units with this labels folder or k-means (joblib, .npy, .pt, safetensors)'),
};

export const EXTRACT_SETTINGS = {
  audio: AUDIO,
  output: needed(option(is.folder, 'the folder to write to')),
  overwrite: OVERWRITE,
  ...TARGET_SETTINGS,
  pool: option(is.choice(['mean']), 'write one vector for each recording, in place of one for each frame'),
  format: option(
    is.choice(['npy', 'km', ...SHARD_FORMATS]),
    'npy and km write a file for each recording, and the others shards of units (default: npy, or km for units)',
  ),
  deduplicate: option(is.toggle, 'in shards, merge repeats of a unit and give their durations'),
  segments: option(
    is.optional(is.file),
    `${SEGMENTS}, or none for whole recordings (default: for shards, cut long ones at pauses)`,
  ),
  ...MODEL_SETTINGS,
  ...PARALLEL_SETTINGS,
  secondsPerPiece: MACHINE_SETTINGS.secondsPerPiece,
  precision: { ...PARALLEL_SETTINGS.precision, default: 'fp32' as const },
  workers: { ...PARALLEL_SETTINGS.workers, help: 'the threads that decode audio (default: 1 on a CPU, 4 for a GPU)' },
};

export const LANGUAGE_MODEL_SETTINGS = {
  text: needed(option(is.paths('file'), 'the text, with a sentence on each line, or as a table of transcripts')),
  output: needed(option(is.file, 'the ARPA file to write, which is gzipped if its name ends in .gz')),
  overwrite: OVERWRITE,
  order: option(is.whole(1, MAX_ORDER), 'the number of words in the longest n-gram', { default: 4 }),
  valid: option(is.file, 'other sentences, on which to measure the perplexity'),
  ...TEXT_SETTINGS,
};

export type ComputeOptions = TypedOptions<typeof COMPUTE_SETTINGS>;
export type TranscribeOptions = TypedOptions<typeof TRANSCRIBE_SETTINGS>;
export type AlignOptions = TypedOptions<typeof ALIGN_SETTINGS>;
export type ClassifyOptions = TypedOptions<typeof CLASSIFY_SETTINGS>;
export type TargetOptions = TypedOptions<typeof TARGET_SETTINGS>;
export type ExtractOptions = TypedOptions<typeof EXTRACT_SETTINGS>;
export type LanguageModelOptions = TypedOptions<typeof LANGUAGE_MODEL_SETTINGS>;
