// What scripts/gpu-check measures on one engine.
import type { Precision } from '../dist/engine/engine.js';
import { openEngine } from '../dist/engine/open.js';
import { DType, type TorchTensor } from '../dist/engine/torch/aten.js';
import type { TorchEngine } from '../dist/engine/torch/engine.js';
import { predictMasked } from '../dist/library/predictions.js';
import { hubertLoss } from '../dist/loss/hubert-loss.js';
import { drawSpanMask, PRETRAINING_MASK } from '../dist/loss/masking.js';
import { CONVOLUTIONS, type EncoderConfig, MODEL_SIZES } from '../dist/model/config.js';
import { frontEndOf } from '../dist/model/front-ends/index.js';
import { newUnitHead } from '../dist/model/heads/index.js';
import { Hubert } from '../dist/model/hubert.js';
import { drawNoise, type Noise } from '../dist/model/noise.js';
import { type Instance, initialValues, instantiate, type Weights } from '../dist/model/weights.js';
import { monitorOf } from '../dist/pipeline/process/compute.js';
import { defaultRecipe, regularizationOf } from '../dist/settings/defaults.js';
import { frameCount, SAMPLE_RATE } from '../dist/support/frames.js';
import { Random } from '../dist/support/random.js';
import { elementCount } from '../dist/support/shapes.js';

/** Small, but with the real models' heads of 64, on which the choice of attention kernel depends. */
const SMALL = { convChannels: 64, width: 128, layers: 2, heads: 2, feedForward: 256, positionKernel: 32 };
const CLASSES = 20;
/** at::SDPBackend */
const ATTENTION_KERNELS = ['math', 'flash', 'memory-efficient', 'cuDNN'];

function initialized<Model>(engine: TorchEngine, build: (weights: Weights) => Model): Instance<Model> {
  const instance = instantiate(engine, build);
  for (const { name } of instance.specs) instance.parameters.write(name, initialValues(instance.specs, name, 0));
  return instance;
}

export type KernelChoice = 'aten' | 'cuda';

/** On a CPU, the CUDA kernels run through the host's stand-in. It is an error if ATen has to take their place. */
export async function openWith(
  kernels: KernelChoice,
  precision: Precision,
  device: 'cpu' | 'cuda',
): Promise<TorchEngine> {
  process.env.HUBERT_PRETRAIN_KERNELS = kernels === 'aten' ? kernels : device === 'cpu' ? 'cuda-host' : '';
  const monitor = monitorOf({ onProgress: (event) => event.type === 'warning' && console.log(event.message) });
  const engine = (await openEngine({ engine: 'torch', device, precision }, monitor)) as TorchEngine;
  if (kernels === 'cuda' && engine.info.hardware.endsWith('ATen kernels'))
    throw new Error('The CUDA kernels are not in use.');
  return engine;
}

/** A model of this size's design, and two rows of noise. */
export function smallTrial(size: 'base' | 'large', ragged: boolean): [EncoderConfig, Float32Array[]] {
  const lengths = [24_123, ragged ? 17_001 : 24_123];
  const rows = lengths.map((length, i) => new Random('gpu-check', i).fillNormal(new Float32Array(length), 0.1));
  return [{ ...MODEL_SIZES[size].encoder, ...SMALL }, rows];
}

/** The first row is the longest. */
export function lossAndGradient(
  engine: TorchEngine,
  encoder: EncoderConfig,
  rows: Float32Array[],
  noise?: Noise,
): [loss: Float32Array, gradient: Float32Array] {
  const head = newUnitHead({ classes: CLASSES }, 32);
  const { model, specs, parameters } = initialized(engine, (weights) => new Hubert({ encoder, head }, weights));
  const [random, lengths] = [new Random('gpu-check'), rows.map((row) => row.length)];
  const frames = lengths.map((length) => frameCount(length));
  const batch = {
    waveforms: new Float32Array(rows.length * lengths[0]),
    lengths,
    labels: Int32Array.from({ length: rows.length * frames[0] }, () => random.below(CLASSES)),
    mask: drawSpanMask(frames, frames[0], PRETRAINING_MASK, random),
  };
  for (const [b, row] of rows.entries()) batch.waveforms.set(row, b * lengths[0]);
  const loss = engine.scope(() => {
    const terms = engine.differentiate(() => hubertLoss(engine, predictMasked(engine, model, batch, noise)));
    return engine.read(terms.loss as TorchTensor);
  });
  const gradient = new Float32Array(specs.reduce((count, { shape }) => count + elementCount(shape), 0));
  let start = 0;
  for (const { name, shape } of specs) {
    gradient.set(parameters.read(name, 'gradient'), start);
    start += elementCount(shape);
  }
  parameters.dispose();
  return [loss, gradient];
}

