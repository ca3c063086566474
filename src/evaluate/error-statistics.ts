// Error rates as a paper gives them: by kind, with an interval, and by utterance for a paired test.

import { type Edits, sumEdits } from '../support/edit-distance.js';
import { countsOf, type ErrorCounts, errorRates, type TextPair, textEdits } from './error-rate.js';
import { type Interval, rateInterval, type Share } from './resampling.js';
import { type StoredScores, scoreFolder } from './score-files.js';

export interface ErrorStatistics extends ErrorCounts {
  wer: number;
  cer: number;
  utterances: number;
  wordEdits: Edits;
  characterEdits: Edits;
  /** 95% bootstrap intervals. Absent for a single utterance. */
  werInterval?: Interval;
  cerInterval?: Interval;
  perUtterance: (ErrorCounts & { name: string })[];
}

/** A `name` is the same for the same utterance, whichever model heard it. */
export function errorStatistics(pairs: readonly (TextPair & { name: string })[]): ErrorStatistics {
  const edits = pairs.map(textEdits);
  const counts = countsOf(edits);
  const perUtterance = pairs.map(({ name }, i) => ({ name, ...countsOf([edits[i]]) }));
  const shares = errorShares(perUtterance);
  return {
    ...errorRates(counts),
    ...counts,
    utterances: pairs.length,
    wordEdits: sumEdits(edits.map(({ wordEdits }) => wordEdits)),
    characterEdits: sumEdits(edits.map(({ characterEdits }) => characterEdits)),
    werInterval: rateInterval(shares.wer),
    cerInterval: rateInterval(shares.cer),
    perUtterance,
  };
}

export function errorShares(utterances: ErrorStatistics['perUtterance']): Record<'wer' | 'cer', Share[]> {
  return {
    wer: utterances.map(({ name, wordErrors, words }) => ({ name, count: wordErrors, total: words })),
    cer: utterances.map(({ name, characterErrors, characters }) => ({
      name,
      count: characterErrors,
      total: characters,
    })),
  };
}

export type StoredRecognition = ErrorStatistics & StoredScores;

/** Kept for the report. */
export const RECOGNITION_SCORES = scoreFolder<StoredRecognition>('recognition', '--transcripts', ['perUtterance']);
