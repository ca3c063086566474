// Where `extract` keeps its outputs, and how it remembers which recording each came from.
import type { Inputs, OverwriteOption } from '../../support/outputs.js';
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

export interface Writer extends OverwriteOption {
  rank: number;
}

export interface Store {
  /** The newest entry of each name whose output is still there, and the file that has it. */
  readonly written: ReadonlyMap<string, Entry & { file: string }>;
  /** The file that is this name's alone, and so can be replaced. Undefined where names share files. */
  fileOf(name: string): string | undefined;
  /** Refuses the call if writing these names would replace what it may not. */
  check(names: readonly string[], inputs: Inputs): void;
  begin(name: string, frames: number, width: number): Draft;
  /** With this, a batch's finished drafts count as written: all of them or none. */
  record(batch: readonly object[], round: number): void;
  /** On rank 0, once all ranks have ended this round; and with none, at the end. Gives the folder's shards. */
  seal(round?: number): Promise<string[] | undefined>;
}
