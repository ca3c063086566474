// A classifier's scores, as scikit-learn counts them, and classification/, where an experiment keeps them for its report.

import type { Entry } from './comparison.js';
import { bootstrap, type Interval, rateInterval, rateOf, type Share } from './resampling.js';
import { type StoredScores, scoreFolder } from './score-files.js';
import type { TrainedOn } from './trained-on.js';

export interface Guess {
  /** The same for the same utterance, whichever model heard it. */
  name: string;
  label: string;
  guess: string;
}

/** Of one class: the utterances that have it, those that were given it, and those of both kinds. */
export interface ClassCounts {
  truths: number;
  guesses: number;
  hits: number;
}

export interface ClassStatistics {
  accuracy: number;
  macroF1: number;
  utterances: number;
  /** 95% intervals. Absent for a single utterance. */
  accuracyInterval?: Interval;
  macroF1Interval?: Interval;
  perClass: (ClassCounts & { label: string; f1: number })[];
  perUtterance: Guess[];
}

const f1Of = ({ truths, guesses, hits }: ClassCounts): number => (2 * hits) / (truths + guesses);

/** The mean over the classes that occur or are guessed. */
export function macroF1(classes: Iterable<ClassCounts>): number {
  const scores = Array.from(classes, f1Of).filter((score) => !Number.isNaN(score));
  return scores.reduce((sum, score) => sum + score, 0) / scores.length;
}

function countsOf(guesses: readonly Guess[]): Map<string, ClassCounts> {
  const counts = new Map<string, ClassCounts>();
  const of = (label: string): ClassCounts =>
    counts.get(label) ?? (counts.set(label, { truths: 0, guesses: 0, hits: 0 }).get(label) as ClassCounts);
  for (const { label, guess } of guesses) {
    of(label).truths++;
    of(guess).guesses++;
    if (guess === label) of(label).hits++;
  }
  return counts;
}

function hitsOf(guesses: readonly Guess[]): Share[] {
  return guesses.map(({ name, label, guess }) => ({ name, count: Number(label === guess), total: 1 }));
}

export function classStatistics(perUtterance: Guess[]): ClassStatistics {
  const [counts, hits] = [countsOf(perUtterance), hitsOf(perUtterance)];
  const byLabel = [...counts].sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }));
  return {
    accuracy: rateOf(hits),
    macroF1: macroF1(counts.values()),
    utterances: hits.length,
    accuracyInterval: rateInterval(hits),
    macroF1Interval:
      hits.length > 1 ? bootstrap(perUtterance, (drawn) => macroF1(countsOf(drawn).values())) : undefined,
    perClass: byLabel.map(([label, own]) => ({ label, ...own, f1: f1Of(own) })),
    perUtterance,
  };
}

/** The 95% interval of the second's macro F1 less the first's, on the utterances that both have. */
export function macroF1Difference(first: readonly Guess[], second: readonly Guess[]): Interval | undefined {
  const byName = new Map(second.map((guess) => [guess.name, guess]));
  const pairs = first.filter(({ name }) => byName.has(name)).map((guess) => [guess, byName.get(guess.name) as Guess]);
  const scoreOf = (drawn: readonly Guess[][], side: number): number =>
    macroF1(countsOf(drawn.map((pair) => pair[side])).values());
  return pairs.length > 1 ? bootstrap(pairs, (drawn) => scoreOf(drawn, 1) - scoreOf(drawn, 0)) : undefined;
}

/** Macro F1 is not a sum over utterances, and so gets no paired test. */
export function classificationEntries(model: string, scores: ClassStatistics & { trainedOn?: TrainedOn }): Entry[] {
  const { accuracy, accuracyInterval, trainedOn } = scores;
  return [
    {
      measure: 'Accuracy',
      model,
      value: accuracy,
      interval: accuracyInterval,
      shares: hitsOf(scores.perUtterance),
      trainedOn,
    },
    { measure: 'Macro F1', model, value: scores.macroF1, interval: scores.macroF1Interval, trainedOn },
  ];
}

export type StoredClassification = ClassStatistics & StoredScores;

/** Kept for the report. */
export const CLASSIFICATION_SCORES = scoreFolder<StoredClassification>('classification', '--labelled', [
  'perUtterance',
  'perClass',
]);
