// The kinds of value that a setting can have, from a command line, a config file or a program.
import { isObject } from '../support/json.js';
import { keyOf, nameOf, type Table, type TypedOptions, type ValueType } from './table.js';

function numeric(placeholder: string, expected: string, test: (value: number) => boolean): ValueType<number> {
  return {
    placeholder,
    expected,
    accepts: (value): value is number => typeof value === 'number' && Number.isFinite(value) && test(value),
    parse: (text) =>
      /^[+-]?(\d[\d_]*\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text.replaceAll('_', '')) : text,
  };
}

export function whole(least: number, most = 1e9): ValueType<number> {
  const expected = `a whole number from ${least} to ${most.toLocaleString('en-US')}`;
  return numeric('n', expected, (value) => Number.isInteger(value) && value >= least && value <= most);
}

export function multipleOf(step: number, most: number): ValueType<number> {
  const expected = `a multiple of ${step} up to ${most.toLocaleString('en-US')}`;
  return numeric('n', expected, (value) => value % step === 0 && value > 0 && value <= most);
}

export function between(least: number, most: number): ValueType<number> {
  const expected = `a number from ${least} to ${most.toLocaleString('en-US')}`;
  return numeric('x', expected, (value) => value >= least && value <= most);
}

export const positive = numeric('x', 'a number above 0', (value) => value > 0);
export const nonNegative = numeric('x', 'a number, 0 or more', (value) => value >= 0);
export const belowOne = numeric('x', 'a number from 0 to below 1', (value) => value >= 0 && value < 1);
export const seed = whole(0, Number.MAX_SAFE_INTEGER);

export const toggle: ValueType<boolean> = {
  expected: 'true or false',
  accepts: (value) => typeof value === 'boolean',
  parse: (text) => ({ true: true, false: false })[text] ?? text,
};

export function text(placeholder: string, location?: ValueType<string>['location']): ValueType<string> {
  return {
    placeholder,
    location,
    expected: location ? 'a path' : 'text',
    accepts: (value): value is string => typeof value === 'string' && value !== '' && !value.includes('\0'),
    parse: (given) => given,
  };
}

export const path = text('path', 'path');
export const file = text('file', 'path');
export const folder = text('dir', 'path');
export const model = text('model', 'model');

export function choice<const Name extends string>(
  choices: readonly Name[],
  parse = (given: string): string => given,
): ValueType<Name> {
  return {
    placeholder: 'name',
    choices,
    expected: `${choices.slice(0, -1).join(', ')} or ${choices.at(-1)}`,
    accepts: (value): value is Name => choices.includes(value as Name),
    parse,
  };
}

/** A value, or one word that stands for another. */
export function or<T, const Other extends string | null>(
  type: ValueType<T>,
  word: string,
  other: Other,
): ValueType<T | Other> {
  return {
    ...type,
    expected: `${type.expected}, or ${word}`,
    accepts: (value): value is T | Other => value === other || (value !== word && type.accepts(value)),
    parse: (given) => (given === word ? other : type.parse(given)),
  };
}

/** "none" takes back a value that an earlier call stored. */
export function optional<T>(type: ValueType<T>): ValueType<T | null> {
  return or(type, 'none', null);
}

export function several<T>(type: ValueType<T>, placeholder: string): ValueType<T[]> {
  return {
    placeholder,
    choices: type.choices,
    expected: `none, or a comma-separated list in which each is ${type.expected}`,
    accepts: (value): value is T[] => Array.isArray(value) && value.every(type.accepts),
    parse: (given) => (given === 'none' ? [] : given.split(',').map((item) => type.parse(item.trim()))),
  };
}

/** One value or several. */
export function repeated<T>(type: ValueType<T>): ValueType<T | readonly T[]> {
  const isList = (value: unknown): boolean => Array.isArray(value) && value.length > 0 && value.every(type.accepts);
  return { ...type, repeats: true, accepts: (value): value is T | T[] => type.accepts(value) || isList(value) };
}

/** On a command line they follow each other, as a shell's * gives them. */
export function paths(placeholder: string): ValueType<string[]> {
  const { accepts } = several(path, placeholder);
  return { ...text(`${placeholder}...`, 'path'), expected: 'an array of paths', accepts };
}

/** A flag that means something with no value too. */
export function orAlone<T>(type: ValueType<T>): ValueType<T | true> {
  return { ...type, standsAlone: true, accepts: (value): value is T | true => value === true || type.accepts(value) };
}

/** Each table must have the first of its `fields`. */
export function tables<T extends Table>(fields: T): ValueType<TypedOptions<T>[]> {
  const [needed] = Object.keys(fields);
  const isTable = (value: unknown): boolean => isObject(value) && Object.keys(value).map(nameOf).includes(needed);
  return {
    fields,
    expected: `a list of tables, each with a ${keyOf(needed)}`,
    accepts: (value): value is TypedOptions<T>[] => Array.isArray(value) && value.every(isTable),
    parse: (given) => given,
  };
}

export const betas: ValueType<readonly [number, number]> = {
  placeholder: 'b1,b2',
  expected: 'two numbers from 0 to below 1, such as 0.9,0.98',
  accepts: (value): value is [number, number] =>
    Array.isArray(value) && value.length === 2 && value.every(belowOne.accepts),
  parse: (given) =>
    given
      .replace(/[()[\]]/g, '')
      .trim()
      .split(/\s*,\s*|\s+/)
      .map(belowOne.parse),
};

const UNIT_SECONDS: Record<string, number> = { d: 86_400, h: 3600, m: 60, s: 1 };

/** In seconds. Timers hold no more than 24 days. */
export const duration: ValueType<number> = {
  ...numeric(
    'time',
    'a time of up to 24 days, such as 90s, 45m, 3h50m or 1-12:00:00',
    (s) => s > 0 && s <= 24 * 86_400,
  ),
  parse: (given) => {
    const clock = /^(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)$/.exec(given);
    const spelt = clock ? `${clock[1] ?? 0}d${clock[2]}h${clock[3]}m${clock[4]}s` : given;
    if (!/^(\d+(\.\d+)?[dhms])+$/.test(spelt)) return positive.parse(given);
    const parts = [...spelt.matchAll(/([\d.]+)(\D)/g)];
    return parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNIT_SECONDS[unit], 0);
  },
};
