// The lines of a label file as bytes, which are quicker to parse than strings.
import { readLines } from '../support/text.js';

export interface ByteLine {
  number: number;
  /** UTF-8, in which all white space is ASCII. */
  bytes: Buffer;
}

export function isSpace(code: number): boolean {
  return code <= 0x20 && (code === 0x20 || (code >= 0x09 && code <= 0x0d));
}

export function* readByteLines(path: string): Generator<ByteLine> {
  for (const { number, text } of readLines(path)) yield { number, bytes: Buffer.from(text.replace(/[^\S ]/g, ' ')) };
}
