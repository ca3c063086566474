// The tables that users bring, of segments or of transcripts, from a script or a spreadsheet.
import { CsvError, parse } from 'csv-parse/sync';
import { PretrainError } from '../../support/errors.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { lineError, readLines } from '../../support/text.js';
import { namedAsAudio } from './folder.js';
import type { Segment } from './source.js';

export interface Row {
  line: number;
  path: string;
  text?: string;
  segment?: Segment;
}

/** By heading, where "Start time (s)" is matched as start_time_s. An earlier pattern wins. */
const HEADINGS = {
  path: [/^(audio|wav)?_?(path|file|file_?name|file_?path)?$/, /^(audio|wav)?_?(name|recording)$/],
  text: [/^(sentence|text|transcript|transcription)$/],
  start: [/^(start|begin|onset|from)(_?time)?(_?(s|secs?|seconds))?$/],
  end: [/^(end|stop|offset|to)(_?time)?(_?(s|secs?|seconds))?$/],
};
type Column = keyof typeof HEADINGS;

/** What a table is read for: the columns that it needs, in the order that they have without a header. */
const PURPOSES = {
  segment: {
    needs: ['path', 'start', 'end'] as Column[],
    form: 'Each line is a path, a start and an end in seconds, such as: talks/one.mp3,1.25,9.8',
  },
  utterance: {
    needs: ['path', 'text'] as Column[],
    form: 'Each line is an audio path, a tab and its text, or a header names the columns "path" and "text".',
  },
};

interface Layout {
  delimiter: string;
  /** What each column holds. */
  columns: (Column | undefined)[];
  hasHeader: boolean;
}

const DELIMITERS = ['\t', ';', ',', '|', ' '];
/** A spreadsheet's title and notes may come before the header. */
const MAX_TITLE_LINES = 10;
/** Comments, a spreadsheet's "sep=" line, and rows of empty cells. */
const NO_ROW = /^(#\s|#$|sep=.$|[\s,;|"]*$)/;

export function* readRows(file: string, purpose: keyof typeof PURPOSES): Generator<Row> {
  const { needs, form } = PURPOSES[purpose];
  let layout: Layout | undefined;
  const titles: number[] = [];
  let rows = 0;
  const notATable = (): Error => lineError(file, titles[0], `this is neither a header nor a row. ${form}`);
  for (const { number, text } of readLines(file)) {
    if (NO_ROW.test(text)) continue;
    if (!layout) {
      layout = recognise(text, needs);
      if (!layout && titles.push(number) > MAX_TITLE_LINES) throw notATable();
      if (layout && !layout.hasHeader && titles.length > 0) throw notATable();
      if (!layout || layout.hasHeader) continue;
    }
    const fail = (problem: string): Error => lineError(file, number, `${problem} ${form}`);
    const { path = '', text: words, start, end } = fieldsOf(text, layout, fail);
    rows++;
    const segment = start === undefined ? undefined : segmentOf(start, end as string, fail);
    yield { line: number, path, text: words, segment: segment && { ...segment, origin: { file, line: number } } };
  }
  if (!layout && titles.length > 0) throw notATable();
  if (rows === 0) throw new PretrainError(`${file} lists no ${purpose}s. ${form}`);
}

function recognise(line: string, needs: Column[]): Layout | undefined {
  const hasText = needs.includes('text');
  const readings = DELIMITERS.filter((delimiter) => delimiter !== ' ' || !hasText).map((delimiter) => ({
    delimiter,
    cells: cellsOf(line, delimiter, true),
  }));
  const isTime = (cell = ''): boolean => /^[-+]?[\d.,:]+(e[-+]?\d+)?$/i.test(cell);
  // A text may hold any delimiter, so the one that ends the path soonest is the table's.
  const [first] = readings
    .filter(({ cells: [path, a, b] }) => (hasText ? a !== undefined && namedAsAudio(path) : isTime(a) && isTime(b)))
    .sort((a, b) => a.cells[0].length - b.cells[0].length);
  if (first) return { delimiter: first.delimiter, columns: needs, hasHeader: false };
  for (const { delimiter } of readings) {
    const headings = cellsOf(line, delimiter).map((cell) =>
      cell.toLowerCase().replace(/\W+/g, '_').replace(/^_|_$/g, ''),
    );
    const places = needs.map((column) =>
      HEADINGS[column].map((name) => headings.findIndex((cell) => cell && name.test(cell))).find((at) => at >= 0),
    );
    if (places.includes(undefined)) continue;
    return { delimiter, columns: headings.map((_, at) => needs[places.indexOf(at)]), hasHeader: true };
  }
  return undefined;
}

/** With `pathAndTimes`, a path that holds spaces need not be quoted, even where spaces part the cells. */
function cellsOf(line: string, delimiter: string, pathAndTimes = false): string[] {
  if (delimiter === ' ' && pathAndTimes) {
    const [, ...cells] = /^\s*(\S[^\t]*?)(?<!\s)\s+(\S+)\s+(\S+)\s*$/.exec(line) ?? ['', line];
    return cells.map((cell) => cell.replace(/^"(.*)"$/, '$1'));
  }
  const text = delimiter === ' ' ? line.replace(/ +/g, ' ') : line;
  try {
    return parse(text, { delimiter, trim: true, relax_quotes: true })[0];
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    // As in Common Voice, the quotes are a part of the text.
    return parse(text, { delimiter, trim: true, quote: false })[0];
  }
}

function fieldsOf(line: string, layout: Layout, fail: (problem: string) => Error): Partial<Record<Column, string>> {
  const { delimiter, columns, hasHeader } = layout;
  const cells = cellsOf(line, delimiter, columns.join() === 'path,start,end');
  if (delimiter !== '\t' && line.split('"').length % 2 === 0 && cells.some((cell) => cell.startsWith('"'))) {
    throw fail('a quoted text does not end on this line. Take the line break out of it, or close its quotes.');
  }
  // Cells beyond the table's width could be the halves of numbers with decimal commas, so they are not passed over.
  if (cells.slice(columns.length).some(Boolean)) {
    const quotes = delimiter === '\t' ? '' : ` Put double quotes around a cell that has "${delimiter}" in it.`;
    const remedy = hasHeader ? '' : ' With more columns, start the table with a header.';
    throw fail(`this has ${cells.length} columns, not ${columns.length}.${quotes}${remedy}`);
  }
  const lacking = columns.find((column, at) => column && (column === 'text' ? at >= cells.length : !cells[at]));
  if (lacking) throw fail(`this has no ${lacking}. Keep each row on one line.`);
  return Object.fromEntries(columns.map((column, at) => [column, cells[at]]));
}

/** Times are seconds, with a point or a comma, or [hours:]minutes:seconds. */
function segmentOf(from: string, to: string, fail: (problem: string) => Error): Segment {
  const [start, end] = [from, to].map((time) => {
    const seconds = time.split(':').reduce((sum, part) => 60 * sum + Number(part.replace(',', '.')), 0);
    const isTime = /^\+?(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(time.trim()) && Number.isFinite(seconds);
    if (!isTime) throw fail(`"${time}" is not a time from 0 up.`);
    return Math.round(seconds * SAMPLE_RATE);
  });
  if (end < start) throw fail(`the end, ${to}, is before the start, ${from}.`);
  return { start, end };
}
