// What a training command prints on stdout when it has ended.
import type { RunResult } from '../pipeline/run/continue.js';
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
