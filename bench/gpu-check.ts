// The steps of scripts/gpu-check. Each runs even if an earlier one failed, since a GPU may be at hand only briefly.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { chooseEngine } from '../dist/engine/choose.js';
import { PRECISIONS, type Precision } from '../dist/engine/engine.js';
import { openChosen, openEngine } from '../dist/engine/open.js';
import type { TorchEngine } from '../dist/engine/torch/engine.js';
import { findGpus } from '../dist/engine/torch/setup/gpus.js';
import { readMetrics } from '../dist/formats/metrics-log.js';
import { monitorOf } from '../dist/pipeline/process/compute.js';
import { layout } from '../dist/support/layout.js';
import { packagePath } from '../dist/support/package.js';
import { attentionKernels, distance, lossAndGradient, timeExtractors } from './gpu-check-measures.js';

const device = process.argv.join(' ').includes('--device cpu') ? 'cpu' : 'cuda';
const gpus = device === 'cuda' ? await findGpus() : [];
const precisions = PRECISIONS.filter((name) => name !== 'bf16' || gpus.every((gpu) => gpu.capability >= 8));
const usual = device === 'cpu' ? 'fp32' : precisions[1];
/** Of a gradient's distance from the CPU's in float32, over its norm. */
const TOLERANCE = { fp32: 1e-4, bf16: 5e-2, fp16: 1e-2 };
/** What is left of ten minutes goes to the last step. */
const DEADLINE_MS = 530_000;

// The CPU's own kernels would hide the code that a GPU runs.
process.env.HUBERT_PRETRAIN_KERNELS = 'aten';
const open = async (precision: Precision, where: typeof device = device): Promise<TorchEngine> =>
  (await openEngine({ engine: 'torch', device: where, precision })) as TorchEngine;

async function step(title: string, work: () => Promise<void> | void): Promise<void> {
  console.log(`\n== ${title}`);
  try {
    await work();
  } catch (error) {
    console.log(`FAILED: ${error instanceof Error ? error.stack : error}`);
    process.exitCode = 1;
  }
}

function node(script: string, words: string): void {
  const timeout = Math.max(1000, Math.round(DEADLINE_MS - performance.now()));
  const { status, error } = spawnSync(process.execPath, [packagePath(script), ...words.split(' ')], {
    stdio: 'inherit',
    timeout: device === 'cuda' ? timeout : undefined,
    cwd: scratch,
  });
  if (status !== 0) throw error ?? new Error(`${script} exited with ${status}.`);
}

const scratch = mkdtempSync(join(tmpdir(), 'gpu-check-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

await step('The binding', async () => {
  const { library, hardware } = (await open('fp32')).info;
  console.log(`${library} on ${hardware}`);
});

await step('Loss and gradient beside the CPU in fp32 (relative distance)', async () => {
  let failures = 0;
  for (const size of ['base', 'large'] as const) {
    for (const ragged of [false, true]) {
      const expected = lossAndGradient(await open('fp32', 'cpu'), size, ragged);
      for (const precision of precisions) {
        const actual = lossAndGradient(await open(precision), size, ragged);
        const [loss, gradient] = actual.map((values, i) => distance(values, expected[i]));
        const agrees = Math.max(loss, gradient) <= TOLERANCE[precision];
        if (!agrees) failures++;
        const figures = `loss ${loss.toExponential(1)}, gradient ${gradient.toExponential(1)}`;
        console.log(
          `${size}'s design, ${ragged ? 'ragged' : 'even'}, ${precision}: ${figures}${agrees ? '' : ' TOO FAR'}`,
        );
      }
    }
  }
  if (failures > 0) throw new Error(`${failures} results are too far from the CPU's.`);
});

await step(`A group of one rank on ${device === 'cuda' ? 'NCCL' : 'Gloo'}`, async () => {
  const monitor = monitorOf({});
  const meeting = { rank: 0, size: 1, localRank: 0, localSize: 1, host: '127.0.0.1', port: 29_519, hostsStore: true };
  const choice = await chooseEngine({ engine: 'torch', device }, { ranks: 2 }, monitor);
  const { engine, ranks } = await openChosen(choice, { ...meeting, timeoutSeconds: 60 }, monitor);
  const parameters = engine.parameters([{ name: 'w', shape: [3] }]);
  parameters.write('w', Float32Array.of(1, 2, 3), 'gradient');
  const sum = ranks.sumGradients(parameters);
  const [total] = engine.scope(() => sum.send([engine.upload(Float32Array.of(4), [])]));
  await sum.arrived();
  const sums = `${parameters.read('w', 'gradient')},${engine.read(total)}`;
  if (sums !== '1,2,3,4') throw new Error(`The sums came back as ${sums}.`);
  console.log('The sums came back unchanged.');
});

await step('The attention kernel that ran, with dropout', async () => {
  for (const precision of precisions) {
    const engine = await open(precision);
    const [even, ragged] = [false, true].map((padded) => attentionKernels(engine, padded));
    console.log(`${precision}: ${even} for an even batch, ${ragged} for a ragged one`);
  }
});

await step(`Base's convolutions, forward and backward, in ${usual}`, async () => {
  const [rows, seconds] = device === 'cuda' ? [7, 12.5] : [1, 2];
  const { ours, stock } = timeExtractors(await open(usual), rows, seconds);
  const library = device === 'cuda' ? 'cuDNN' : 'oneDNN';
  const times = `ours ${ours.toFixed(1)} ms, conv1d (${library}) ${stock.toFixed(1)} ms`;
  console.log(`${rows} × ${seconds} s: ${times}; ours is ${(stock / ours).toFixed(2)} times as fast`);
});

await step('A run of the demo', () => {
  const ranks = gpus.length > 1 ? ' --gpus 2' : '';
  const updates = device === 'cuda' ? 200 : 30;
  node('bin/hubert-pretrain.js', `--dataset demo --device ${device} --max-updates ${updates} --export none${ranks}`);
  const losses = readMetrics(layout.run(join(scratch, 'exp'), 1)).map((record) => Number(record.masked_loss));
  if (!(losses[losses.length - 1] < losses[0])) throw new Error('The loss did not fall.');
});

const batch =
  device === 'cuda' ? '--rows 7 --seconds 12.5 --updates 20 --warmup 3' : '--model tiny --rows 2 --seconds 2';
// In two calls, so that the first figures are printed even if compiling takes too long.
for (const [peer, title] of [
  ['shipped', 'eager'],
  ['compiled', 'compiled'],
]) {
  await step(`A whole update beside torchaudio, ${title}, in ${usual}`, () =>
    node('.bench/step.js', `--device ${device} --precision ${usual} ${batch} --rounds 1 --contestants ours ${peer}`),
  );
}
console.log(
  `\n${process.exitCode ? 'Some steps FAILED' : 'Every step passed'}, in ${Math.round(performance.now() / 1000)} s.`,
);
// The collectives' threads would keep the process alive.
process.exit();
