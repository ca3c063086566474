// A table of audio paths and their text, such as Common Voice's TSV files.
import { existsSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { PretrainError } from '../../support/errors.js';
import { isInside } from '../manifest-snapshot.js';
import { type Row, readRows } from './rows.js';
import type { Listing } from './source.js';

export function listTable(file: string): Listing {
  const rows = [...readRows(file, 'utterance')];
  const base = baseOf(file, rows);
  const paths = rows.map(({ path }) => placed(base, path));
  // Names start below the folder that all files share, so that they stay the same when the corpus moves.
  let root = dirname(paths[0]);
  for (const path of paths) while (!isInside(root, path) && root !== dirname(root)) root = dirname(root);
  return { root, utterances: rows.map(({ text }, i) => ({ name: relative(root, paths[i]), text })), leftOut: [] };
}

/** Where relative paths start: beside the table, in Common Voice's clips/ there, or in the current folder. */
function baseOf(file: string, rows: readonly Row[]): string {
  const bases = [dirname(file), join(dirname(file), 'clips'), '.'].map((folder) => resolve(folder));
  const sample = rows.filter((_, i) => i % Math.ceil(rows.length / 100) === 0);
  const found = bases.map((base) => sample.filter(({ path }) => existsSync(placed(base, path))).length);
  if (Math.max(...found) > 0) return bases[found.indexOf(Math.max(...found))];
  throw new PretrainError(
    `The audio that ${file} lists, such as ${rows[0].path}, is not in ${bases[0]}, in clips/ there or in the ` +
      'current folder. Move the table, or correct its paths.',
  );
}

/** A table made on Windows has backslashes. */
function placed(base: string, path: string): string {
  const asWritten = resolve(base, path);
  return path.includes('\\') && !existsSync(asWritten) ? resolve(base, path.replaceAll('\\', '/')) : asWritten;
}
