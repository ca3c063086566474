// ELAN's export as tab-delimited text, in whichever layout and with whichever times its dialog was set to give.

import { type Annotated, type Annotation, pathsOfUrl, type Tier } from '../../../formats/annotations/tiers.js';
import { parseClock } from '../../../support/format.js';
import { type Line, lineError } from '../../../support/text.js';
import { sourceNamed } from '../choose.js';
import { columnsOf } from '../columns.js';
import { namedAsAudio } from '../folder.js';
import { cellsOf } from '../rows.js';

const LINES_JUDGED = 20;
const DELIMITERS = ['\t', ';', ','];
const TIME = /^(\d+:){0,2}\d+([.,]\d+)?(e[-+]\d\d?)?$/i;
/** Hours, minutes, seconds and video frames, of a rate that the file does not give. */
const TIME_CODE = /^(\d+:){3}\d+$/;
const MEDIA = /^"?#(file:.*?)(?: -- offset: (-?\d+).*?)?"?[\s,;]*$/;
const NO_ROW = /^("?#(\s|file:|$)|sep=.$|```|[\s,;|"]*$)/;
const TIME_HEADING = /^(?:(begin|start)|(end|stop)|(duration))(?: ?_?time)?(?:\s*[-_(].*)?$/i;
const HEADINGS = {
  tier: /^tier( ?_?(name|id))?$/i,
  speaker: /^(participant|speaker)$/i,
  file: /^file( ?name)?$/i,
  path: /^file ?path$/i,
};
/** In seconds: two columns that differ by no more give one time in two forms. */
const ROUNDING = 0.0101;

interface TableRow {
  line: number;
  cells: string[];
}

/** The columns, by their places. A table has a column of tiers' names, or a column of text for each tier. */
interface Layout extends Partial<Record<keyof typeof HEADINGS, number>> {
  start?: number[];
  end?: number[];
  duration?: number[];
  texts: { name: string; column: number }[];
}

const isTime = (cell = ''): boolean => TIME.test(cell) || TIME_CODE.test(cell);
const isHeader = (cells: string[]): boolean => cells.filter((cell) => TIME_HEADING.test(cell)).length > 1;

/** The delimiter, if these are the lines of such an export, and not of a table that names audio. */
export function delimiterOfExport(path: string, lines: Iterable<Line>): string | undefined {
  const first: string[] = [];
  for (const { text } of lines) if (!NO_ROW.test(text) && first.push(text) === LINES_JUDGED) break;
  return DELIMITERS.find((delimiter) => {
    const rows = first.flatMap((line) => (line.includes(delimiter) ? [cellsOf(line, { delimiter })] : []));
    if (rows.some((cells) => cells.some((cell) => /^(Begin|End) Time - /i.test(cell)))) return true;
    // A transcript may begin "1, 2, 3", and a corpus's own table may have numbers for ids.
    if ((delimiter !== '\t' && /\.txt$/i.test(path)) || sourceNamed(path)) return false;
    const timed = rows.filter((cells) => timesIn(cells) >= 0);
    const namesAudio = (cells: string[]): boolean =>
      timed.includes(cells) ? cells.some(namedAsAudio) : columnsOf(cells).meanings.includes('path');
    const hasWords = (cells: string[]): boolean => cells.slice(timesIn(cells)).some((cell) => /\p{L}/u.test(cell));
    return 2 * timed.length >= first.length - 2 && timed.some(hasWords) && !rows.some(namesAudio);
  });
}

/** Where the times start: after any tier and participant. */
function timesIn(cells: string[]): number {
  return cells.findIndex((cell, at) => at < 3 && isTime(cell) && isTime(cells[at + 1]));
}

/** An export of several files has the annotations of each. */
export function readTabExport(path: string, lines: readonly Line[], delimiter: string): Annotated[] {
  const media = lines.flatMap(({ number, text }) => {
    const [, url, offset = 0] = MEDIA.exec(text) ?? [];
    if (Number(offset) === 0) return url ? { paths: pathsOfUrl(url), origin: 0 } : [];
    throw lineError(
      path,
      number,
      'the media has an offset, which the times may or may not include. Use the .eaf file.',
    );
  });
  const all = lines.flatMap(({ number, text }) =>
    NO_ROW.test(text) ? [] : { line: number, cells: cellsOf(text, { delimiter }) },
  );
  // Titles may come first. A line with any time in it is a row, even a spoilt one.
  const first = all.findIndex(
    ({ cells }) => isHeader(cells) || (cells.filter(Boolean).length > 2 && cells.some(isTime)) || timesIn(cells) >= 0,
  );
  const rows = all.slice(first).filter(({ cells }) => !isHeader(cells));
  if (first < 0 || rows.length === 0) return [];
  const header = isHeader(all[first].cells) ? all[first] : undefined;
  const layout = header ? withHeader(path, header.cells, rows) : withoutHeader(path, rows);
  const { start, duration, end = start && duration?.map((length, i) => start[i] + length) } = layout;
  if (!start || !end)
    throw lineError(path, rows[0].line, 'this has no begin and end in seconds. Export both times, as ss.msec.');

  const width = (header ?? rows[0]).cells.length;
  const files = new Map<string, Map<string, Tier>>();
  for (const [i, { line, cells }] of rows.entries()) {
    const cell = (column?: number): string => cells[column ?? -1] ?? '';
    if (end[i] < start[i]) throw lineError(path, line, 'this ends before it begins. Correct its times.');
    if (cells.slice(Math.max(width, ...layout.texts.map(({ column }) => column + 1))).some(Boolean))
      throw lineError(path, line, 'this has more columns than the first row. Export it again, with tabs.');
    const file = cell(layout.path) || cell(layout.file);
    const tiers = files.get(file) ?? new Map<string, Tier>();
    files.set(file, tiers);
    for (const { name: heading, column } of layout.texts) {
      const [name, speaker] = [cell(layout.tier) || heading, cell(layout.speaker) || undefined];
      const annotation: Annotation = { start: start[i], end: end[i], text: cell(column), line };
      const key = `${name}\t${speaker}`;
      tiers.get(key)?.intervals.push(annotation) ?? tiers.set(key, { name, speaker, intervals: [annotation] });
    }
  }
  return Array.from(files, ([file, tiers]) => ({
    tiers: [...tiers.values()],
    media: file ? [{ paths: [file.replace(/\.eaf$/i, '')], origin: 0 }] : media,
  }));
}

function withHeader(path: string, headings: string[], rows: TableRow[]): Layout {
  const layout: Layout = { texts: [] };
  for (const [column, name] of headings.entries()) {
    const [isTimed, start, end] = TIME_HEADING.exec(name) ?? [];
    const known = Object.entries(HEADINGS).find(([, pattern]) => pattern.test(name))?.[0] as keyof typeof HEADINGS;
    const perSecond = /ss\.msec|[(_](s|sec|seconds)\)?$/i.test(name)
      ? 1
      : /[-(_] ?ms(ec)?\)?$/i.test(name)
        ? 1000
        : undefined;
    if (isTimed) layout[start ? 'start' : end ? 'end' : 'duration'] ??= secondsIn(path, rows, column, perSecond);
    else if (known) layout[known] = column;
    else if (name) layout.texts.push({ name, column });
  }
  if (layout.tier !== undefined) layout.texts.splice(1);
  return layout;
}

/** Any tier and participant, the begin, end and duration in one form or several, the text, and any file. */
function withoutHeader(path: string, rows: TableRow[]): Layout {
  let first = timesIn(rows[0].cells);
  if (first < 0) throw lineError(path, rows[0].line, 'this has no begin and end. Correct its times.');
  // A tier or a participant may be called by a number.
  const repeats = (column: number): boolean =>
    rows.length > 1 &&
    rows.every(({ cells }) => /^\d{0,3}$/.test(cells[column] ?? '')) &&
    new Set(rows.map(({ cells }) => `${cells[0]}\t${cells[column]}`)).size < rows.length;
  while (first < 2 && repeats(first) && isTime(rows[0].cells[first + 2])) first++;
  let last = first + 1;
  while (2 * rows.filter(({ cells }) => isTime(cells[last + 1]) && last + 2 < cells.length).length > rows.length)
    last++;

  const columns = Array.from({ length: last - first + 1 }, (_, i) => secondsIn(path, rows, first + i) ?? []);
  const [start, ...others] = columns.filter(({ length }) => length > 0);
  const next = others.find((times) => times.some((time, i) => Math.abs(time - start[i]) > ROUNDING));
  const isEnd = next && 2 * next.filter((time, i) => time < start[i]).length < rows.length;
  const files = [...rows[0].cells.keys()].filter((at) => at > last + 1 && /\.eaf$/i.test(rows[0].cells[at]));
  return {
    ...{ start, [isEnd ? 'end' : 'duration']: next, texts: [{ name: 'text', column: last + 1 }] },
    ...{ tier: first > 0 ? 0 : undefined, speaker: first > 1 ? 1 : undefined, path: files.at(-1) },
  };
}

/** Undefined for time codes. ELAN writes seconds with a point, so a column of whole numbers is in milliseconds. */
function secondsIn(path: string, rows: TableRow[], column: number, perSecond?: number): number[] | undefined {
  if (TIME_CODE.test(rows[0].cells[column])) return undefined;
  const unit = perSecond ?? (rows.every(({ cells }) => /^\d+$/.test(cells[column])) ? 1000 : 1);
  return rows.map(({ line, cells: { [column]: cell = '' } }) => {
    if (TIME.test(cell)) return parseClock(cell) / unit;
    throw lineError(
      path,
      line,
      `"${cell.slice(0, 40)}" is not a time. Keep each annotation on one line, after its times.`,
    );
  });
}
