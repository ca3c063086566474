// Folders of stored scores, with a file for each way of scoring, so that no way overwrites another.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { explained } from '../support/files.js';

export function digestOfInputs(...inputs: unknown[]): string {
  return createHash('sha256').update(JSON.stringify(inputs)).digest('hex');
}

export function scoreFile(folder: string, ...way: unknown[]): string {
  return join(folder, `${digestOfInputs(...way).slice(0, 12)}.json`);
}

/** The oldest first. */
export function scoreFiles(folder: string): string[] {
  const names = existsSync(folder) ? explained(folder, () => readdirSync(folder)) : [];
  const paths = names.filter((name) => /^\w{12}\.json$/.test(name)).map((name) => join(folder, name));
  const times = new Map(paths.map((path) => [path, statSync(path).mtimeMs]));
  return paths.sort((a, b) => (times.get(a) as number) - (times.get(b) as number));
}
