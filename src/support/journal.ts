// Files that grow by a line of JSON at a time, and that a kill may cut anywhere.

import fs from 'node:fs';
import { appendToFile, chunksOf } from './files.js';
import { parseJson } from './json.js';

/** A journal has a line for each batch. */
export function appendBatch(journal: string, batch: readonly object[]): void {
  // The break comes first, to end a line that a kill cut short.
  appendToFile(journal, `\n${JSON.stringify(batch)}`);
}

/** A journal that does not exist is empty. */
export function* readBatches<Item>(journal: string): Generator<Item> {
  for (const batch of wholeLines(journal)) if (Array.isArray(batch)) yield* batch;
}

/** The value on each line. One that a crash cut short, or filled with zeros, is undefined. */
export function* wholeLines(path: string): Generator<unknown> {
  const decoder = new TextDecoder();
  let rest = '';
  for (const chunk of fs.existsSync(path) ? chunksOf(path) : []) {
    const lines = (rest + decoder.decode(chunk, { stream: true })).split('\n');
    if (chunk.length > 0) rest = lines.pop() as string;
    for (const line of lines) if (line) yield parseJson(line);
  }
}
