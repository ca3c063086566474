// A command's settings are one table, from which its flags, help, library options, checks and stored values follow.

import { editDistance } from '../support/edit-distance.js';
import { isObject } from '../support/json.js';

export interface ValueType<T> {
  /** For --help. A switch has none. */
  placeholder?: string;
  /** Ends the sentence "It must be …". */
  expected: string;
  accepts(value: unknown): value is T;
  /** Reads a command line's text. Whatever comes out is then checked by `accepts`. */
  parse(text: string): unknown;
  choices?: readonly string[];
  /** Marks a path. A 'model' may instead be a Hugging Face name. */
  location?: 'path' | 'model';
  /** Whether the flag may be given several times, and its value is then a list. */
  repeats?: boolean;
  /** Whether the flag may come with no value, which then is true. */
  standsAlone?: boolean;
  /** Present for a list of tables, such as [[corpus]], which no flag can give: the settings of each. */
  fields?: Table;
}

export interface Setting<T> {
  type: ValueType<T>;
  help: string;
  /** Absent where it follows from other settings; `help` then says how. */
  default?: T;
  /** What runs had that were stored before it was a setting, where that is not `default`. */
  before?: T;
  /**
   * What a later call may do. 'fixed' may not change once the run has a checkpoint, and 'labels' once it has labels.
   * 'free' may change, and is remembered. 'call' holds for one call only.
   */
  change: 'fixed' | 'labels' | 'free' | 'call';
  /** Whether it may differ by iteration. */
  each?: boolean;
  /** Its heading in --help. */
  group: string;
  needed?: boolean;
  /** The name of a setting without which it means nothing. */
  requires?: string;
  /** Where it is not a flag: a command line gives it as the command's arguments, or cannot give it. */
  commandLine?: 'arguments' | 'never';
  /** The help of a switch's --no- form, where that needs saying. */
  helpIfOff?: string;
}

export type Table = Record<string, Setting<unknown>>;

export type Values<T extends Table> = { [Name in keyof T]: T[Name] extends Setting<infer Value> ? Value : never };

/** As they are given: a setting with no default of its own may be absent. */
export type Known<T extends Table> = {
  readonly [Name in keyof T]: Values<T>[Name] | (T[Name] extends { default: unknown } ? never : undefined);
};

/** With all but the `Optional` ones present. */
export type Resolved<T extends Table, Optional extends keyof T> = Readonly<
  Omit<Values<T>, Optional> & Partial<Pick<Values<T>, Optional>>
>;

/** What a caller gives: one value, or where it may differ by iteration, a list with undefined for the default. */
export type Options<T extends Table> = { [Name in keyof T]?: Values<T>[Name] | (Values<T>[Name] | undefined)[] };

export type NamesWith<T extends Table, Trait> = { [Name in keyof T]: T[Name] extends Trait ? Name : never }[keyof T];

/** What a caller gives where there are no iterations. */
export type TypedOptions<T extends Table> = Partial<Values<T>> & Pick<Values<T>, NamesWith<T, { needed: true }>>;

type Traits = Pick<Setting<unknown>, 'group' | 'change' | 'each' | 'requires' | 'commandLine' | 'helpIfOff'>;

export interface Maker {
  <T>(
    type: ValueType<T>,
    help: string,
    more: Partial<Traits> & { default: NoInfer<T>; before?: NoInfer<T> },
  ): Setting<T> & { default: T };
  <T>(type: ValueType<T>, help: string, more?: Partial<Traits> & { before?: NoInfer<T> }): Setting<T>;
}

/** A maker of settings that share a heading and traits. Unless they say otherwise, they hold for one call. */
export function section(traits: Partial<Traits> & { group: string }): Maker {
  const shared = { change: 'call', ...traits };
  return ((type: ValueType<unknown>, help: string, more?: object) => ({ type, help, ...shared, ...more })) as Maker;
}

/** The maker of a setting that has no heading of its own. */
export const option = section({ group: 'Options:' });

export function needed<S extends Setting<unknown>>(setting: S): S & { needed: true } {
  return { ...setting, needed: true };
}

export function pick<T extends Table, Name extends keyof T>(table: T, ...names: Name[]): Pick<T, Name> {
  return Object.fromEntries(names.map((name) => [name, table[name]])) as Pick<T, Name>;
}

/** The table with these traits given to all its settings. */
export function withTraits<T extends Table>(traits: Partial<Traits>, table: T): T {
  return Object.fromEntries(Object.entries(table).map(([name, setting]) => [name, { ...setting, ...traits }])) as T;
}

/** maxUpdates → max-updates: the name of the flag, of the config key and of the stored value. */
export function keyOf(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

export function nameOf(key: string): string {
  return key.replace(/[-_]([a-z])/g, (_, letter) => letter.toUpperCase());
}

export function showValue(value: unknown): string {
  if (Array.isArray(value) && value.some(isObject)) return JSON.stringify(value);
  return value === null || `${value}` === '' ? 'none' : `${value}`;
}

/** The table's own defaults, under what is `known`. */
export function withDefaults<T extends Table>(table: T, known: Record<string, unknown>): Known<T> {
  const entries = Object.entries(table).map(([name, setting]) => [name, name in known ? known[name] : setting.default]);
  return Object.fromEntries(entries);
}

/** " Did you mean X?" for the closest of `known`, if it is close. */
export function suggestion(given: string, known: readonly string[]): string {
  const scored = known.map((word) => ({
    word,
    distance: editDistance(given.toLowerCase().slice(0, 100), word.toLowerCase()),
  }));
  const [best] = scored.sort((a, b) => a.distance - b.distance);
  const close =
    best.distance <= Math.max(2, given.length / 3) ? best.word : known.find((word) => given && word.includes(given));
  return close ? ` Did you mean ${close}?` : '';
}
