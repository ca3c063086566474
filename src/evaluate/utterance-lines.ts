// JSON Lines with a named list for each utterance: {"name": "…", "phones": […]} or {"name": "…", "units": […]}.
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { codeOf, PretrainError } from '../support/errors.js';
import { explained } from '../support/files.js';
import { type Line, lineError, readLines } from '../support/text.js';

const MAX_UNPACKED_BYTES = 500e6;

export interface UtteranceLine {
  line: number;
  name: string;
  items: unknown[];
}

export function* readUtteranceLines(path: string, field: string): Generator<UtteranceLine> {
  const expected = `Each line must be like {"name": "FILE", "${field}": […]}.`;
  const seen = new Map<string, number>();
  for (const { number, text } of /\.gz$/i.test(path) ? unpackedLines(path) : readLines(path)) {
    let row: Record<string, unknown> | null;
    try {
      row = JSON.parse(text.trim());
    } catch {
      throw lineError(path, number, `this is not JSON. ${expected}`);
    }
    const name = typeof row?.name === 'number' ? String(row.name) : row?.name;
    const items = row?.[field];
    if (typeof name !== 'string' || name.trim() === '')
      throw lineError(path, number, `there is no "name". ${expected}`);
    if (!Array.isArray(items)) throw lineError(path, number, `there is no list of "${field}". ${expected}`);
    const key = name.trim().normalize('NFC');
    if (seen.has(key)) throw lineError(path, number, `"${key}" is on line ${seen.get(key)} too. Keep one of them.`);
    seen.set(key, number);
    yield { line: number, name: key, items };
  }
  if (seen.size === 0) throw new PretrainError(`${path} is empty. ${expected}`);
}

function unpackedLines(path: string): Line[] {
  const packed = explained(path, () => readFileSync(path));
  try {
    const lines = gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES }).toString('utf8').split('\n');
    return lines.map((text, i) => ({ number: i + 1, text })).filter(({ text }) => text.trim() !== '');
  } catch (error) {
    throw new PretrainError(
      codeOf(error) === 'ERR_BUFFER_TOO_LARGE'
        ? `${path} unpacks to over 500 MB. Unpack it first, with gunzip.`
        : `${path} is not a whole gzip file. Copy it again, or take .gz off its name.`,
    );
  }
}
