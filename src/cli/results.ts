// What a command prints when it has ended.

import type { RunResult } from '../pipeline/run/continue.js';
import { PretrainError } from '../support/errors.js';
import { formatCount } from '../support/format.js';
import { shortPath } from './terminal.js';

export type Row = [name: string, value: string];

export function runRow(name: string, { checkpoint, verdict }: Pick<RunResult, 'checkpoint' | 'verdict'>): Row {
  return [name, `${shortPath(checkpoint)} (${verdict.replace('-', ' ')})`];
}

export function outputRows({ exports, report }: { exports: string[]; report?: string }): Row[] {
  const rows = exports.map((path): Row => ['Export', shortPath(path)]);
  return report ? [...rows, ['Report', shortPath(report)]] : rows;
}

export function printRows(rows: Row[]): void {
  for (const [name, value] of rows) console.log(`${name.padEnd(12)} ${value}`);
}

/** Ends a command that has done the rest of its files, and has named each of these in a warning. */
export function failIfAny(failed: readonly unknown[], done: 'read' | 'aligned' = 'read'): void {
  if (failed.length === 0) return;
  throw new PretrainError(
    `${formatCount(failed.length, 'file')} could not be ${done}, so the results are of the rest. ` +
      'Mend or remove what is named above, and run the command again.',
  );
}
