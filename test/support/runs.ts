// Real runs of the command line, on a corpus so small that an update takes milliseconds.

import { spawn } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { readMetrics } from '../../src/formats/metrics-log.js';
import { openSafetensors } from '../../src/formats/safetensors.js';
import { bytesOf } from '../../src/formats/tensor-file.js';
import { checkpointSteps, layout } from '../../src/support/layout.js';
import { packagePath } from '../../src/support/package.js';
import { Random } from '../../src/support/random.js';
import { put, wavBytes } from '../audio/support.js';
import { scratch } from './helpers.js';

export const CLI = [process.execPath, packagePath('bin/hubert-pretrain.js')];

/** Tunes of four notes in a fixed order, so that a masked note follows from its neighbours. */
export function tune(seed: number, samples: number) {
  const random = new Random('tune', seed);
  const start = random.below(16_000);
  return random.fillNormal(new Float32Array(samples), 0.003).map((noise, t) => {
    const note = Math.floor((t + start) / 4000) % 4;
    return noise + 0.05 * (note + 1) * Math.sin(t * 0.08 * (note + 1));
  });
}

export function smallCorpus(files = 8) {
  const root = scratch();
  for (let i = 0; i < files + 2; i++) {
    const split = i < files ? 'train-small' : 'dev-small';
    put(join(root, split, `${i}.wav`), wavBytes(tune(i, 32_000 + 1500 * i), { float: true }));
  }
  return root;
}

/** Flags for `tiny` on batches of 2 × 1 s. Later flags replace earlier ones. */
export function quickFlags(root: string, exp: string, ...more: (string | number)[]) {
  const sizes =
    '--model-name tiny --num-classes 8 --window-seconds 1 --seconds-per-batch 2 --log-interval 1 --threads 1';
  const flags = [...sizes.split(' '), ...more]
    .join('\0')
    .split(/\0(?=--)/)
    .map((words) => words.split('\0'));
  const last = flags.filter(
    ([name], i) => name === '--root-path' || flags.findLastIndex(([other]) => other === name) === i,
  );
  return ['--root-path', root, '--exp-dir', exp, ...last.flat()];
}

/** `tiny` cut down further, for runs that are not about the model. */
export const NARROW = ['--width', '32', '--layers', '2'];

export function start(args: string[], { command = CLI, env = {}, cwd = undefined, detached = false } = {}) {
  const child = spawn(command[0], [...command.slice(1), ...args], { env: { ...process.env, ...env }, cwd, detached });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const ended = new Promise((resolve) => child.on('close', (status, signal) => resolve({ status, signal, ...output })));
  return { child, ended, output };
}

export const run = (args: string[], options = {}) => start(args, options).ended;

export async function succeed(args: string[], options = {}) {
  const result = await run(args, options);
  expect(result.status, result.stderr).toBe(0);
  return result;
}

/** Expects this exit status, and one message with no stack trace. */
export function expectRefusal(result, status: number, message: RegExp | string) {
  expect(result.stderr).toMatch(message);
  expect(result.stderr).not.toMatch(/^\s+at |fault in hubert-pretrain/m);
  expect(result.status).toBe(status);
}

export async function until(condition: () => unknown, running?: ReturnType<typeof start>) {
  while (!condition()) {
    if (running && running.child.exitCode !== null) throw new Error(`The run ended early: ${running.output.stderr}`);
    await sleep(20);
  }
}

export const records = (exp: string, split = 'train', iteration = 1) =>
  readMetrics(layout.run(exp, iteration)).filter((record) => record.split === split);

export const untilUpdate = (exp: string, step: number, running) => until(() => records(exp).length >= step, running);

export const steps = (exp: string, iteration = 1) => checkpointSteps(layout.run(exp, iteration));

export const lastCheckpoint = (exp: string, iteration = 1) =>
  layout.checkpoint(layout.run(exp, iteration), steps(exp, iteration).at(-1));

export const storedJson = (path: string) => JSON.parse(readFileSync(path, 'utf8'));

export function tensorsOf(checkpoint: string, name = 'model.safetensors') {
  const file = openSafetensors(join(checkpoint, name));
  const tensors = new Map([...file.tensors].map(([key, tensor]) => [key, tensor.read()]));
  file.close();
  return tensors;
}

export function allWeights(checkpoint: string, name?: string) {
  const bytes = Buffer.concat([...tensorsOf(checkpoint, name).values()].map(bytesOf));
  return new Float32Array(new Uint8Array(bytes).buffer);
}

/** The process id that a rank wrote in its log when it last started. */
export function pidOfRank(exp: string, rank: number) {
  const path = join(layout.logs(exp), `rank-${rank}.log`);
  const found = existsSync(path) ? [...readFileSync(path, 'utf8').matchAll(/, process (\d+) on/g)] : [];
  return Number(found.at(-1)?.[1]);
}

export function isAlive(pid: number) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
