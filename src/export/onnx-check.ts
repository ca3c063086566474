// Runs an exported file in ONNX Runtime, and compares it with what the engine computes from the same weights.

import { loadInstance } from '../checkpoints/load.js';
import type { StoredModel } from '../checkpoints/stored-model.js';
import { type Phone, speak, timePhones } from '../data/corpus/demo-synthesis.js';
import { bestClasses } from '../decode/greedy.js';
import type { Engine, EngineInfo } from '../engine/engine.js';
import type { LayerCodebook } from '../labels/layer-codebook.js';
import { padRows } from '../model/batches.js';
import { headOf } from '../model/heads/index.js';
import { PORTS, type Quantization } from '../runtime/model-info.js';
import { openSession } from '../runtime/onnxruntime.js';
import type { Output } from '../runtime/session.js';
import { sum } from '../support/collections.js';
import { PretrainError } from '../support/errors.js';
import { Random } from '../support/random.js';
import { exportedForward, type OnnxOptions, type Outputs } from './onnx.js';

/** A ragged batch, off the frame grid. A share of tokens needs more frames than a difference does. */
const LENGTHS = { usual: [16_123, 9_001], forTokens: [40_123, 9_001] };
/** "Sally sells fresh meals" */
const SENTENCE = 'SIL S AA L IY S EH L Z F R EH SH M IY L Z SIL'.split(' ') as Phone[];

/** A trained recogniser magnifies int8's rounding with no harm to its words. A broken file differs by 1 or more. */
const QUANTIZED_TOLERANCES: Record<Quantization, number> = { int8: 0.8, fp16: 0.05 };

type Expected = { [Name in keyof Outputs]: Float32Array };

export interface Agreement {
  /** The largest relative difference, ‖ONNX − engine‖ / ‖engine‖. */
  difference: number;
  /** The mean over the frames of the cosine between the two's features. */
  cosine: number;
  /** With a CTC head, the share of the frames at which both choose the same token. */
  sameTokens?: number;
}

/** Throws if the two differ by more than rounding. */
export async function checkOnnx(
  path: string,
  model: StoredModel,
  options: OnnxOptions,
  engine: Engine,
): Promise<Agreement> {
  const { codebook, mask = true, quantize } = options;
  const classes = headOf(model).vocabulary?.tokens.length;
  const lengths = LENGTHS[classes && quantize === 'int8' ? 'forTokens' : 'usual'];
  const clips = lengths.map((length, i) => speech(mask ? length : lengths[0], i));
  const outputs = [
    PORTS.features,
    ...(headOf(model).vocabulary || headOf(model).labels ? [PORTS.logits] : []),
    ...(codebook ? [PORTS.units] : []),
  ];
  // One after the other, so that the weights are in memory once.
  const found = await runFile(path, clips, outputs);
  const expected = runEngine(engine, model, options, clips);

  const differences = expected.flatMap(({ features, logits, quantised }, row) => {
    const rowOf = (name: (typeof outputs)[number]): Output => {
      const batch = found[outputs.indexOf(name)];
      return batch.subarray((row * batch.length) / clips.length);
    };
    return [
      relativeDifference(rowOf(PORTS.features), features),
      logits ? relativeDifference(rowOf(PORTS.logits), logits) : 0,
      quantised && codebook ? excessDistance(rowOf(PORTS.units), quantised, codebook) : 0,
    ];
  });
  const worst = Math.max(...differences);
  if (worst <= Math.max(toleranceOf(engine.info), quantize ? QUANTIZED_TOLERANCES[quantize] : 0)) {
    const [{ features, logits }] = expected;
    const sameTokens = classes && logits && shareAlike(found[1] as Float32Array, logits, classes);
    return { difference: worst, cosine: meanCosine(found[0], features, model.encoder.width), sameTokens };
  }
  const remedy = quantize
    ? `Its weights do not bear --quantize ${quantize}: leave that out.`
    : 'Try `hubert-pretrain export --device cpu`, and report it as a fault if that fails too.';
  throw new PretrainError(
    expected.every(({ features }) => features.every(Number.isFinite))
      ? `ONNX Runtime and the engine differ by ${worst.toExponential(1)} on ${model.source}, so nothing was written. ${remedy}`
      : `${model.source} gives NaN or infinite features, so nothing was written. Export an earlier checkpoint.`,
  );
}

