// The table that --segments names: a path, a start and an end on each line, as a voice-activity detector gives them.

import { PretrainError } from '../../support/errors.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { lineError, splitCells } from '../../support/text.js';
import { columnOf, DELIMITERS, tableLines } from '../table-lines.js';

export interface SegmentRow {
  line: number;
  path: string;
  /** In samples at 16 kHz. */
  start: number;
  end: number;
}

interface Columns {
  path: number;
  start: number;
  end: number;
  /** Absent for a table without a header. */
  count?: number;
}

const HEADINGS = {
  path: /^(audio|wav)?_?(path|file|file_?name|file_?path|name|recording)?$/,
  start: /^(start|begin|onset|from)(_?time)?(_?(s|secs?|seconds))?$/,
  end: /^(end|stop|offset|to)(_?time)?(_?(s|secs?|seconds))?$/,
};
const FORM = 'Each line is a path, a start and an end in seconds, such as: talks/one.mp3,1.25,9.8';

export function* readSegments(file: string): Generator<SegmentRow> {
  let table: { delimiter: string; columns: Columns } | undefined;
  let rows = 0;
  for (const { number, text } of tableLines(file)) {
    if (!table) {
      table = recognise(text);
      if (!table) throw lineError(file, number, `this is neither a segment nor a header of path, start, end. ${FORM}`);
      if (table.columns.count) continue;
    }
    const { path, start, end } = cellsOf(text, table.delimiter, table.columns);
    if (!path || !start || !end) throw lineError(file, number, `this does not have the table's columns. ${FORM}`);
    const [from, to] = [start, end].map((time) => {
      const seconds = parseTime(time);
      if (seconds === undefined) throw lineError(file, number, `"${time}" is not a time from 0 up. ${FORM}`);
      return Math.round(seconds * SAMPLE_RATE);
    });
    if (to < from) throw lineError(file, number, `the end, ${end}, is before the start, ${start}. ${FORM}`);
    rows++;
    yield { line: number, path, start: from, end: to };
  }
  if (rows === 0) throw new PretrainError(`${file} lists no segments. ${FORM}`);
}

/** The layout of a table, from its first line. */
function recognise(text: string): { delimiter: string; columns: Columns } | undefined {
  for (const delimiter of [...DELIMITERS, ' ']) {
    const headings = splitCells(text, delimiter);
    const [path, start, end] = Object.values(HEADINGS).map((pattern) => columnOf(headings, pattern));
    if (Math.min(path, start, end) >= 0) return { delimiter, columns: { path, start, end, count: headings.length } };
    const columns = { path: 0, start: 1, end: 2 };
    const cells = cellsOf(text, delimiter, columns);
    if (cells.path && [cells.start, cells.end].every((cell) => /^[-+]?[\d.,:]+(e[-+]?\d+)?$/i.test(cell ?? ''))) {
      return { delimiter, columns };
    }
  }
  return undefined;
}

function cellsOf(text: string, delimiter: string, columns: Columns): { path?: string; start?: string; end?: string } {
  if (delimiter === ' ' && (columns.count ?? 3) === 3 && columns.path === 0 && columns.start === 1) {
    const [, path, start, end] = /^\s*(\S[^\t]*?)(?<!\s)\s+(\S+)\s+(\S+)\s*$/.exec(text) ?? [];
    return { path: path?.replace(/^"(.*)"$/, '$1'), start, end };
  }
  const cells = splitCells(text, delimiter);
  // Cells beyond the table's width could be the halves of numbers with decimal commas, so they are not passed over.
  if (cells.slice(columns.count ?? 3).some(Boolean)) return {};
  return { path: cells[columns.path], start: cells[columns.start], end: cells[columns.end] };
}

/** Seconds, with a point or a comma, or [hours:]minutes:seconds. */
function parseTime(text: string): number | undefined {
  if (!/^\+?(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(text.trim())) return undefined;
  const seconds = text.split(':').reduce((sum, part) => 60 * sum + Number(part.replace(',', '.')), 0);
  return Number.isFinite(seconds) ? seconds : undefined;
}
