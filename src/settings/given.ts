// The settings that a user has given, checked, with the values for all iterations apart from those for one.

import { isObject } from '../support/json.js';
import { showValue } from './table.js';

type Named = Record<string, unknown>;

export interface Given {
  all: Named;
  each: Named[];
}

export const NOTHING_GIVEN: Given = { all: {}, each: [] };

export function isGiven(given?: Given): boolean {
  return Array.isArray(given?.each) && [given.all, ...given.each].every(isObject);
}

function mergeEach(lower: Named[], upper: Named[]): Named[] {
  return Array.from({ length: Math.max(lower.length, upper.length) }, (_, i) => ({ ...lower[i], ...upper[i] }));
}

/** Later ones win. A value for all iterations replaces earlier values for single ones. */
export function merge(...layers: Given[]): Given {
  return layers.reduce((lower, upper) => ({
    all: { ...lower.all, ...upper.all },
    each: mergeEach(without(lower, (name) => name in upper.all).each, upper.each),
  }));
}

export function without({ all, each }: Given, drops: (name: string) => boolean): Given {
  const kept = (values: Named): Named => Object.fromEntries(Object.entries(values).filter(([name]) => !drops(name)));
  return { all: kept(all), each: each.map(kept) };
}

/** For iteration `i`, counted from 1. */
export function valuesFor({ all, each }: Given, i: number): Named {
  return { ...all, ...each[i - 1] };
}

export function namesIn({ all, each }: Given): string[] {
  return [...new Set([all, ...each].flatMap(Object.keys))];
}

/** As it would be typed. */
export function showGiven(given: Given, name: string): string {
  if (!given.each.some((values) => name in values)) return showValue(given.all[name]);
  const values = given.each.map((_, i) => valuesFor(given, i + 1)[name]);
  return values.map((value) => (value === undefined ? '' : showValue(value))).join(',');
}
