// What the benchmarks of inference share: a model to run, and the way to the Python peers.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openOwnModel, writeModelTensors } from '../dist/checkpoints/own.js';
import type { StoredModel } from '../dist/checkpoints/stored-model.js';
import { MODEL_SIZES, type ModelName } from '../dist/model/config.js';
import { Encoder } from '../dist/model/encoder.js';
import { declaredWeights, initialValues } from '../dist/model/weights.js';
import { packagePath } from '../dist/support/package.js';

/** A folder that goes when the benchmark ends. */
export function workFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'hubert-bench-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** An encoder with its initial weights, as a checkpoint in `folder`. */
export function untrainedModel(folder: string, size: ModelName): StoredModel {
  const { encoder } = MODEL_SIZES[size];
  const specs = declaredWeights((weights) => new Encoder(encoder, weights));
  const tensors = specs.map(({ name, shape }) => ({ name, shape, read: () => initialValues(specs, name, 1) }));
  writeModelTensors(folder, { encoder }, tensors);
  return openOwnModel(folder);
}

/** Runs a script in bench/peers, and gives the JSON of its last line. */
export function runPeer<Result>(script: string, job: object): Result {
  // What `hubert-pretrain exec` sets is tuned for us, so PyTorch gets its own defaults back.
  const { KMP_BLOCKTIME, ONEDNN_PRIMITIVE_CACHE_CAPACITY, ...env } = process.env;
  const args = [packagePath(`bench/peers/${script}`), JSON.stringify(job)];
  try {
    const output = execFileSync(env.REFERENCE_PYTHON ?? 'python3', args, { env, encoding: 'utf8', stdio: 'pipe' });
    return JSON.parse(output.trim().split('\n').at(-1) ?? '');
  } catch (error) {
    console.error(`${error}\nThe peers need REFERENCE_PYTHON, a Python with torchaudio, transformers and onnxscript.`);
    return process.exit(1);
  }
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export function largestDifference(a: ArrayLike<number>, b: ArrayLike<number>): number {
  if (a.length !== b.length) return Number.POSITIVE_INFINITY;
  return Array.from(a).reduce((most, value, i) => Math.max(most, Math.abs(value - b[i])), 0);
}
