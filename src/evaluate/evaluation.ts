// evaluation.json: the newest scores of an iteration, with what the report needs to draw them.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { PretrainError } from '../support/errors.js';
import { formatCount, formatDuration } from '../support/format.js';
import type { Split } from '../support/layout.js';
import { readStored, writeStored } from '../support/stored-json.js';
import type { PhoneTrack } from './alignments.js';
import type { PhoneTable, UnitScores } from './unit-scores.js';

const FORMAT = { name: 'evaluation', version: 1 };

export interface Evaluation {
  iteration: number;
  /** The model whose layers were scored. Absent when there is none yet. `step` is for the iteration's own. */
  checkpoint?: { name: string; step?: number; fingerprint: string };
  /** The audio that was scored. */
  utterances: number;
  seconds: number;
  /** The labels that the iteration trains on. Absent when there are none yet. */
  labels?: UnitScores;
  /** From layer 0, the transformer's input. */
  layers: (UnitScores & { layer: number })[];
  /** By PNMI. Absent without alignments. */
  bestLayer?: number;
}

export interface StoredEvaluation extends Evaluation {
  /** A hash of everything that the scores depend on. */
  inputs: string;
  /** The fingerprint of the labels' codebook. */
  codebook?: string;
  tables: { labels?: PhoneTable; bestLayer?: PhoneTable };
  example?: Example;
}

/** A few seconds of one utterance. */
export interface Example {
  split: Split;
  utterance: number;
  firstFrame: number;
  frames: number;
  phones?: PhoneTrack;
  /** The units of the best layer. */
  units?: number[];
}

/** As many frames as fit across the page with their units legible. */
export const EXAMPLE_FRAMES = 100;

const pathIn = (runFolder: string): string => join(runFolder, 'evaluation.json');

export function readEvaluation(runFolder: string): StoredEvaluation | undefined {
  if (!existsSync(pathIn(runFolder))) return undefined;
  const stored = readStored<StoredEvaluation>(pathIn(runFolder), FORMAT);
  if (Array.isArray(stored.layers) && stored.tables) return stored;
  throw new PretrainError(`${pathIn(runFolder)} is damaged. Run \`hubert-pretrain evaluate\` again.`);
}

export function writeEvaluation(runFolder: string, evaluation: StoredEvaluation): void {
  writeStored(pathIn(runFolder), FORMAT, evaluation);
}

type Scores = Pick<Evaluation, 'labels' | 'layers' | 'bestLayer'>;

/** The scores as a table of text, with its heading first. */
export function scoreRows({ labels, layers, bestLayer }: Scores): string[][] {
  const aligned = (labels ?? layers[0]).pnmi !== undefined;
  const row = (
    name: string,
    { used, clusters, perplexity, pnmi, phonePurity, clusterPurity }: UnitScores,
  ): string[] => [
    name,
    `${used}/${clusters}`,
    perplexity.toFixed(1),
    ...(aligned ? [pnmi, phonePurity, clusterPurity].map((score = 0) => score.toFixed(3)) : []),
  ];
  return [
    ['Units', 'Clusters used', 'Perplexity', ...(aligned ? ['PNMI', 'Phone purity', 'Cluster purity'] : [])],
    ...(labels ? [row('labels', labels)] : []),
    ...layers.map((scores) => row(`layer ${scores.layer}${scores.layer === bestLayer ? ' (best)' : ''}`, scores)),
  ];
}

export function formatScores(scores: Scores): string {
  const rows = scoreRows(scores);
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const padded = (cell: string, column: number): string => cell[column ? 'padStart' : 'padEnd'](widths[column]);
  return rows.map((row) => row.map(padded).join('  ')).join('\n');
}

export function formatEvaluation(evaluation: Evaluation): string {
  const { iteration, checkpoint, utterances, seconds } = evaluation;
  const scored = `${formatCount(utterances, 'utterance')} (${formatDuration(seconds)})`;
  return `Iteration ${iteration}${checkpoint ? `, ${checkpoint.name}` : ''}, on ${scored}:\n${formatScores(evaluation)}`;
}
