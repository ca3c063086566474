// The lines of a label file as bytes. Such files run to gigabytes, and making strings of them would double the wait.
import { isAscii } from 'node:buffer';
import { BinaryFile } from '../formats/tensor-file.js';
import { readLines } from '../support/text.js';

/** Holds the line of a 10-hour recording. */
const CHUNK_BYTES = 1 << 24;
const [NUL, LF, CR] = [0x00, 0x0a, 0x0d];

export interface ByteLine {
  /** From 1, as an editor counts. */
  number: number;
  /** UTF-8, in which all white space is ASCII. */
  bytes: Buffer;
}

export function isSpace(code: number): boolean {
  return code <= 0x20 && (code === 0x20 || (code >= 0x09 && code <= 0x0d));
}

/** The lines that `readLines` gives. It takes over from the first chunk that is not whole lines of ASCII with LF. */
export function* readByteLines(path: string, chunkBytes = CHUNK_BYTES): Generator<ByteLine> {
  let done = 0;
  const file = new BinaryFile(path);
  try {
    for (let position = 0; ; ) {
      if (position === file.size) return;
      const chunk = file.read(position, Math.min(chunkBytes, file.size - position));
      const end = chunk.lastIndexOf(LF) + 1;
      if (end === 0 || !isAscii(chunk) || chunk.includes(CR) || chunk.includes(NUL)) break;
      for (let start = 0; start < end; ) {
        const bytes = chunk.subarray(start, chunk.indexOf(LF, start));
        start += bytes.length + 1;
        done++;
        if (!bytes.every(isSpace)) yield { number: done, bytes };
      }
      position += end;
    }
  } finally {
    file.close();
  }
  for (const { number, text } of readLines(path)) {
    if (number > done) yield { number, bytes: Buffer.from(text.replace(/[^\S ]/g, ' ')) };
  }
}
