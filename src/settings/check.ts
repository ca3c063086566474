// Checks what a command line, a config file or a program gives against a table of settings.
import { inspect } from 'node:util';
import { UsageError } from '../support/errors.js';
import { isObject } from '../support/json.js';
import { expandHome } from '../support/paths.js';
import { type Given, merge, NOTHING_GIVEN } from './given.js';
import {
  keyOf,
  nameOf,
  type Setting,
  suggestion,
  type Table,
  type TypedOptions,
  type ValueType,
  withTraits,
} from './table.js';

/** Where settings were given: on the command line, in a call, or in a file. */
export interface Whence {
  /** How the user wrote a setting's name. */
  spell(key: string): string;
  error(key: string, problem: string): Error;
  /** What a path that the user wrote stands for. */
  locate(path: string, location: ValueType<unknown>['location']): string;
}

export const COMMAND_LINE: Whence = {
  spell: (key) => `--${keyOf(key)}`,
  error: (_, problem) => new UsageError(problem),
  // A shell leaves the ~ of --output=~/x as it is.
  locate: (path) => expandHome(path),
};

const MOST_NAMES_LISTED = 12;

/** The options of a library call, checked, since plain JavaScript has no compiler to check them. */
export function readOptions<T extends Table>(call: string, table: T, options: TypedOptions<T>): TypedOptions<T> {
  if (!isObject(options)) throw new UsageError(`${call} takes an object of options, not ${inspect(options)}.`);
  const error = (_: string, problem: string): Error => new UsageError(`${call}: ${problem}`);
  const source = { ...COMMAND_LINE, spell: nameOf, error };
  return checkOptions(withTraits({ each: false }, table), options, source).all as TypedOptions<T>;
}

/** `options` may be keyed by name or by flag. Text is read as a command line's would be. Undefined is absent. */
export function checkOptions(table: Table, options: object, source: Whence): Given {
  const names = Object.keys(table);
  const layers = Object.entries(options).map(([key, raw]): Given => {
    if (raw === undefined) return NOTHING_GIVEN;
    const name = nameOf(key);
    if (!names.includes(name)) throw unknownSetting(key, names, source);
    const checked = (value: unknown): Given['all'] =>
      value === undefined ? {} : { [name]: checkValue(table[name].type, key, value, source) };
    const list = listOf(table[name], raw) ?? [raw];
    return list.length === 1 ? { all: checked(list[0]), each: [] } : { all: {}, each: Array.from(list, checked) };
  });
  const given = merge(NOTHING_GIVEN, ...layers);
  for (const [name, { needed, requires, help }] of Object.entries(table)) {
    const [word, isGiven] = [source.spell(name), name in given.all && given.all[name] !== false];
    if (needed && !isGiven) throw source.error(name, `${word} is needed. It is ${help}.`);
    if (requires && isGiven && !(requires in given.all)) {
      throw source.error(name, `${word} needs ${source.spell(requires)}. Add that, or leave out ${word}.`);
    }
  }
  return given;
}

function unknownSetting(key: string, names: string[], { spell, error }: Whence): Error {
  const known = names.map(keyOf).map(spell);
  const others = known.length > MOST_NAMES_LISTED ? ' --help-all lists them.' : ` There are ${known.join(', ')}.`;
  return error(key, `${spell(key)} is not a setting.${suggestion(spell(key), known) || others}`);
}

/** The values for each iteration, if that is what `raw` is. */
function listOf({ each, type }: Setting<unknown>, raw: unknown): unknown[] | undefined {
  if (!each) return undefined;
  if (Array.isArray(raw)) return raw.length > 0 && !type.accepts(raw) ? raw : undefined;
  if (typeof raw !== 'string' || !raw.includes(',') || type.accepts(type.parse(raw))) return undefined;
  return raw.split(',').map((item) => item.trim() || undefined);
}

function checkValue(type: ValueType<unknown>, key: string, raw: unknown, source: Whence): unknown {
  const value = typeof raw === 'string' ? type.parse(raw) : raw;
  if (!type.accepts(value)) {
    const hint = type.choices && typeof raw === 'string' ? suggestion(raw, type.choices) : '';
    const shown = typeof raw === 'string' && raw !== '' ? raw : inspect(raw);
    throw source.error(key, `${source.spell(key)} cannot be ${shown}. It must be ${type.expected}.${hint}`);
  }
  const { fields, location } = type;
  if (fields) return (value as object[]).map((item) => checkOptions(fields, item, source).all);
  const located = (item: unknown): unknown =>
    location && typeof item === 'string' ? source.locate(item, location) : item;
  return Array.isArray(value) ? value.map(located) : located(value);
}
