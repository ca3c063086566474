// Our side of bench/step.ts, in a process of its own: step-trial.js TRIAL_JSON ENGINE. Prints one line of JSON.
import type { Precision } from '../dist/engine/engine.js';
import { openEngine } from '../dist/engine/open.js';
import { hubertLoss } from '../dist/loss/hubert-loss.js';
import { predictFrames } from '../dist/loss/masked-prediction.js';
import { drawSpanMask, PRETRAINING_MASK } from '../dist/loss/masking.js';
import type { CONVOLUTIONS, MODEL_SIZES, ModelName, Regularization } from '../dist/model/config.js';
import { newUnitHead } from '../dist/model/heads/index.js';
import { Hubert } from '../dist/model/hubert.js';
import { drawNoise } from '../dist/model/noise.js';
import { initialValues, instantiate } from '../dist/model/weights.js';
import { Random } from '../dist/support/random.js';
import { Optimizer } from '../dist/train/optimizers/optimizer.js';
import { RECIPE_UPDATE } from './recipe-update.js';

export interface Trial {
  size: (typeof MODEL_SIZES)[ModelName] & { regularization: Regularization };
  convolutions: typeof CONVOLUTIONS;
  classes: number;
  rows: number;
  samples: number;
  frames: number;
  device: 'cpu' | 'cuda';
  precision: Precision;
  lossScale: number;
  threads: number;
  warmup: number;
  updates: number;
}

export interface Measurement {
  /** Of each timed update. */
  seconds: number[];
  /** Resident memory on a CPU, allocated memory on a GPU. */
  peakBytes: number;
  loss: number;
  about: string;
}

const trial: Trial = JSON.parse(process.argv[2]);
const { size, classes, rows, samples, frames, device, precision, lossScale, threads } = trial;
const ops = await openEngine({ engine: process.argv[3] as 'torch' | 'tfjs', device, precision, threads });
const { model, specs, parameters } = instantiate(
  ops,
  (weights) => new Hubert({ encoder: size.encoder, head: newUnitHead({ classes }, size.finalDim) }, weights),
);
for (const { name } of specs) parameters.write(name, initialValues(specs, name, 0));

const random = new Random('bench');
const waveforms = random.fillNormal(new Float32Array(rows * samples), 0.1);
const labels = Int32Array.from({ length: rows * frames }, () => random.uint32() % classes);

const optimizer = new Optimizer(ops, parameters, { ...RECIPE_UPDATE, scalesLoss: lossScale !== 1 });
optimizer.restore(0, { steps: {}, lossScale, updatesAtThisScale: 0 });
const used = new Set(specs.map(({ name }) => name));

/** The loss is read back, so that each update can be timed, as the peers' is. */
function update(): number {
  const mask = drawSpanMask(Array(rows).fill(frames), frames, PRETRAINING_MASK, random);
  const noise = drawNoise(Array(size.encoder.layers).fill(false), size.regularization, random);
  return ops.scope(() => {
    const batch = {
      waveforms: ops.upload(waveforms, [rows, samples]),
      lengths: Array(rows).fill(samples),
      labels: ops.upload(labels, [rows, frames]),
      mask: ops.upload(mask, [rows, frames]),
    };
    const { sum, count } = ops.differentiate(() => {
      const output = predictFrames(ops, model, batch, noise, size.regularization.featureGradMult);
      const { loss } = hubertLoss(ops, output);
      return { loss: optimizer.scaled(loss), sum: loss, count: output.maskedFrames };
    });
    optimizer.step(used, sum, count);
    return ops.read(ops.stack([ops.math.divide(sum, count)]))[0];
  });
}

const seconds: number[] = [];
let loss = Number.NaN;
for (let step = 1; step <= trial.warmup + trial.updates; step++) {
  const start = performance.now();
  loss = update();
  if (step > trial.warmup) seconds.push((performance.now() - start) / 1000);
}
const peakBytes = ops.memory().peakDeviceBytes ?? process.resourceUsage().maxRSS * 1024;
const measurement: Measurement = { seconds, peakBytes, loss, about: `${ops.info.library}; ${ops.info.hardware}` };
console.log(JSON.stringify(measurement));
