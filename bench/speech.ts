// What the data benchmarks share: real speech, a scratch folder, and work timed in a process of its own.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { monitorOf } from '../dist/pipeline/process/compute.js';
import { packagePath } from '../dist/support/package.js';

export const REAL_SPEECH = packagePath('../shared/data/LibriSpeech');

export const QUIET = monitorOf({});

export const RECIPE_BATCHES = {
  seed: 1337,
  windowSamples: 250_000,
  minSamples: 32_000,
  batchSamples: 1_400_000,
  pad: false,
};

export function speechCommand(name: string): Command {
  return new Command(`npm run bench -- ${name}`).option('--root-path <dir>', 'a few hours of LibriSpeech', REAL_SPEECH);
}

/** Removed when the process exits. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'hubert-bench-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export interface Cost {
  /** Of the task alone, and with the start of Node and of the engine. */
  seconds: number;
  wholeSeconds: number;
  /** Of the task, in all threads. */
  cpuSeconds: number;
  peakBytes: number;
}

export type Task =
  | { name: 'manifest'; dataset: 'librispeech' | 'folder'; rootPath: string; validPath?: string; expDir: string }
  | { name: 'label'; expDir: string }
  | { name: 'first batch'; rootPath: string; expDir: string };

export function measure(task: Task): Cost {
  const start = performance.now();
  const script = packagePath('.bench/speech-task.js');
  const output = execFileSync(process.execPath, [script, JSON.stringify(task)], { stdio: ['ignore', 'pipe', 2] });
  return { ...JSON.parse(output.toString()), wholeSeconds: (performance.now() - start) / 1000 };
}

export function printTable(rows: string[][]): void {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  for (const row of rows)
    console.log(row.map((cell, i) => (i ? cell.padStart(widths[i]) : cell.padEnd(widths[i]))).join('  '));
}
