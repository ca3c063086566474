// A table of audio paths and their text, such as Common Voice's TSV files.
import { existsSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { PretrainError } from '../../support/errors.js';
import { lineError, splitCells } from '../../support/text.js';
import { namedAsAudio } from '../corpus/sources.js';
import { isInside } from '../manifest-snapshot.js';
import { columnOf, DELIMITERS, tableLines } from '../table-lines.js';
import type { TranscribedSet } from './source.js';

interface Row {
  path: string;
  text: string;
}

interface Layout {
  delimiter: string;
  path: number;
  text: number;
  /** The number of columns. */
  count: number;
  hasHeader: boolean;
}

const PATH_HEADING = /^(audio|wav)?_?(path|file|file_?name|file_?path)?$/;
const TEXT_HEADING = /^(sentence|text|transcript|transcription)$/;
/** A spreadsheet's title and notes may come before the header. */
const MAX_TITLE_LINES = 10;
const FORM = 'Each line is an audio path, a tab and its text, or a header names the columns "path" and "text".';

export function readTranscriptTable(file: string): TranscribedSet {
  const rows = [...readRows(file)];
  const base = baseOf(file, rows);
  const paths = rows.map(({ path }) => placed(base, path));
  // Names start below the folder that all files share, so that they stay the same when the corpus moves.
  let root = dirname(paths[0]);
  for (const path of paths) while (!isInside(root, path) && root !== dirname(root)) root = dirname(root);
  return { root, utterances: rows.map(({ text }, i) => ({ name: relative(root, paths[i]), text })), leftOut: [] };
}

function* readRows(file: string): Generator<Row> {
  let layout: Layout | undefined;
  const titles: number[] = [];
  let rows = 0;
  const notATable = (): Error => lineError(file, titles[0], `this is neither a header nor an utterance. ${FORM}`);
  for (const { number, text: line } of tableLines(file)) {
    if (!layout) {
      layout = recognise(line);
      if (!layout && titles.push(number) > MAX_TITLE_LINES) throw notATable();
      if (layout && !layout.hasHeader && titles.length > 0) throw notATable();
      if (!layout || layout.hasHeader) continue;
    }
    const row = rowOf(line, layout);
    if (typeof row === 'string') throw lineError(file, number, row);
    rows++;
    yield row;
  }
  if (!layout && titles.length > 0) throw notATable();
  if (rows === 0) throw new PretrainError(`${file} lists no utterances. ${FORM}`);
}

function recognise(line: string): Layout | undefined {
  const readings = DELIMITERS.map((delimiter) => ({ delimiter, cells: splitCells(line, delimiter) }));
  // The text may hold any delimiter, so the one that ends the path soonest is the table's.
  const [first] = readings
    .filter(({ cells }) => cells.length > 1 && namedAsAudio(cells[0]))
    .sort((a, b) => a.cells[0].length - b.cells[0].length);
  if (first) return { delimiter: first.delimiter, path: 0, text: 1, count: 2, hasHeader: false };
  for (const { delimiter, cells } of readings) {
    const [path, text] = [PATH_HEADING, TEXT_HEADING].map((name) => columnOf(cells, name));
    if (path >= 0 && text >= 0) return { delimiter, path, text, count: cells.length, hasHeader: true };
  }
  return undefined;
}

/** The row, or what is wrong with it. */
function rowOf(line: string, { delimiter, path, text, count, hasHeader }: Layout): Row | string {
  const cells = splitCells(line, delimiter);
  // Common Voice's tabs part cells that are not quoted, whatever marks they hold.
  if (delimiter !== '\t' && line.split('"').length % 2 === 0 && cells.some((cell) => cell.startsWith('"'))) {
    return 'a quoted text does not end on this line. Take the line break out of it, or close its quotes.';
  }
  if (cells.slice(count).some(Boolean)) {
    const remedy = hasHeader ? '' : ' With more than two, start the table with a header that names "path" and "text".';
    const quotes = delimiter === '\t' ? '' : ` Put double quotes around a text that has "${delimiter}" in it.`;
    return `this has ${cells.length} columns, not ${count}.${quotes}${remedy}`;
  }
  if (!cells[path] || cells.length <= text) return `this lacks a path or a text. Keep each on one line. ${FORM}`;
  return { path: cells[path], text: cells[text] };
}

/** Where relative paths start: beside the table, in Common Voice's clips/ there, or in the current folder. */
function baseOf(file: string, rows: readonly Row[]): string {
  const bases = [dirname(file), join(dirname(file), 'clips'), '.'].map((folder) => resolve(folder));
  const sample = rows.filter((_, i) => i % Math.ceil(rows.length / 100) === 0);
  const found = bases.map((base) => sample.filter(({ path }) => existsSync(placed(base, path))).length);
  if (Math.max(...found) > 0) return bases[found.indexOf(Math.max(...found))];
  throw new PretrainError(
    `The audio that ${file} lists, such as ${rows[0].path}, is not in ${bases[0]}, in clips/ there or in the ` +
      'current folder. Move the table, or correct its paths.',
  );
}

/** A table made on Windows has backslashes. */
function placed(base: string, path: string): string {
  const asWritten = resolve(base, path);
  return path.includes('\\') && !existsSync(asWritten) ? resolve(base, path.replaceAll('\\', '/')) : asWritten;
}
