// What `evaluate` prints, in each of its forms.

import { classificationEntries } from '../evaluate/classification.js';
import { compare, comparisonTable, type Entry, layerEntries, recognitionEntries } from '../evaluate/comparison.js';
import type { Evaluation } from '../evaluate/evaluation.js';
import { layerTable } from '../evaluate/layer-table.js';
import { formatInterval, type Interval } from '../evaluate/resampling.js';
import { tableCsv, tableText } from '../evaluate/table.js';
import { trainedOnClause } from '../evaluate/trained-on.js';
import type { UnitsFileScores } from '../evaluate/units-file.js';
import type { ClassifierScores } from '../pipeline/evaluate/classifier.js';
import type { Failure } from '../pipeline/inference/audio-inputs.js';
import type { RecognitionScores } from '../pipeline/inference/transcribe-score.js';
import { type Edits, formatEdits } from '../support/edit-distance.js';
import { formatCount, formatDuration } from '../support/format.js';

export interface Printed {
  text: string;
  csv: string;
  json: object;
  /** The audio that could not be read. */
  failed?: Failure[];
}

/** One model's scores, which may go into a table with others'. */
export interface ModelScores extends Printed {
  entries(model: string): Entry[];
}

export function ofLayers(scores: Evaluation): ModelScores {
  const { iteration, checkpoint, utterances, seconds, labels, layers, trainedOn } = scores;
  const table = layerTable(scores);
  // Each probe says for itself what it was measured on.
  const audio =
    labels || layers.length > 0
      ? `, on ${formatCount(utterances, 'utterance')} (${formatDuration(seconds)})${trainedOnClause(trainedOn)}`
      : '';
  return {
    text: `Iteration ${iteration}${checkpoint ? `, ${checkpoint.name}` : ''}${audio}:\n${tableText(table)}`,
    csv: tableCsv(table),
    json: scores,
    entries: (model) => layerEntries(model, scores),
  };
}

export function ofUnitsFile(scores: UnitsFileScores): Printed {
  const rest = scores.unaligned > 0 ? `, without ${formatCount(scores.unaligned)} that have no alignment` : '';
  const table = layerTable({ labels: scores, layers: [] });
  const text = `On ${formatCount(scores.utterances, 'utterance')}${rest}:\n${tableText(table)}`;
  return { text, csv: tableCsv(table), json: scores };
}

export function ofRecognition(scores: RecognitionScores): ModelScores {
  const line = (
    name: string,
    rate: number,
    errors: number,
    total: string,
    edits: Edits,
    interval?: Interval,
  ): string => {
    const counted = `${formatCount(errors, 'error')} in ${total}: ${formatEdits(edits)}`;
    return `${name} ${percent(rate)}  ${counted}${interval ? `; 95% interval ${formatInterval(interval)}` : ''}`;
  };
  const [words, characters] = [formatCount(scores.words, 'word'), formatCount(scores.characters, 'character')];
  const lines = [
    heading(scores, '', scores.decoding),
    line('WER', scores.wer, scores.wordErrors, words, scores.wordEdits, scores.werInterval),
    line('CER', scores.cer, scores.characterErrors, characters, scores.characterEdits, scores.cerInterval),
  ];
  return ofFinetuned(scores, lines, (name) => recognitionEntries(name, scores));
}

export function ofClassifier(scores: ClassifierScores): ModelScores {
  const entries = (name: string): Entry[] => classificationEntries(name, scores);
  const classes = formatCount(scores.perClass.filter(({ truths }) => truths > 0).length, 'class');
  const lines = entries(scores.model).map(
    ({ measure, value, interval }) =>
      `${measure} ${percent(value)}${interval ? `  95% interval ${formatInterval(interval)}` : ''}`,
  );
  return ofFinetuned(scores, [heading(scores, ` of ${classes}`), ...lines], entries);
}

type Finetuned = RecognitionScores | ClassifierScores;

function ofFinetuned(scores: Finetuned, lines: string[], entries: ModelScores['entries']): ModelScores {
  const csv = tableCsv(comparisonTable(compare(entries(scores.model))));
  return { text: lines.join('\n'), csv, json: scores, entries, failed: scores.failed };
}

function heading({ utterances, leftOut, trainedOn }: Finetuned, ofWhat: string, decoding?: string): string {
  const rest = `${leftOut > 0 ? `, without ${formatCount(leftOut)} left out` : ''}${decoding ? ` (${decoding})` : ''}`;
  return `On ${formatCount(utterances, 'utterance')}${ofWhat}${rest}${trainedOnClause(trainedOn)}:`;
}

const percent = (share: number): string => `${(100 * share).toFixed(2).padStart(6)}%`;

export function ofSeveral(models: ReadonlyMap<string, ModelScores>): Printed {
  const comparison = compare([...models].flatMap(([name, { entries }]) => entries(name)));
  const table = comparisonTable(comparison);
  return {
    text: tableText(table),
    csv: tableCsv(table),
    json: { comparison, models: [...models.values()].map(({ json }) => json) },
    failed: [...models.values()].flatMap(({ failed = [] }) => failed),
  };
}
