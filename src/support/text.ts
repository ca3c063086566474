// The one reader of text files that users bring, however their editor or spreadsheet saved them.
import fs from 'node:fs';
import { PretrainError } from './errors.js';
import { explained } from './files.js';

export interface Line {
  /** From 1, as an editor counts. */
  number: number;
  /** Without the line ending and the spaces around it. Tabs stay, since they may part empty fields. */
  text: string;
}

const CHUNK_BYTES = 1 << 20;

/** The lines of a file that are not blank, streamed. Takes UTF-8, UTF-16 with a BOM, and any line ending. */
export function* readLines(path: string): Generator<Line> {
  let number = 0;
  for (const line of rawLines(path)) {
    number++;
    if (line.trim() !== '') yield { number, text: line.replace(/^[ \u00a0]+|(?<![ \u00a0])[ \u00a0]+$/g, '') };
  }
}

/** A whole file, with LF line endings and no BOM. */
export function readText(path: string): string {
  return [...rawLines(path)].join('\n');
}

/** The cells of a table's line. They may be quoted as in CSV. */
export function splitCells(text: string, delimiter: string): string[] {
  const cell = new RegExp(` *(?:"((?:[^"]|"")*)" *(?=[${delimiter}]|$)|([^${delimiter}]*))(?:[${delimiter}]|($))`, 'y');
  const cells: string[] = [];
  for (let last = false; !last; ) {
    const [, quoted, plain, end] = cell.exec(text) as RegExpExecArray;
    cells.push(quoted?.replaceAll('""', '"') ?? plain.trim());
    last = end !== undefined;
  }
  return cells;
}

export function lineError(path: string, line: number, problem: string): PretrainError {
  return new PretrainError(`${path}, line ${line}: ${problem}`);
}

function* rawLines(path: string): Generator<string> {
  let rest = '';
  let number = 0;
  for (const { text, last } of decodedChunks(path)) {
    // A CR at the end of a chunk may be half of a CRLF, so it waits for the next chunk.
    const lines = (rest + text).split(last ? /\r\n|\n|\r/ : /\r\n|\n|\r(?!$)/);
    rest = last ? '' : (lines.pop() as string);
    for (const line of lines) {
      number++;
      if (/[\uFFFD\0]/.test(line)) throw lineError(path, number, 'this is not UTF-8 text. Save the file as UTF-8.');
      yield line;
    }
  }
}

function* decodedChunks(path: string): Generator<{ text: string; last: boolean }> {
  const descriptor = explained(path, () => fs.openSync(path, 'r'));
  try {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    let decoder: InstanceType<typeof TextDecoder> | undefined;
    for (let last = false; !last; ) {
      const bytes = buffer.subarray(
        0,
        explained(path, () => fs.readSync(descriptor, buffer)),
      );
      decoder ??= new TextDecoder(encodingOf(bytes));
      last = bytes.length === 0;
      yield { text: decoder.decode(bytes, { stream: !last }), last };
    }
  } finally {
    fs.closeSync(descriptor);
  }
}

function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xff && second === 0xfe) return 'utf-16le';
  return first === 0xfe && second === 0xff ? 'utf-16be' : 'utf-8';
}
