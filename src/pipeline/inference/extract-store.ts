// Where `extract` keeps its outputs, and how it remembers which recording each came from.
import fs from 'node:fs';
import { explained } from '../../support/files.js';
import type { Values } from './extractor.js';

/** In the output folder. */
export const HIDDEN_FOLDER = '.extract';

export interface Entry {
  name: string;
  /** The audio's absolute path, and its `stampOf` and `digestOf`. */
  audio: string;
  stamp: string;
  digest: string;
  /** The `id` of the origin that was in force. */
  origin: string;
}

/** One recording's output. Call `discard` in a `finally`. */
export interface Draft {
  write(values: Values): void;
  /** Gives what the store must record of it. `position` is among the call's recordings. */
  finish(entry: Entry, position: number): object;
  discard(): void;
}

export interface Store {
  /** The newest entry of each name whose output is still there, and the file that has it. */
  readonly written: ReadonlyMap<string, Entry & { file: string }>;
  /** The file that is this name's alone, and so can be replaced. Undefined where names share files. */
  fileOf(name: string): string | undefined;
  begin(name: string, frames: number, width: number): Draft;
  /** With this, a batch's finished drafts count as written: all of them or none. */
  record(batch: readonly object[], round: number): void;
  /** On rank 0, once all ranks have ended this round; and with none, at the end. Gives the folder's shards. */
  seal(round?: number): Promise<string[] | undefined>;
}

/** A journal has a line for each batch. */
export function appendBatch(journal: string, batch: readonly object[]): void {
  // The break comes first, to end a line that a kill cut short.
  explained(journal, () => fs.appendFileSync(journal, `\n${JSON.stringify(batch)}`));
}

export function* readBatches<Item>(journal: string): Generator<Item> {
  const bytes = explained(journal, () => fs.readFileSync(journal));
  for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
    end = bytes.indexOf('\n', start);
    if (end < 0) end = bytes.length;
    let batch: Item[] = [];
    try {
      batch = JSON.parse(bytes.toString('utf8', start, end));
    } catch {
      // Cut short, so its recordings are done again.
    }
    yield* batch;
  }
}

export function namesIn(folder: string): string[] {
  return fs.existsSync(folder) ? explained(folder, () => fs.readdirSync(folder)).sort() : [];
}
