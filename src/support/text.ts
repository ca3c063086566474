// The one reader of text files that users bring, however their editor or spreadsheet saved them.

import fs from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { codeOf, PretrainError } from './errors.js';
import { chunksOf, explained } from './files.js';

export interface Line {
  /** From 1, as an editor counts. */
  number: number;
  /** Without the line ending and the spaces around it. Tabs stay, since they may part empty fields. */
  text: string;
}

const CHUNK_BYTES = 1 << 20;
/** Holds the labels of the longest recording. */
const LONGEST_LINE = 64e6;
const MAX_UNPACKED_BYTES = 2e9;

/**
 * The lines of a file that are not blank, streamed. Takes UTF-8, UTF-16 with a BOM, any line ending, and gzip.
 * With `content`, `path` only names it, as for a member of an archive.
 */
export function* readLines(path: string, content?: Buffer): Generator<Line> {
  let number = 0;
  for (const line of rawLines(path, content)) {
    number++;
    if (line.trim() === '') continue;
    const padded = [line[0], line.at(-1)].some((end) => end === ' ' || end === '\u00a0');
    yield { number, text: padded ? line.replace(/^[ \u00a0]+|(?<![ \u00a0])[ \u00a0]+$/g, '') : line };
  }
}

/** A whole file, with LF line endings and no BOM. */
export function readText(path: string, content?: Buffer): string {
  return [...rawLines(path, content)].join('\n');
}

export function lineError(path: string, line: number, problem: string): PretrainError {
  return new PretrainError(`${path}, line ${line}: ${problem}`);
}

function* rawLines(path: string, content: Buffer | undefined): Generator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  let [rest, number, afterReturn] = ['', 1, false];
  const whole = /\.gz$/i.test(path) ? gunzipped(path, content) : content;
  for (const bytes of whole ? slicesOf(whole) : chunksOf(path)) {
    decoder ??= new TextDecoder(encodingOf(bytes), { fatal: true });
    let text: string;
    try {
      text = decoder.decode(bytes, { stream: bytes.length > 0 });
    } catch {
      // The fault is marked as a NUL, which no text holds either, so that its line is found below.
      text = `${new TextDecoder(decoder.encoding).decode(bytes).replace(/(?<=[^\uFFFD])\uFFFD/, '\0')}\0`;
    }
    // A CRLF may lie across two chunks.
    const lines = text.slice(afterReturn && text[0] === '\n' ? 1 : 0).split(text.includes('\r') ? /\r\n?|\n/ : '\n');
    afterReturn = text.endsWith('\r');
    for (const [i, part] of lines.entries()) {
      if (part.includes('\0')) throw lineError(path, number, 'this is not UTF-8 text. Save the file as UTF-8.');
      rest += part;
      if (rest.length > LONGEST_LINE) throw lineError(path, number, 'this is over 64 MB. Put one record on each line.');
      if (i + 1 === lines.length) break;
      yield rest;
      [rest, number] = ['', number + 1];
    }
  }
  yield rest;
}

function gunzipped(path: string, content: Buffer | undefined): Buffer {
  const bytes = content ?? explained(path, () => fs.readFileSync(path));
  try {
    return gunzipSync(bytes, { maxOutputLength: MAX_UNPACKED_BYTES });
  } catch (error) {
    throw new PretrainError(
      codeOf(error) === 'ERR_BUFFER_TOO_LARGE'
        ? `${path} unpacks to over 2 GB. Unpack it first, with gunzip.`
        : `${path} is not a whole gzip file. Copy it again, or take .gz off its name.`,
    );
  }
}

function* slicesOf(bytes: Buffer): Generator<Buffer> {
  for (let at = 0; at < bytes.length + CHUNK_BYTES; at += CHUNK_BYTES) yield bytes.subarray(at, at + CHUNK_BYTES);
}

function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xff && second === 0xfe) return 'utf-16le';
  return first === 0xfe && second === 0xff ? 'utf-16be' : 'utf-8';
}