export function distance(actual: ArrayLike<number>, expected: ArrayLike<number>): number {
  let [difference, norm] = [0, 0];
  for (let i = 0; i < expected.length; i++) {
    difference += (actual[i] - expected[i]) ** 2;
    norm += expected[i] ** 2;
  }
  return Math.sqrt(difference / norm);
}

/** Asks libtorch's own chooser about the very arguments that a training pass gives it. */
export function attentionKernels(engine: TorchEngine, ragged: boolean): string {
  const { aten } = engine;
  const [op, kernels] = [aten.op, new Set<string>()];
  aten.op = (name, ...values) => {
    if (name === 'scaled_dot_product_attention')
      kernels.add(ATTENTION_KERNELS[Number(aten.query('_fused_sdp_choice', ...values))]);
    if (name === '_flash_attention_forward') kernels.add('flash on packed rows');
    return op.call(aten, name, ...values);
  };
  lossAndGradient(
    engine,
    ...smallTrial('base', ragged),
    drawNoise([false, false], regularizationOf(defaultRecipe('base')), new Random(0)),
  );
  aten.op = op;
  return [...kernels].join(' and ');
}

/** Milliseconds for ours, and for the same layers as PyTorch computes them under autocast. */
export function timeExtractors(engine: TorchEngine, rows: number, seconds: number): { ours: number; stock: number } {
  const { aten } = engine;
  const { encoder } = MODEL_SIZES.base;
  const { model, parameters } = initialized(engine, (weights) => frontEndOf(encoder).declare(weights));
  const samples = seconds * SAMPLE_RATE;
  const waveforms = engine.upload(new Random(0).fillNormal(new Float32Array(rows * samples), 0.1), [rows, samples]);
  const dtype = DType[engine.info.precision];

  const ours = (): unknown =>
    engine.differentiate(() => ({
      loss: engine.sumOfSquares(model.forward(engine, waveforms, undefined).x as TorchTensor),
    }));
  const stock = (): unknown => {
    const leaves: TorchTensor[] = [];
    const leaf = (name: string): TorchTensor => {
      leaves.push(
        aten.op('requires_grad_', aten.op('detach', parameters.tensor(`conv_layers.${name}`) as TorchTensor)),
      );
      return leaves[leaves.length - 1];
    };
    let x = aten.op('unsqueeze', waveforms, 1);
    for (const [i, { stride }] of CONVOLUTIONS.entries()) {
      x = aten.op('conv1d', aten.cast(x, dtype), aten.cast(leaf(`${i}.conv.weight`), dtype), null, [stride]);
      if (i === 0) {
        const [weight, bias] = ['weight', 'bias'].map((name) => leaf(`0.layer_norm.${name}`));
        x = aten.op('group_norm', aten.cast(x, DType.fp32), encoder.convChannels, weight, bias);
      }
      x = aten.op('gelu', x);
    }
    const loss = aten.op('sum', aten.op('square', aten.cast(x, DType.fp32)));
    return aten.gradients(loss, aten.create('ones', [], DType.fp32), leaves);
  };

  const time = (pass: () => unknown): number => {
    const times = Array.from({ length: 7 }, () => {
      const start = performance.now();
      engine.scope(() => {
        pass();
        // Reading waits for the device.
        engine.read(engine.weightedSum([]));
      });
      return performance.now() - start;
    });
    return times.slice(2).sort((a, b) => a - b)[2];
  };
  return { ours: time(ours), stock: time(stock) };
}
