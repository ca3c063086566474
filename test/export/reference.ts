import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { openSafetensors, writeSafetensors } from '../../src/formats/safetensors.js';
import { packagePath } from '../../src/support/package.js';

/** Runs the jobs of reference.py, all in one process since it is slow to start. */
export async function askReference(python: string, jobs: object[]) {
  const { stdout } = await promisify(execFile)(python, [packagePath('test/export/reference.py'), JSON.stringify(jobs)]);
  return JSON.parse(stdout.trim().split('\n').at(-1) as string);
}

export function writeWaveforms(folder: string, waveforms: Record<string, Float32Array>) {
  const tensors = Object.entries(waveforms).map(([name, values]) => ({
    name,
    shape: [values.length],
    read: () => values,
  }));
  writeSafetensors(join(folder, 'waveforms.safetensors'), tensors);
}

export function readFound(folder: string) {
  const file = openSafetensors(join(folder, 'found.safetensors'));
  const found = Object.fromEntries([...file.tensors].map(([name, { read }]) => [name, read()]));
  file.close();
  return found;
}
