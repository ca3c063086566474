// Folders of stored scores, with a file for each way of scoring, so that no way overwrites another.

import { statSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../support/digest.js';
import { PretrainError } from '../support/errors.js';
import { namesIn } from '../support/files.js';
import { readStored, writeStored } from '../support/stored-json.js';
import type { TrainedOn } from './trained-on.js';

export function digestOfInputs(...inputs: unknown[]): string {
  return sha256(JSON.stringify(inputs));
}

export function scoreFile(folder: string, ...way: unknown[]): string {
  return join(folder, `${digestOfInputs(...way).slice(0, 12)}.json`);
}

/** The oldest first. */
export function scoreFiles(folder: string): string[] {
  const names = namesIn(folder);
  const paths = names.filter((name) => /^\w{12}\.json$/.test(name)).map((name) => join(folder, name));
  const times = new Map(paths.map((path) => [path, statSync(path).mtimeMs]));
  return paths.sort((a, b) => (times.get(a) as number) - (times.get(b) as number));
}

/** What is kept of a model's scores on a set of utterances. */
export interface StoredScores {
  /** Its path. Absent for fine-tuning's validation set. */
  set?: string;
  /** The model and any decoding, in a few words. */
  system: string;
  trainedOn?: TrainedOn;
}

export interface ScoreFolder<Scores> {
  files(expDir: string): string[];
  read(path: string): Scores;
  write(expDir: string, scores: Scores): void;
}

/** The folder of this `name` in an experiment. `flag` is evaluate's for such scores, and each file has these `lists`. */
export function scoreFolder<Scores extends StoredScores>(
  name: string,
  flag: string,
  lists: (keyof Scores)[],
): ScoreFolder<Scores> {
  const format = { name, version: 1 };
  return {
    files: (expDir) => scoreFiles(join(expDir, name)),
    read(path): Scores {
      const stored = readStored<Scores>(path, format);
      if (lists.every((list) => Array.isArray(stored[list]))) return stored;
      throw new PretrainError(`${path} is damaged. Remove it, and run \`hubert-pretrain evaluate ${flag}\` again.`);
    },
    write: (expDir, scores) => writeStored(scoreFile(join(expDir, name), scores.set, scores.system), format, scores),
  };
}
