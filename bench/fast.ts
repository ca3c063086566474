// An update of --recipe fast, replayed and not, beside the same model in compiled PyTorch. On a card it also gives the
// share of the card's peak, and the share of the time in which nvidia-smi saw a kernel running.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { createInterface } from 'node:readline';
import { Command, Option } from 'commander';
import { PRECISIONS, type Precision } from '../dist/engine/engine.js';
import { findGpus } from '../dist/engine/torch/setup/gpus.js';
import { givenSettings } from '../dist/settings/pretrain.js';
import { newSize } from '../dist/settings/size.js';
import { formatCount, formatPercent } from '../dist/support/format.js';
import { frameCount, SAMPLE_RATE } from '../dist/support/frames.js';
import { packagePath } from '../dist/support/package.js';
import { secondsAtPeak } from '../dist/train/capacity.js';
import { FAST_SIZES, type FastSize } from './fast-run.js';
import type { FastTrial } from './fast-trial.js';
import { median } from './inference-support.js';
import { scratchFolder } from './speech.js';

const TITLES = { replayed: 'Ours, replayed', ordinary: 'Ours, without replay', compiled: 'PyTorch, compiled' };
type Contestant = keyof typeof TITLES;

const options = new Command('npm run bench -- fast')
  .addOption(new Option('--device <device>').choices(['cpu', 'cuda']).default('cpu'))
  .addOption(new Option('--precision <type>').choices([...PRECISIONS, 'int16']).default('fp32'))
  .addOption(new Option('--sizes <sizes...>').choices(Object.keys(FAST_SIZES)).default(['128x3']))
  .addOption(new Option('--contestants <names...>').choices(Object.keys(TITLES)).default(Object.keys(TITLES)))
  .option('--audio <seconds>', 'about how much audio is timed, after as much to warm up', Number, 320)
  .parse()
  .opts<{
    device: 'cpu' | 'cuda';
    precision: Precision | 'int16';
    sizes: FastSize[];
    contestants: Contestant[];
    audio: number;
  }>();
const { device, precision } = options;
const [card] = device === 'cuda' ? await findGpus() : [];
const expDir = scratchFolder();

/** Runs a contestant, and samples the card from its line `timing` to its result. Undefined if it fails. */
async function measure(
  command: string[],
  env: NodeJS.ProcessEnv,
): Promise<{ seconds: number; busy?: number } | undefined> {
  const sampling = ['--query-gpu=utilization.gpu', '--format=csv,noheader,nounits', '--id=0', '--loop-ms=100'];
  const sampler = card && spawn('nvidia-smi', sampling, { stdio: ['ignore', 'pipe', 'inherit'] });
  const child = spawn(command[0], command.slice(1), { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const ended = once(child, 'close');
  const shares: number[] = [];
  let [isTiming, result] = [false, ''];
  if (sampler) createInterface(sampler.stdout).on('line', (line) => isTiming && shares.push(Number(line) / 100));
  for await (const line of createInterface(child.stdout)) [isTiming, result] = [line === 'timing', line];
  sampler?.kill();
  if ((await ended)[0] !== 0) return undefined;
  // The first samples still cover the warm-up, so the median is taken.
  return { seconds: median(JSON.parse(result).seconds), busy: shares.length > 0 ? median(shares) : undefined };
}

console.log('\n| Size | Trainer | Update | Audio s/s | Of the peak | Busy |\n|---|---|---|---|---|---|');
for (const size of options.sizes) {
  const { secondsPerBatch, windowSeconds, ...shape } = FAST_SIZES[size];
  const [rows, samples] = [secondsPerBatch / windowSeconds, windowSeconds * SAMPLE_RATE];
  const { encoder } = newSize(givenSettings({ ...shape, frontEnd: 'mel', block: 'lean-conformer' }), 'small');
  const updates = Math.max(4, Math.round(options.audio / secondsPerBatch));
  const ours: FastTrial = { size, device, precision, expDir, warmup: updates, updates };
  const theirs = {
    ...ours,
    ...shape,
    encoder,
    rows,
    samples,
    frames: frameCount(samples),
    classes: 100,
    maskProb: 0.65,
  };
  const atPeak =
    card &&
    precision !== 'int16' &&
    secondsAtPeak(card, precision, { encoder, passes: { extractor: 1, transformer: 3 } }, Array(rows).fill(samples));

  for (const contestant of options.contestants) {
    // What `hubert-pretrain exec` sets is tuned for us, so PyTorch gets its own defaults back.
    const { KMP_BLOCKTIME, ONEDNN_PRIMITIVE_CACHE_CAPACITY, ...plain } = process.env;
    const peer = JSON.stringify({ ...theirs, threads: availableParallelism(), warmup: 4, compiled: true });
    const found = await (contestant === 'compiled'
      ? measure([plain.REFERENCE_PYTHON ?? 'python3', packagePath('bench/peers/fast.py'), peer], plain)
      : measure([process.execPath, packagePath('.bench/fast-trial.js'), JSON.stringify(ours)], {
          ...process.env,
          HUBERT_PRETRAIN_REPLAY: contestant === 'ordinary' ? 'off' : '',
        }));
    if (!found) process.exitCode = 1;
    const cells = found && [
      `${(1000 * found.seconds).toFixed(1)} ms`,
      formatCount(secondsPerBatch / found.seconds),
      atPeak ? formatPercent(atPeak / found.seconds) : '',
      found.busy === undefined ? '' : formatPercent(found.busy),
    ];
    console.log(
      `| ${size.replace('x', ' × ')} | ${TITLES[contestant]} | ${(cells ?? ['FAILED', '', '', '']).join(' | ')} |`,
    );
  }
}
