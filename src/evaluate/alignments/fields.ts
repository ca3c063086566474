// Files with a record on each line and white space between its fields, as speech toolkits write them.
import { lineError, readLines } from '../../support/text.js';

export interface Fields {
  fields: string[];
  /** The field at this place, as a number from 0 up. */
  time(place: number): number;
  error(problem: string): Error;
}

const TIME = /^\+?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?$/i;

export function isTime(field = ''): boolean {
  return TIME.test(field);
}

/** `form` says what a line should be, and ends every message. Comments start with ";;" or "# ". */
export function* readFields(path: string, form: string): Generator<Fields> {
  for (const { number, text } of readLines(path)) {
    if (/^\s*(;;|# )/.test(text)) continue;
    const fields = text.trim().split(/\s+/);
    const error = (problem: string): Error => lineError(path, number, `${problem} ${form}`);
    const time = (place: number): number => {
      const value = isTime(fields[place]) ? Number(fields[place].replace(',', '.')) : Number.NaN;
      if (Number.isFinite(value)) return value;
      throw error(
        place < fields.length ? `"${fields[place].slice(0, 40)}" is not a time from 0 up.` : 'a time is missing.',
      );
    };
    yield { fields, time, error };
  }
}
