// Chooses a decoder.
import type { Vocabulary } from '../model/vocabulary.js';
import { UsageError } from '../support/errors.js';
import { BeamDecoder } from './beam.js';
import type { Decoder } from './decoder.js';
import { greedyDecoder } from './greedy.js';
import { BEGIN, END, emptyLevel, LanguageModel, UNKNOWN } from './ngrams/model.js';

export type { Decoder, Word } from './decoder.js';
export type { LanguageModel } from './ngrams/model.js';
export { readLanguageModel } from './ngrams/read.js';
export { textOf } from './words.js';

export interface DecodeOptions<Model = LanguageModel> {
  lm?: Model;
  /** The most hypotheses that the search keeps. */
  beamSize?: number;
  /** Multiplies the language model's natural log-probability. */
  lmWeight?: number;
  /** Is added for each word. */
  wordScore?: number;
  /** Words or phrases to favour, such as names. */
  hotwords?: readonly string[];
}

export const DECODE_DEFAULTS = { beamSize: 100, lmWeight: 0.5, wordScore: 1.5 };
export const DECODE_RANGES = { beamSize: [1, 10_000], lmWeight: [0, 100], wordScore: [-100, 100] } as const;

const NO_WORDS = new LanguageModel('no model', [UNKNOWN, BEGIN, END], [emptyLevel(3, true)]);

/** For one recording. It is greedy unless `lm`, `beamSize` or `hotwords` is given. */
export function createDecoder(vocabulary: Vocabulary, options: DecodeOptions = {}): Decoder {
  checkDecodeOptions(options);
  const { lm, hotwords = [] } = options;
  if (lm !== undefined && !(lm instanceof LanguageModel)) {
    throw new UsageError('lm must be a language model that has been loaded.');
  }
  if (!lm && hotwords.length === 0 && options.beamSize === undefined) return greedyDecoder(vocabulary);
  const { beamSize, lmWeight, wordScore } = withDefaults(options);
  const scoring = lm ? { lm, lmWeight, wordScore } : { lm: NO_WORDS, lmWeight: 0, wordScore: 0 };
  return new BeamDecoder(vocabulary, { ...scoring, hotwords }, beamSize);
}

export function withDefaults(options: DecodeOptions<unknown>): typeof DECODE_DEFAULTS {
  const { beamSize = DECODE_DEFAULTS.beamSize, lmWeight = DECODE_DEFAULTS.lmWeight } = options;
  return { beamSize, lmWeight, wordScore: options.wordScore ?? DECODE_DEFAULTS.wordScore };
}

export function checkDecodeOptions(options: DecodeOptions<unknown>): void {
  for (const [name, value] of Object.entries(withDefaults(options))) {
    const [least, most] = DECODE_RANGES[name as keyof typeof DECODE_RANGES];
    const isWhole = name === 'beamSize';
    if ((isWhole ? Number.isInteger : Number.isFinite)(value) && value >= least && value <= most) continue;
    throw new UsageError(
      `${name} cannot be ${value}. It must be a ${isWhole ? 'whole ' : ''}number from ${least} to ${most}.`,
    );
  }
  const { lm, lmWeight, wordScore, hotwords = [] } = options;
  if (!Array.isArray(hotwords) || hotwords.some((word) => typeof word !== 'string')) {
    throw new UsageError('hotwords must be an array of words or phrases.');
  }
  if (lm === undefined && (lmWeight ?? wordScore) !== undefined) {
    throw new UsageError('--lm-weight and --word-score weigh a language model. Name one with --lm, or leave them out.');
  }
}
