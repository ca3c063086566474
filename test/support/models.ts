import { join } from 'node:path';
import { loadInstance } from '../../src/checkpoints/load.js';
import { writeModelTensors } from '../../src/checkpoints/own.js';
import type { ModelDescription, StoredModel } from '../../src/checkpoints/stored-model.js';
import type { Engine } from '../../src/engine/engine.js';
import { exportedForward } from '../../src/export/onnx.js';
import { CODEBOOK_FILE, makeCodebook, writeCodebook } from '../../src/labels/codebook.js';
import { MODEL_SIZES } from '../../src/model/config.js';
import { Hubert } from '../../src/model/hubert.js';
import { declaredWeights, initialValues } from '../../src/model/weights.js';
import { Random } from '../../src/support/random.js';
import { scratch } from './helpers.js';

const small = { convChannels: 16, width: 24, layers: 3, heads: 2, feedForward: 40, positionGroups: 4 };

/** Base's design, at a size that costs nothing. */
export const POST_NORM = {
  encoder: { ...MODEL_SIZES.base.encoder, ...small, positionKernel: 16 },
  head: { kind: 'units', classes: 11, finalDim: 8 },
} satisfies ModelDescription;

/** Large's design, with all that base lacks: convolution biases, normalisation, an odd kernel, a CTC head. */
export const PRE_NORM_CTC = {
  encoder: { ...MODEL_SIZES.large.encoder, ...small, positionKernel: 7, convBias: true },
  head: {
    kind: 'ctc',
    vocabulary: { tokens: ['<pad>', '|', ..."aéọ'ß"], wordSeparator: '|', letterCase: 'lower', punctuation: 'remove' },
  },
} satisfies ModelDescription;

/** Writes a checkpoint folder. Biases and norms get noise too, since 0s and 1s would hide a mix-up among them. */
export function writeRandomModel(folder: string, description: ModelDescription, seed = 1, onlyToken?: string) {
  const { encoder, head } = description;
  const specs = declaredWeights((weights) => new Hubert(description, weights, { masks: head?.kind === 'units' }));
  const read = (name: string, shape: readonly number[]) => {
    const values = initialValues(specs, name, seed);
    if (name === 'aux.bias' && onlyToken) values[head.vocabulary.tokens.indexOf(onlyToken)] = 100;
    if (shape.length > 1 && encoder.width > 128) return values;
    const random = new Random(seed, name);
    return values.map((value) => value + 0.3 * (random.uniform() - 0.5));
  };
  writeModelTensors(
    folder,
    description,
    specs.map(({ name, shape }) => ({ name, shape, read: () => read(name, shape) })),
  );
  return folder;
}

/** A gliding tone in noise, with an offset. */
export function sound(samples: number, seed = 1) {
  const noise = new Random(seed, 'sound').fillNormal(new Float32Array(samples), 0.05);
  return noise.map((value, t) => 0.02 + value + 0.2 * Math.sin(t * 0.05 * seed + 40 * Math.sin(t / 700)));
}

/** What the engine computes of one waveform, in one pass. */
export function runOn(engine: Engine, stored: StoredModel, waveform: Float32Array, layer?: number) {
  const { model, parameters } = loadInstance(engine, stored, (weights) => exportedForward(stored, { layer }, weights));
  try {
    return engine.scope(() => {
      const { features, logits } = model(engine, engine.upload(waveform, [1, waveform.length]), undefined);
      return { features: engine.read(features), logits: logits && engine.read(logits) };
    });
  } finally {
    parameters.dispose();
  }
}

export function largestDifference(actual: ArrayLike<number>, expected: ArrayLike<number>) {
  if (actual.length !== expected.length) return Number.POSITIVE_INFINITY;
  return Array.from(expected).reduce((most, value, i) => Math.max(most, Math.abs(actual[i] - value)), 0);
}

/** A labels folder whose centroids are the waveform's own frames, so that its units must be 0, 1, 2, … */
export function writeFrameCodebook(
  engine: Engine,
  stored: StoredModel,
  waveform: Float32Array,
  layer: number,
  folder = scratch(),
) {
  const { width, normalize } = stored.encoder;
  const codebook = makeCodebook(runOn(engine, stored, waveform, layer).features, width);
  const origin = { featureType: 'hubert', layer, model: stored.fingerprint, normalize } as const;
  writeCodebook(join(folder, CODEBOOK_FILE), { ...codebook, origin, manifest: '', seed: 0 });
  return folder;
}
