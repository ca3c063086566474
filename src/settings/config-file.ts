// Settings from a TOML file. Keys are the flags' names; [[iteration]] tables hold values for one iteration each.
import { existsSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { parse, TomlError } from 'smol-toml';
import { isHubName } from '../checkpoints/open.js';
import { messageOf, PretrainError, UsageError } from '../support/errors.js';
import { explained } from '../support/files.js';
import { isObject } from '../support/json.js';
import { expandHome } from '../support/paths.js';
import { readText } from '../support/text.js';
import { checkOptions, type Whence } from './check.js';
import { type Given, merge } from './given.js';
import { nameOf, type Table } from './table.js';

const MAX_BYTES = 1 << 20;

export function readConfigFile(table: Table, path: string): Given {
  const text = readConfigText(path);
  if (text.trim() === '') throw new UsageError(`${path} is empty. Put settings in it, or leave out --config.`);
  const lines = text.split('\n');
  const { iteration: tables = [], ...common } = parseToml(text, path);
  const sourceFrom = (firstLine: number): Whence => ({
    locate: absoluteFrom(dirname(resolve(path))),
    spell: (key) => key,
    error: (key, problem) => {
      const line = lines.findIndex(
        (text, i) => i >= firstLine && text.replace(/^[\s["']+/, '').split(/[\s=."'\]]/)[0] === key,
      );
      return new UsageError(`${path}${line < 0 ? '' : `, line ${line + 1}`}: ${problem}`);
    },
  });
  if (!Array.isArray(tables) || !tables.every(isObject)) {
    const remedy = 'Write `iterations = N` for their number, and head the settings of each with [[iteration]].';
    throw sourceFrom(0).error('iteration', `iteration is not a list of tables. ${remedy}`);
  }
  if ('config' in common) throw sourceFrom(0).error('config', 'a config file cannot name another. Remove this line.');

  const headings = lines.flatMap((line, i) => (/^\s*\[\[\s*iteration\s*\]\]/.test(line) ? [i] : []));
  const each = tables.map((values, i) => {
    const source = sourceFrom(headings[i] ?? 0);
    const { all, each: lists } = checkOptions(table, values, source);
    const misplaced = Object.keys(values).find((key) => !table[nameOf(key)].each);
    if (misplaced)
      throw source.error(misplaced, `${misplaced} holds for all iterations. Move it above the first [[iteration]].`);
    const listed = Object.keys(values).find((key) => lists.some((list) => nameOf(key) in list));
    if (listed) throw source.error(listed, `${listed} takes one value inside an [[iteration]] table.`);
    return all;
  });
  const count = each.length > 0 && 'iterations' in table ? { iterations: each.length } : {};
  return merge({ all: count, each: [] }, checkOptions(table, common, sourceFrom(0)), { all: {}, each });
}

/** Paths that are stored with a run must hold from any working folder. */
export function absoluteFrom(folder: string): Whence['locate'] {
  return (written, location) => {
    const path = resolve(folder, expandHome(written, folder));
    return location === 'model' && isHubName(written) && !existsSync(path) ? written : path;
  };
}

function readConfigText(path: string): string {
  try {
    if (explained(path, () => statSync(path)).size <= MAX_BYTES) return readText(path);
  } catch (error) {
    throw error instanceof PretrainError ? new UsageError(error.message) : error;
  }
  throw new UsageError(`${path} is over 1 MB, too large for a config file. Check the path given to --config.`);
}

function parseToml(text: string, path: string): Record<string, unknown> {
  try {
    return parse(text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const cause = messageOf(error).split('\n')[0].replace('Invalid TOML document: ', '');
    const example = 'Lines look like `max-updates = 2000` and `model-name = "base"`, with straight quotes.';
    throw new UsageError(`${path}, line ${error.line}: this is not TOML (${cause}). ${example}`);
  }
}
