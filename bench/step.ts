// One whole training update, ours beside torchaudio's: in turn, several times, each in a process of its own.

import { execFileSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { PRECISIONS, type Precision } from '../dist/engine/engine.js';
import { findCompiler } from '../dist/engine/torch/setup/build.js';
import { CONVOLUTIONS, type FrontEndName, MODEL_NAMES, MODEL_SIZES, type ModelName } from '../dist/model/config.js';
import { FRONT_END_NAMES } from '../dist/model/front-ends/index.js';
import { defaultRecipe, regularizationOf } from '../dist/settings/defaults.js';
import { formatBytes, formatPercent } from '../dist/support/format.js';
import { frameCount, SAMPLE_RATE } from '../dist/support/frames.js';
import { packagePath } from '../dist/support/package.js';
import { forwardFlops } from '../dist/train/capacity.js';
import { median, workFolder } from './inference-support.js';
import type { Measurement, Trial } from './step-trial.js';

interface Contestant {
  title: string;
  /** The program, its script, and the words that follow the trial. */
  command: string[];
  env: NodeJS.ProcessEnv;
}

const ours = [process.execPath, packagePath('.bench/step-trial.js')];
const peer = [process.env.REFERENCE_PYTHON ?? 'python3', packagePath('bench/peers/step.py')];
// What `hubert-pretrain exec` sets is tuned for us, so PyTorch gets its own defaults back.
const OUR_TUNING = /^(KMP_BLOCKTIME|ONEDNN_PRIMITIVE_CACHE_CAPACITY|PYTORCH_ALLOC_CONF|NVIDIA_TF32_OVERRIDE)$/;
const untuned = Object.fromEntries(Object.entries(process.env).filter(([name]) => !OUR_TUNING.test(name)));
const KEEP_MEMORY = 'glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0xffffffffff:glibc.malloc.hugetlb=1';

const CONTESTANTS: Record<string, Contestant> = {
  ours: { title: 'hubert-pretrain', command: [...ours, 'torch'], env: process.env },
  plain: {
    title: 'hubert-pretrain, ATen alone',
    command: [...ours, 'torch'],
    env: { ...process.env, HUBERT_PRETRAIN_KERNELS: 'aten' },
  },
  run: {
    title: 'hubert-pretrain, a real run from FLAC files',
    command: [process.execPath, packagePath('.bench/step-run.js')],
    env: process.env,
  },
  tfjs: { title: 'hubert-pretrain, tfjs engine', command: [...ours, 'tfjs'], env: process.env },
  shipped: { title: 'torchaudio as shipped', command: peer, env: untuned },
  compiled: { title: 'torchaudio compiled, fused AdamW', command: [...peer, 'compiled'], env: untuned },
  minimal: { title: 'minimal_hubert', command: [peer[0], packagePath('bench/peers/minimal.py')], env: untuned },
  tuned: {
    title: 'the same, with malloc keeping freed memory',
    command: [...peer, 'compiled'],
    env: { ...untuned, GLIBC_TUNABLES: KEEP_MEMORY },
  },
};

const options = new Command('npm run bench -- step')
  .addOption(new Option('--model <size>').choices(MODEL_NAMES).default('base'))
  .addOption(new Option('--front-end <name>').choices(FRONT_END_NAMES).default('conv'))
  .option('--classes <n>', 'labels to predict', Number, 500)
  .option('--rows <n>', 'utterances in the batch', Number, 2)
  .option('--seconds <s>', 'the length of each', Number, 8)
  .option('--rounds <n>', 'processes for each contestant', Number, 2)
  .option('--warmup <n>', 'untimed updates in each process (default: 1, or 5 on a GPU)', Number)
  .option('--updates <n>', 'timed updates in each process (default: 3, or 20 on a GPU)', Number)
  .option('--threads <n>', 'CPU threads', Number, availableParallelism())
  .addOption(new Option('--device <device>').choices(['cpu', 'cuda']).default('cpu'))
  .addOption(
    new Option('--precision <type>', '16 bits put the peers under autocast').choices(PRECISIONS).default('fp32'),
  )
  .addOption(
    new Option('--contestants <names...>', 'ratios are of the first to each other')
      .choices(Object.keys(CONTESTANTS))
      .default(['ours', 'shipped', 'compiled']),
  )
  .parse()
  .opts<
    Record<'classes' | 'rows' | 'seconds' | 'rounds' | 'threads', number> & {
      warmup?: number;
      updates?: number;
      model: ModelName;
      frontEnd: FrontEndName;
      device: 'cpu' | 'cuda';
      precision: Precision;
      contestants: string[];
    }
  >();

const samples = Math.round(options.seconds * SAMPLE_RATE);
const { encoder, finalDim } = MODEL_SIZES[options.model];
const trial: Trial = {
  ...(options.device === 'cuda' ? { warmup: 5, updates: 20 } : { warmup: 1, updates: 3 }),
  ...options,
  size: {
    encoder: { ...encoder, frontEnd: options.frontEnd },
    finalDim,
    regularization: regularizationOf(defaultRecipe(options.model)),
  },
  convolutions: CONVOLUTIONS,
  samples,
  frames: frameCount(samples),
  lossScale: options.precision === 'fp16' ? 1024 : 1,
};

function measure({ title, command: [program, script, ...words], env }: Contestant): Measurement {
  try {
    const output = execFileSync(program, [script, JSON.stringify(trial), ...words], { env, encoding: 'utf8' });
    const measurement: Measurement = JSON.parse(output.trim().split('\n').at(-1) ?? '');
    if (Number.isFinite(measurement.loss)) return measurement;
    console.error(`${title}: the loss is not finite.`);
  } catch {
    console.error(`${title} failed. The peers need REFERENCE_PYTHON, a Python with torch and torchaudio.`);
  }
  return process.exit(1);
}

/** The multiplications and additions of the model's products: a forward pass, and twice that backward. */
function operationsPerUpdate({ size, classes, rows, frames }: Trial): number {
  const { extractor, transformer } = forwardFlops(size.encoder, options.seconds);
  return 3 * rows * (options.seconds * (extractor + transformer) + 2 * frames * finalDim * (encoder.width + classes));
}

function peakGflops(): number {
  const program = join(workFolder(), 'fma-peak');
  const flags = ['-std=c++20', '-O2', process.arch === 'x64' ? '-march=native' : '-mcpu=native', '-ffp-contract=fast'];
  execFileSync(findCompiler(), [...flags, '-pthread', packagePath('bench/peers/fma-peak.cc'), '-o', program]);
  return Number(execFileSync(program, [String(options.threads)], { encoding: 'utf8' }));
}

const audio = options.rows * options.seconds;
const entries = options.contestants.map((name) => ({ ...CONTESTANTS[name], runs: [] as Measurement[] }));
for (let round = 1; round <= options.rounds; round++) {
  for (const entry of entries) {
    const run = measure(entry);
    entry.runs.push(run);
    console.error(`round ${round}, ${entry.title}: ${run.seconds.map((s) => s.toFixed(3)).join(' ')} s`);
  }
}

const results = entries.map(({ title, runs }) => ({
  title,
  speed: audio / median(runs.flatMap((run) => run.seconds)),
  peak: Math.max(...runs.map((run) => run.peakBytes)),
}));
const [first] = results;
const { model, rows, seconds, classes, precision, device } = options;
console.log(
  `\n${model}, ${options.frontEnd} front end, ${rows} × ${seconds} s, ${classes} classes, ${precision} on ${device}`,
);
for (const about of new Set(entries.map(({ runs }) => runs[0].about))) console.log(about);
console.log(
  '\n| | Audio s/s | Peak memory | Speed of the first row | Memory of the first row |\n|---|---|---|---|---|',
);
for (const { title, speed, peak } of results) {
  const ratios = [first.speed / speed, first.peak / peak].map((ratio) => `${ratio.toFixed(2)}×`);
  console.log(`| ${[title, speed.toFixed(2), formatBytes(peak), ...ratios].join(' | ')} |`);
}

const perSecond = operationsPerUpdate(trial) / audio / 1e9;
const gflops = perSecond * first.speed;
const peak = device === 'cpu' && precision === 'fp32' ? peakGflops() : undefined;
const share = peak ? `, ${formatPercent(gflops / peak)} of the measured FMA peak of ${peak.toFixed(0)}` : '';
console.log(`\n${first.title}: ${perSecond.toFixed(1)} GFLOP per audio second, ${gflops.toFixed(0)} GFLOP/s${share}.`);
