// The text that a language model is built from: a sentence on each line, or the transcripts of any source.

import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { firstOf } from '../support/collections.js';
import type { Monitor } from '../support/events.js';
import type { Split } from '../support/layout.js';
import { type Line, readLines } from '../support/text.js';
import { holdsAnnotations } from './sources/annotations/read.js';
import { openSource, sourceNamed } from './sources/choose.js';
import { columnsOf } from './sources/columns.js';
import { Files } from './sources/files.js';
import { isPipe, namedAsAudio } from './sources/folder.js';
import { jsonLines } from './sources/json-lines.js';
import { isFolder } from './sources/list.js';
import { readRows } from './sources/rows.js';
import type { TierChoice } from './sources/source.js';
import { table } from './sources/table.js';
import { idAndRest } from './sources/transcripts.js';
import { readTranscribed } from './transcripts/source.js';

/** Enough to pass a table's title, and to tell ids from sentences that happen to start with a number. */
const LINES_JUDGED = 20;
/** As in Kaldi's text: utt001, 1272-128104-0000, or a number and a tab. */
const ID = /^(?:(?=\S*\d)(?=\S*(?:[a-z]\d|\w[-_]\w))[\w.:/-]+\s|\d+\t)/i;

/** Of a folder with splits, `split` says which is meant. A file's audio need not be there. They come in batches. */
export async function* readSentences(
  path: string,
  split: Split,
  monitor: Monitor,
  tier?: TierChoice,
): AsyncGenerator<Iterable<string>> {
  if (isFolder(path) || sourceNamed(path)?.isFolder || holdsAnnotations(path, new Files())) {
    yield (await readTranscribed(path, split, { expDir: 'exp', tier }, monitor)).utterances.map(({ text }) => text);
    return;
  }
  const { source, file } = isPipe(path) ? openPipe(path) : openSource(path);
  const first = firstOf(source === table || source.textsOnly ? file.lines() : [], LINES_JUDGED).map(({ text }) => text);
  const isKaldi = basename(path) === 'text' && existsSync(join(dirname(path), 'wav.scp'));
  const hasIds = isKaldi || (first.length > 1 && first.every((line) => ID.test(line)));
  // People give that name to plain sentences too.
  const mayBePlain = source === table || basename(path) === 'transcripts.txt';
  if (!mayBePlain) for await (const { text } of source.rows(file, true)) yield [text ?? ''];
  else if (isTable(first))
    yield map(readRows(path, 'utterance', file.lines()), ({ text, problem }) => (problem ? '' : (text ?? '')));
  else if (!hasIds && hasColumns(path, first))
    yield map(readRows(path, 'sentence', file.lines()), ({ text }) => text ?? '');
  else yield map(file.lines(), (line) => (hasIds ? idAndRest(line)[1] : line.text));
}

/** A pipe of text may be too long to keep, so only the lines that are judged can be read twice. */
function openPipe(path: string): ReturnType<typeof openSource> {
  const [rest, first]: [Generator<Line>, Line[]] = [readLines(path), []];
  while (first.length < LINES_JUDGED) {
    const { done, value } = rest.next();
    if (done) break;
    first.push(value);
  }
  function* lines(): Generator<Line> {
    yield* first;
    yield* rest;
  }
  const file = { path, files: new Files(), lines };
  return { source: jsonLines.takes?.({ ...file, lines: () => first }) ? jsonLines : table, file };
}

/** Whatever its name, by a header of paths and texts or by a cell that names audio. */
function isTable(lines: readonly string[]): boolean {
  const rows = lines.map((line) => line.split(/[\t,;|]/).map((cell) => cell.replaceAll('"', '').trim()));
  const naming = rows.filter((cells) => cells.length > 1 && cells.some(namedAsAudio));
  const { meanings } = columnsOf(rows[0] ?? []);
  return 2 * naming.length >= Math.max(1, rows.length - 1) || (meanings.includes('path') && meanings.includes('text'));
}

function hasColumns(path: string, lines: readonly string[]): boolean {
  const delimiters = /\.tsv(\.gz)?$/i.test(path) ? /\t/ : /\.csv(\.gz)?$/i.test(path) ? /[\t,;|]/ : undefined;
  if (!delimiters) return false;
  const isHeading = columnsOf(lines.slice(0, 1)).meanings.includes('text');
  return isHeading || lines.some((line) => delimiters.test(line.replace(/"[^"]*"/g, '')));
}

function* map<T>(items: Iterable<T>, textOf: (item: T) => string): Generator<string> {
  for (const item of items) yield textOf(item);
}
