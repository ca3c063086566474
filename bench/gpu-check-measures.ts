// What scripts/gpu-check measures on one engine.
import { DType, type TorchTensor } from '../dist/engine/torch/aten.js';
import type { TorchEngine } from '../dist/engine/torch/engine.js';
import { hubertLoss } from '../dist/loss/hubert-loss.js';
import { CONVOLUTIONS, MODEL_SIZES } from '../dist/model/config.js';
import { frontEndOf } from '../dist/model/front-ends/index.js';
import { newUnitHead } from '../dist/model/heads/index.js';
import { Hubert } from '../dist/model/hubert.js';
import { predictMasked } from '../dist/model/masked-prediction.js';
import { drawSpanMask, PRETRAINING_MASK } from '../dist/model/masking.js';
import { drawNoise, type Noise } from '../dist/model/noise.js';
import { type Instance, initialValues, instantiate, type Weights } from '../dist/model/weights.js';
import { defaultRecipe, regularizationOf } from '../dist/settings/defaults.js';
import { frameCount, SAMPLE_RATE } from '../dist/support/frames.js';
import { Random } from '../dist/support/random.js';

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

export function lossAndGradient(
  engine: TorchEngine,
  size: 'base' | 'large',
  ragged: boolean,
  noise?: Noise,
): [loss: ArrayLike<number>, gradient: ArrayLike<number>] {
  const encoder = { ...MODEL_SIZES[size].encoder, ...SMALL };
  const head = newUnitHead({ classes: CLASSES }, 32);
  const { model, specs, parameters } = initialized(engine, (weights) => new Hubert({ encoder, head }, weights));
  const [random, samples] = [new Random('gpu-check'), 24_123];
  const lengths = [samples, ragged ? 17_001 : samples];
  const batch = {
    waveforms: random.fillNormal(new Float32Array(2 * samples), 0.1).fill(0, samples + lengths[1]),
    lengths,
    labels: Int32Array.from({ length: 2 * frameCount(samples) }, () => random.below(CLASSES)),
    mask: drawSpanMask(
      lengths.map((n) => frameCount(n)),
      frameCount(samples),
      PRETRAINING_MASK,
      random,
    ),
  };
  const loss = engine.scope(() => {
    const terms = engine.differentiate(() => hubertLoss(engine, predictMasked(engine, model, batch, noise)));
    return engine.read(terms.loss as TorchTensor);
  });
  const gradient = specs.flatMap(({ name }) => [...parameters.read(name, 'gradient')]);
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
    return op.call(aten, name, ...values);
  };
  lossAndGradient(
    engine,
    'base',
    ragged,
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
