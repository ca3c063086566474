// What one update in bf16 would ask of a GPU, under the ATen and the CUDA kernel sets: launches, bytes moved,
// activations kept, and the host's time. It runs on libtorch's meta device, so on any machine, and computes nothing.
import { Command, Option } from 'commander';
import type { Engine } from '../dist/engine/engine.js';
import { hubertLoss } from '../dist/loss/hubert-loss.js';
import { predictFrames } from '../dist/loss/masked-prediction.js';
import { drawSpanMask, PRETRAINING_MASK } from '../dist/loss/masking.js';
import { MODEL_NAMES, MODEL_SIZES, type ModelName } from '../dist/model/config.js';
import { newUnitHead } from '../dist/model/heads/index.js';
import { Hubert } from '../dist/model/hubert.js';
import { drawNoise } from '../dist/model/noise.js';
import { instantiate } from '../dist/model/weights.js';
import { defaultRecipe, regularizationOf } from '../dist/settings/defaults.js';
import { formatBytes, formatPercent } from '../dist/support/format.js';
import { frameCount, SAMPLE_RATE } from '../dist/support/frames.js';
import { Random } from '../dist/support/random.js';
import { Optimizer } from '../dist/train/optimizers/optimizer.js';
import { Tally } from '../dist/train/tally.js';
import { median } from './inference-support.js';
import { openMetaDevice } from './meta-device.js';
import { RECIPE_UPDATE } from './recipe-update.js';

const options = new Command('npm run bench -- traffic')
  .addOption(new Option('--model <size>').choices(MODEL_NAMES).default('base'))
  .option('--rows <n>', 'utterances in the batch', Number, 7)
  .option('--seconds <s>', 'the length of each', Number, 12.5)
  .option('--calls', 'list the launches and bytes of each operator')
  .parse()
  .opts<{ model: ModelName; rows: number; seconds: number; calls?: boolean }>();

/** These only allocate, or are views that their schemas do not declare. */
const NO_LAUNCH = /^aten::(empty|new_empty|_unsafe_view|resize_|requires_grad_)/;
/** The first block's two kernels are its product, and move what that product must: the output, or its gradient. */
const PRODUCT = /^(aten::(\w*mm_?|convolution\w*|_scaled_dot_product\w+)|hubert_cuda::add_product|WindowGelu\w*)$/;
const CLASSES = 500;

const { aten, engineWith } = await openMetaDevice();
const count = (on: boolean): string => aten.query('traffic::count', on);
const liveBytes = (): number => Number(aten.query('traffic::live_bytes'));

/** An update as training makes it, with no layer dropped. It gives the bytes that the forward pass leaves alive. */
function updater(ops: Engine): () => number {
  const { encoder, finalDim } = MODEL_SIZES[options.model];
  const regularization = regularizationOf(defaultRecipe(options.model));
  const description = { encoder, head: newUnitHead({ classes: CLASSES }, finalDim) };
  const { model, specs, parameters } = instantiate(ops, (weights) => new Hubert(description, weights));
  const [random, samples] = [new Random('traffic'), Math.round(options.seconds * SAMPLE_RATE)];
  const [rows, frames] = [options.rows, frameCount(samples)];
  const batch = {
    waveforms: new Float32Array(rows * samples),
    lengths: Array(rows).fill(samples),
    labels: new Int32Array(rows * frames),
    mask: drawSpanMask(Array(rows).fill(frames), frames, PRETRAINING_MASK, random),
  };
  const noise = drawNoise(Array(encoder.layers).fill(false), regularization, random);
  const used = new Set(specs.map(({ name }) => name));
  const optimizer = new Optimizer(ops, parameters, { ...RECIPE_UPDATE, scalesLoss: false });
  const tally = new Tally(ops, parameters, [
    'masked',
    'unmasked',
    'featurePenalty',
    'maskedCorrect',
    'unmaskedCorrect',
  ]);

  return () => {
    let kept = -liveBytes();
    ops.scope(() => {
      const sums = ops.differentiate(() => {
        const sums = ops.scope(() => {
          const [labels, mask] = [batch.labels, batch.mask].map((values) => ops.upload(values, [rows, frames]));
          const inputs = { ...batch, waveforms: ops.upload(batch.waveforms, [rows, samples]), labels, mask };
          const output = predictFrames(ops, model, inputs, noise, regularization.featureGradMult);
          const isCorrect = ops.isCorrect(output.logits, output.targets);
          const [maskedCorrect, unmaskedCorrect] = [output.isMasked, output.isUnmasked].map((some) =>
            ops.sum(isCorrect, some),
          );
          return { ...hubertLoss(ops, output), count: output.maskedFrames, maskedCorrect, unmaskedCorrect };
        });
        kept += liveBytes();
        return sums;
      });
      tally.add(sums);
    });
    tally.conclude(optimizer, used);
    return kept;
  };
}

function measure(title: 'ATen' | 'CUDA'): Record<string, number> {
  const update = updater(engineWith(title));
  const times = Array.from({ length: 300 }, () => {
    const start = performance.now();
    update();
    return performance.now() - start;
  });
  count(true);
  const kept = update();
  const calls = count(false)
    .trim()
    .split('\n')
    .map((line) => ({ name: line.split(' ')[0], bytes: Number(line.split(' ')[1]) }))
    .filter(({ name }) => !NO_LAUNCH.test(name));
  const bytesOf = (some: typeof calls): number => some.reduce((sum, { bytes }) => sum + bytes, 0);
  if (options.calls) {
    const groups = [...new Set(calls.map(({ name }) => name))].map((name) =>
      calls.filter((call) => call.name === name),
    );
    console.log(`\n| ${title} | Launches | Bytes |\n|---|---|---|`);
    for (const group of groups.sort((a, b) => bytesOf(b) - bytesOf(a))) {
      console.log(`| ${group[0].name} | ${group.length} | ${formatBytes(bytesOf(group))} |`);
    }
  }
  const outside = bytesOf(calls.filter(({ name }) => !PRODUCT.test(name)));
  return { launches: calls.length, outside, all: bytesOf(calls), kept, host: median(times.slice(150)) };
}

const [plain, fused] = [measure('ATen'), measure('CUDA')];
const ROWS: [key: string, title: string, format: (value: number) => string][] = [
  ['launches', 'Launches, with copies to the card', String],
  ['outside', 'Bytes outside products and attention', formatBytes],
  ['all', 'All bytes', formatBytes],
  ['kept', 'Activations kept for the backward pass', formatBytes],
  ['host', "The host's time, short of cuBLAS and the driver", (ms) => `${ms.toFixed(1)} ms`],
];
console.log(`\n${options.model}, ${options.rows} × ${options.seconds} s, ${CLASSES} classes, bf16\n`);
console.log('| | ATen | CUDA | CUDA over ATen |\n|---|---|---|---|');
for (const [key, title, format] of ROWS) {
  console.log(
    `| ${title} | ${format(plain[key])} | ${format(fused[key])} | ${formatPercent(fused[key] / plain[key])} |`,
  );
}
