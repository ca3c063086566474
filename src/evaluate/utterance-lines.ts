// JSON Lines with a named list for each utterance: {"name": "…", "phones": […]} or {"name": "…", "units": […]}.

import { PretrainError } from '../support/errors.js';
import { type JsonObject, parseJson } from '../support/json.js';
import { lineError, readLines } from '../support/text.js';

export interface UtteranceLine {
  line: number;
  name: string;
  items: unknown[];
  /** The whole line, for its other fields. */
  row: Record<string, unknown>;
}

export function* readUtteranceLines(path: string, field: string): Generator<UtteranceLine> {
  const expected = `Each line must be like {"name": "FILE", "${field}": […]}.`;
  const seen = new Map<string, number>();
  for (const { number, text } of readLines(path)) {
    const row = parseJson(text.trim()) as JsonObject | null | undefined;
    if (row === undefined) throw lineError(path, number, `this is not JSON. ${expected}`);
    const name = typeof row?.name === 'number' ? String(row.name) : row?.name;
    const items = row?.[field];
    if (typeof name !== 'string' || name.trim() === '')
      throw lineError(path, number, `there is no "name". ${expected}`);
    if (!Array.isArray(items)) throw lineError(path, number, `there is no list of "${field}". ${expected}`);
    const key = name.trim().normalize('NFC');
    if (seen.has(key)) throw lineError(path, number, `"${key}" is on line ${seen.get(key)} too. Keep one of them.`);
    seen.set(key, number);
    yield { line: number, name: key, items, row: row as UtteranceLine['row'] };
  }
  if (seen.size === 0) throw new PretrainError(`${path} is empty. ${expected}`);
}
