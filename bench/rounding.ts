// One update of a whole model on real speech: how far bf16 is from float32, under the ATen and the CUDA kernel sets.
// On a CPU the second runs through the host's stand-in. Nothing is dropped, since the sets would drop unlike elements.
// A CPU also measures int16.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Option } from 'commander';
import { readSpan } from '../dist/audio/read.js';
import { openEngine } from '../dist/engine/open.js';
import type { TorchEngine } from '../dist/engine/torch/engine.js';
import { MODEL_NAMES, MODEL_SIZES, type ModelName } from '../dist/model/config.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { distance, type KernelChoice, lossAndGradient, openWith } from './gpu-check-measures.js';
import { printTable, speechCommand } from './speech.js';

const { rootPath, model, seconds, device } = speechCommand('rounding')
  .addOption(new Option('--model <size>').choices(MODEL_NAMES).default('base'))
  .option('--seconds <s>', 'of each of two utterances', Number, 1.5)
  .addOption(new Option('--device <device>').choices(['cpu', 'cuda']).default('cpu'))
  .parse()
  .opts<{ rootPath: string; model: ModelName; seconds: number; device: 'cpu' | 'cuda' }>();

const samples = Math.round(seconds * SAMPLE_RATE);
const files = readdirSync(rootPath, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.flac'));
const rows = await Promise.all(
  [0, -1].map((i) => readSpan({ path: join(rootPath, files.sort().at(i) as string), offset: 0, samples })),
);

const measure = async (kernels: KernelChoice, precision: 'fp32' | 'bf16'): Promise<Float32Array[]> =>
  lossAndGradient(await openWith(kernels, precision, device), MODEL_SIZES[model].encoder, rows);
const expected = await measure('aten', 'fp32');
const table = [[`${model}, 2 × ${seconds} s: relative distance from fp32`, 'loss', 'gradient']];
const distancesOf = (found: Float32Array[]): string[] =>
  found.map((values, i) => distance(values, expected[i]).toExponential(2));
for (const kernels of ['aten', 'cuda'] as const) {
  table.push([`${kernels} in bf16`, ...distancesOf(await measure(kernels, 'bf16'))]);
}
if (device === 'cpu') {
  process.env.HUBERT_PRETRAIN_KERNELS = '';
  const engine = (await openEngine({ engine: 'torch', device, precision: 'int16' })) as TorchEngine;
  table.push(['cpu in int16', ...distancesOf(lossAndGradient(engine, MODEL_SIZES[model].encoder, rows))]);
}
printTable(table);
