// Files that grow by a line of JSON at a time, and that a kill may cut anywhere.

import fs from 'node:fs';
import { dirname } from 'node:path';
import { explained, makeFolder } from './files.js';

/** A journal has a line for each batch. */
export function appendBatch(journal: string, batch: readonly object[]): void {
  makeFolder(dirname(journal));
  // The break comes first, to end a line that a kill cut short.
  explained(journal, () => fs.appendFileSync(journal, `\n${JSON.stringify(batch)}`));
}

/** A journal that does not exist is empty. */
export function* readBatches<Item>(journal: string): Generator<Item> {
  if (!fs.existsSync(journal)) return;
  const bytes = explained(journal, () => fs.readFileSync(journal));
  for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
    end = bytes.indexOf('\n', start);
    if (end < 0) end = bytes.length;
    let batch: Item[] = [];
    try {
      batch = JSON.parse(bytes.toString('utf8', start, end));
    } catch {
      // It was cut short, so none of its items counts.
    }
    yield* batch;
  }
}

export function namesIn(folder: string): string[] {
  return fs.existsSync(folder) ? explained(folder, () => fs.readdirSync(folder)).sort() : [];
}
