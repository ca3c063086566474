// The files checked so far, one JSON line each, so that an interrupted check goes on where it was.
// It only saves time: a line that is torn, stale or of another version is checked again.
import fs from 'node:fs';
import { dirname } from 'node:path';
import type { Findings } from '../../audio/check.js';
import { PretrainError } from '../../support/errors.js';
import { explained, makeFolder } from '../../support/files.js';
import { parseObject } from '../../support/json.js';
import { readLines } from '../../support/text.js';

export interface JournalEntry extends Findings {
  key: string;
  stamp: string;
}

const VERSION = 1;

export function* readJournal(path: string): Generator<JournalEntry> {
  if (!fs.existsSync(path)) return;
  try {
    for (const { text } of readLines(path)) {
      const entry = parseObject(text);
      if (entry?.version === VERSION) yield entry as unknown as JournalEntry;
    }
  } catch (error) {
    // A power cut can leave bytes that are not text. What came before them stands.
    if (!(error instanceof PretrainError)) throw error;
    fs.rmSync(path);
  }
}

export class Journal {
  private readonly descriptor: number;

  constructor(private readonly path: string) {
    this.descriptor = explained(path, () => {
      makeFolder(dirname(path));
      return fs.openSync(path, 'a');
    });
  }

  /** The line break comes first, to end a line that a kill tore. */
  add(entry: JournalEntry): void {
    explained(this.path, () =>
      fs.writeFileSync(this.descriptor, `\n${JSON.stringify({ version: VERSION, ...entry })}`),
    );
  }

  close(): void {
    fs.closeSync(this.descriptor);
  }
}