/** Trained weights carry rounding to about 1e-4 in float32, and a GPU may convolve with 10 bits of mantissa. */
function toleranceOf({ precision, device }: EngineInfo): number {
  if (precision !== 'fp32') return 0.2;
  return device === 'cuda' ? 2e-2 : 2e-3;
}

/** A trained model is far less steady on other sounds than on speech. It has an offset, which padding must not share. */
function speech(length: number, seed: number): Float32Array {
  const random = new Random('export check', seed);
  const voice = { pitch: 120 + 70 * seed, tract: 1, dullness: 0, loudness: 0.1 };
  const samples = speak(timePhones([...SENTENCE, ...SENTENCE], random), voice, random);
  return samples.slice(0, length).map((sample) => sample + 0.01);
}

async function runFile(path: string, clips: Float32Array[], outputs: string[]): Promise<Output[]> {
  const waveforms = padRows(clips, clips[0].length);
  const session = await openSession(path);
  try {
    return await session.run(
      waveforms,
      clips.map((clip) => clip.length),
      outputs,
    );
  } finally {
    await session.close();
  }
}

/** Each clip alone. */
function runEngine(engine: Engine, stored: StoredModel, options: OnnxOptions, clips: Float32Array[]): Expected[] {
  const { model: forward, parameters } = loadInstance(engine, stored, (weights) =>
    exportedForward(stored, options, weights),
  );
  try {
    return clips.map((clip) =>
      engine.scope(() => {
        const { features, logits, quantised } = forward(engine, engine.upload(clip, [1, clip.length]), undefined);
        return {
          features: engine.read(features),
          logits: logits && engine.read(logits),
          quantised: quantised && engine.read(quantised),
        };
      }),
    );
  } finally {
    parameters.dispose();
  }
}

/** `found` may go on into padding. */
function relativeDifference(found: Output, expected: Float32Array): number {
  const squares = expected.reduce((sum, value, i) => sum + (found[i] - value) ** 2, 0);
  return squares === 0 ? 0 : Math.sqrt(squares / expected.reduce((sum, value) => sum + value ** 2, 0));
}

function shareAlike(found: Float32Array, expected: Float32Array, classes: number): number {
  const [theirs, ours] = [found, expected].map((logits) => bestClasses(logits, classes));
  return ours.filter((token, t) => token === theirs[t]).length / ours.length;
}

function meanCosine(found: Output, expected: Float32Array, width: number): number {
  const dot = (a: Output, b: Output, t: number): number =>
    sum(Float64Array.from({ length: width }, (_, i) => a[t * width + i] * b[t * width + i]));
  const cosineAt = (t: number): number =>
    dot(found, expected, t) / Math.sqrt(dot(found, found, t) * dot(expected, expected, t));
  const frames = expected.length / width;
  return sum(Array.from({ length: frames }, (_, t) => cosineAt(t))) / frames;
}

/** How much farther than the nearest centroids the chosen ones are. Rounding may choose either of two that nearly tie. */
function excessDistance(units: Output, features: Float32Array, { classes, dim, centroids }: LayerCodebook): number {
  let [chosen, nearest] = [0, 0];
  for (let t = 0; t < features.length / dim; t++) {
    const frame = features.subarray(t * dim, (t + 1) * dim);
    const distances = Float64Array.from({ length: classes }, (_, c) => {
      let sum = 0;
      for (let i = 0; i < dim; i++) sum += (frame[i] - centroids[c * dim + i]) ** 2;
      return sum;
    });
    chosen += distances[units[t]];
    nearest += distances.reduce((least, distance) => Math.min(least, distance));
  }
  return chosen === nearest ? 0 : chosen / nearest - 1;
}
