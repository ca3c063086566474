// Reads the units that `extract` writes, or anyone's JSON Lines, and scores them against alignments.

import { readdirSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { MAX_CLASSES } from '../labels/record.js';
import { isShardName, readParquetRows } from '../labels/unit-shards.js';
import { largest } from '../support/collections.js';
import { PretrainError } from '../support/errors.js';
import { explained } from '../support/files.js';
import { FRAME_HOP, SAMPLE_RATE } from '../support/frames.js';
import { isCount } from '../support/json.js';
import { lineError, readLines } from '../support/text.js';
import type { Alignments } from './alignments.js';
import { type UnitScores, UnitTally } from './unit-scores.js';
import { readUtteranceLines } from './utterance-lines.js';

/** Some 23 days. */
const MAX_FRAMES = 1e8;

export interface UnitsFileScores extends UnitScores {
  /** Those that have an alignment, and were scored. */
  utterances: number;
  unaligned: number;
}

interface Utterance {
  name: string;
  /** One for each 20 ms. */
  units: Uint16Array;
}

/** `path` is a folder that `extract` wrote, or a .km, .parquet or JSON Lines file. */
export async function scoreUnitsFile(path: string, alignments: Alignments): Promise<UnitsFileScores> {
  // Of a large corpus, only the few that may have an alignment are kept.
  const rows: Utterance[] = [];
  let [total, firstName] = [0, ''];
  for await (const row of readUnits(path)) {
    if (total++ === 0) firstName = row.name;
    if (alignments.namesAmong([row.name])(row.name) !== undefined) rows.push(row);
  }
  if (rows.length === 0) {
    throw new PretrainError(
      `No name in ${path}, such as "${firstName}", is in ${alignments.source}, which has names such as "${alignments.firstName}". Give both files the same names.`,
    );
  }
  const tally = new UnitTally(1 + largest(rows.map(({ units }) => largest(units))));
  const nameFor = alignments.namesAmong(rows.map(({ name }) => name));
  let utterances = 0;
  for (const { name, units } of rows) {
    const aligned = nameFor(name);
    if (aligned === undefined) continue;
    tally.add(units, alignments.trackOfLength(aligned, (units.length * FRAME_HOP) / SAMPLE_RATE));
    utterances++;
  }
  return { utterances, unaligned: total - utterances, ...tally.scores() };
}

export async function* readUnits(path: string): AsyncGenerator<Utterance, void> {
  if (!explained(path, () => statSync(path)).isDirectory()) return yield* readFile(path, basename(path));
  const names = explained(path, () => readdirSync(path, { recursive: true, encoding: 'utf8' })).sort();
  const layers = names.filter((name) => /^layer-\d+$/.test(name));
  if (layers.length > 1)
    throw new PretrainError(`${path} holds several layers. Name one, as ${join(path, layers[0])}.`);
  const shards = names.filter((name) => isShardName(basename(name)));
  const files = shards.length > 0 ? shards : names.filter((name) => name.endsWith('.km'));
  if (files.length === 0)
    throw new PretrainError(`${path} holds no units. Name a folder that \`extract --units\` wrote.`);
  for (const name of files) yield* readFile(join(path, name), name);
}

async function* readFile(path: string, name: string): AsyncGenerator<Utterance, void> {
  if (/\.km$/i.test(name)) {
    const [line, second] = readLines(path);
    if (second) throw lineError(path, second.number, 'a .km file must be one line, of one recording. Use JSON Lines.');
    const row = { units: line?.text.trim().split(/\s+/).map(Number) ?? [] };
    yield { name: name.slice(0, -'.km'.length), units: framesOf(row, (problem) => lineError(path, 1, problem)) };
  } else if (/\.parquet$/i.test(name)) {
    let number = 0;
    for await (const row of readParquetRows(path)) {
      number++;
      const fault = (problem: string): Error => new PretrainError(`${path}, row ${number}: ${problem}`);
      if (typeof row.name !== 'string') throw fault('there is no "name". Give it the columns name and units.');
      yield { name: row.name, units: framesOf(row, fault) };
    }
  } else {
    for (const { line, name, row } of readUtteranceLines(path, 'units')) {
      yield { name, units: framesOf(row, (problem) => lineError(path, line, problem)) };
    }
  }
}

/** With `durations`, each unit is repeated that many times. */
function framesOf(row: Record<string, unknown>, fault: (problem: string) => Error): Uint16Array {
  // Parquet's int64, in which Python writes any list of integers, comes as bigint.
  const [units, durations] = [row.units, row.durations].map((list) =>
    Array.isArray(list) ? list.map((item) => (typeof item === 'bigint' ? Number(item) : item)) : undefined,
  );
  if (!units) throw fault('there is no list of "units". Give it the columns name and units.');
  const wrong = units.findIndex((unit) => !isCount(unit) || unit > MAX_CLASSES);
  if (wrong >= 0) throw fault(`unit ${wrong + 1} is not a whole number from 0 to ${MAX_CLASSES}.`);
  if (!durations) return Uint16Array.from(units);

  const total = durations.length === units.length && durations.every(isCount) && durations.reduce((a, b) => a + b, 0);
  if (total === false || total > MAX_FRAMES) throw fault('"durations" must give each unit its number of 20 ms frames.');
  const frames = new Uint16Array(total);
  for (let i = 0, start = 0; i < units.length; start += durations[i++])
    frames.fill(units[i], start, start + durations[i]);
  return frames;
}
