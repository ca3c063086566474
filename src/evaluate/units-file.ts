// Scores units from any source, given as JSON Lines, against alignments.
import { MAX_CLASSES } from '../labels/record.js';
import { PretrainError } from '../support/errors.js';
import { FRAME_HOP, SAMPLE_RATE } from '../support/frames.js';
import { lineError } from '../support/text.js';
import type { Alignments } from './alignments.js';
import { largest, type UnitScores, UnitTally } from './unit-scores.js';
import { readUtteranceLines } from './utterance-lines.js';

export interface UnitsFileScores extends UnitScores {
  /** Those that have an alignment, and were scored. */
  utterances: number;
  unaligned: number;
}

/** Each line is {"name": "…", "units": […]}, with a unit for each 20 ms. */
export function scoreUnitsFile(path: string, alignments: Alignments): UnitsFileScores {
  const rows = [...readUtteranceLines(path, 'units')];
  for (const { line, items } of rows) {
    const wrong = items.findIndex((unit) => !Number.isInteger(unit) || Number(unit) < 0 || Number(unit) > MAX_CLASSES);
    if (wrong >= 0) throw lineError(path, line, `unit ${wrong + 1} is not a whole number from 0 to ${MAX_CLASSES}.`);
  }
  const tally = new UnitTally(1 + largest([0, ...rows.map(({ items }) => largest(items as number[]))]));
  const nameFor = alignments.namesAmong(rows.map(({ name }) => name));
  let utterances = 0;
  for (const { name, items } of rows) {
    const aligned = nameFor(name);
    if (aligned === undefined) continue;
    tally.add(items as number[], alignments.trackOfLength(aligned, (items.length * FRAME_HOP) / SAMPLE_RATE));
    utterances++;
  }
  if (utterances === 0) {
    throw new PretrainError(
      `No name in ${path}, such as "${rows[0].name}", is in ${alignments.source}, which has names such as "${alignments.firstName}". Give both files the same names.`,
    );
  }
  return { utterances, unaligned: rows.length - utterances, ...tally.scores() };
}
