import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { openSafetensors, writeSafetensors } from '../../src/formats/safetensors.js';
import { packagePath } from '../../src/support/package.js';
import { askPython } from '../support/python.js';

/** Runs the jobs of reference.py. */
export const askReference = (python: string, jobs: object[]) =>
  askPython(python, readFileSync(packagePath('test/export/reference.py'), 'utf8'), JSON.stringify(jobs));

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
