// The model and its loss, for a training loop of one's own.
import { existsSync, readdirSync } from 'node:fs';
import { loadInstance } from '../checkpoints/load.js';
import { type OpenOptions, openModel } from '../checkpoints/open.js';
import { CHECKPOINT_FILES, isOwnCheckpoint, writeModelTensors } from '../checkpoints/own.js';
import type { Parameters } from '../engine/parameters.js';
import { MAX_CLASSES } from '../labels/record.js';
import { type HubertLoss, type LossWeights, hubertLoss as loss, RECIPE_LOSS_WEIGHTS } from '../loss/hubert-loss.js';
import { drawSpanMask, PRETRAINING_MASK } from '../loss/masking.js';
import { MODEL_NAMES, MODEL_SIZES, type ModelName, sizeOf } from '../model/config.js';
import type { Units } from '../model/heads/head.js';
import { headOf, newUnitHead } from '../model/heads/index.js';
import { Hubert, type ModelDescription } from '../model/hubert.js';
import { drawLayerDrop, drawNoise } from '../model/noise.js';
import { type Instance, initialValues, instantiate } from '../model/weights.js';
import { monitorOf } from '../pipeline/process/compute.js';
import { defaultRecipe, regularizationOf } from '../settings/defaults.js';
import * as is from '../settings/values.js';
import { UsageError } from '../support/errors.js';
import { writeFolderAtomically } from '../support/files.js';
import { frameCount } from '../support/frames.js';
import { Random } from '../support/random.js';
import { elementCount } from '../support/shapes.js';
import type { LabelledBatch } from './dataset.js';
import { type Engine, whole } from './engine.js';
import { checkCall, OPEN_KINDS, PATH, SEED } from './options.js';
import { type PretrainOutput, predictMasked } from './predictions.js';

/** What the optimiser needs of a module, and its user does not. */
export interface Internals {
  parameters: Parameters;
  /** The parameters that some forward pass has used since the last step. */
  used: Set<string>;
}

export const internals = new WeakMap<HubertPretrainModule, Internals>();

/** HuBERT with its prediction head. Its weights go by torchaudio's names. */
export class HubertPretrainModule {
  readonly numClasses: number;
  readonly weightShapes: ReadonlyMap<string, readonly number[]>;
  readonly #engine: Engine;
  readonly #description: ModelDescription;
  readonly #instance: Instance<Hubert>;

  private constructor(engine: Engine, description: ModelDescription, instance: Instance<Hubert>) {
    this.#engine = engine;
    this.#description = description;
    this.#instance = instance;
    this.numClasses = (headOf(description).units as Units).classes;
    this.weightShapes = new Map(instance.specs.map(({ name, shape }) => [name, shape]));
    internals.set(this, { parameters: instance.parameters, used: new Set() });
  }

  /** With the reference's initial weights. */
  static create(
    engine: Engine,
    options: { modelName?: ModelName; numClasses?: number; seed?: number } = {},
  ): HubertPretrainModule {
    checkCall('create', options, {
      modelName: is.choice(MODEL_NAMES),
      numClasses: is.whole(2, MAX_CLASSES),
      seed: SEED,
    });
    const { modelName = 'base', numClasses = 100, seed = 1337 } = options;
    const { encoder, finalDim } = MODEL_SIZES[modelName];
    const head = newUnitHead({ classes: numClasses }, finalDim);
    const instance = instantiate(whole(engine), (weights) => new Hubert({ encoder, head }, weights));
    for (const { name } of instance.specs) instance.parameters.write(name, initialValues(instance.specs, name, seed));
    return new HubertPretrainModule(engine, { encoder, head }, instance);
  }

  /** From any checkpoint that has a prediction head: ours, torchaudio's or fairseq's. */
  static async load(
    engine: Engine,
    checkpoint: string,
    options: Pick<OpenOptions, 'select' | 'normalize'> = {},
  ): Promise<HubertPretrainModule> {
    checkCall('load', { checkpoint, ...options }, { checkpoint: PATH, ...OPEN_KINDS }, 'checkpoint');
    const stored = await openModel(checkpoint, { ...options, pretrainingOnly: true }, monitorOf({}));
    try {
      const { encoder, head } = stored;
      if (!headOf(stored).units) {
        throw new UsageError(`${stored.source} has no prediction head. Give it one with pretrain({ initFrom }).`);
      }
      const instance = loadInstance(whole(engine), stored, (weights) => new Hubert({ encoder, head }, weights));
      return new HubertPretrainModule(engine, { encoder, head }, instance);
    } finally {
      stored.close();
    }
  }

  /**
   * Masks the batch and predicts its labels. Call it in `engine.differentiate` to train, or with `training: false` in
   * `engine.scope` to measure. `seed` decides the mask, and in training the dropout and layer drop of the model's size.
   */
  forward(batch: LabelledBatch, options: { seed: number; training?: boolean }): PretrainOutput {
    checkCall('forward', options, { seed: SEED, training: is.toggle }, 'seed');
    const { seed, training = true } = options;
    const { model, specs } = this.#instance;
    const { encoder } = this.#description;
    const regularization = regularizationOf(defaultRecipe(sizeOf(encoder)));
    const random = new Random(seed, 'forward');
    const frames = batch.lengths.map((length) => frameCount(length));
    const mask = drawSpanMask(frames, frameCount(batch.waveforms.length / frames.length), PRETRAINING_MASK, random);
    const dropped = training ? drawLayerDrop(encoder.layers, regularization, random) : [];
    const skipped = model.encoder.transformer.layerPrefixes.filter((_, i) => dropped[i]);
    for (const { name } of training ? specs : [])
      if (!skipped.some((prefix) => name.startsWith(prefix))) internals.get(this)?.used.add(name);
    const noise = training ? drawNoise(dropped, regularization, random) : undefined;
    return predictMasked(whole(this.#engine), model, { ...batch, mask }, noise, regularization.featureGradMult);
  }

  readWeight(name: string): Float32Array {
    this.#shapeOf(name);
    return this.#instance.parameters.read(name);
  }

  writeWeight(name: string, values: Float32Array): void {
    const count = elementCount(this.#shapeOf(name));
    if (!(values instanceof Float32Array) || values.length !== count) {
      throw new UsageError(`${name} takes a Float32Array of ${count} values.`);
    }
    this.#instance.parameters.write(name, values);
  }

  /** Writes a folder that `checkpoint` and `initFrom` take. It replaces only a folder that it wrote before. */
  async save(folder: string): Promise<void> {
    const own: string[] = [CHECKPOINT_FILES.description, CHECKPOINT_FILES.weights];
    const present = existsSync(folder) ? readdirSync(folder) : [];
    if (present.length > 0 && !(isOwnCheckpoint(folder) && present.every((name) => own.includes(name)))) {
      throw new UsageError(`${folder} holds other files. Save to a new folder.`);
    }
    const tensors = [...this.weightShapes].map(([name, shape]) => ({ name, shape, read: () => this.readWeight(name) }));
    await writeFolderAtomically(folder, (into) => writeModelTensors(into, this.#description, tensors));
  }

  dispose(): void {
    this.#instance.parameters.dispose();
  }

  #shapeOf(name: string): readonly number[] {
    const shape = this.weightShapes.get(name);
    if (shape) return shape;
    throw new UsageError(`There is no weight named ${name}. \`weightShapes\` lists them.`);
  }
}

/** The recipe's loss, summed over frames: 1 × masked + 0 × unmasked + 10 × the feature penalty, unless weighted otherwise. */
export function hubertLoss(engine: Engine, output: PretrainOutput, weights: Partial<LossWeights> = {}): HubertLoss {
  checkCall('hubertLoss', weights, {
    masked: is.nonNegative,
    unmasked: is.nonNegative,
    featurePenalty: is.nonNegative,
  });
  const recipe = RECIPE_LOSS_WEIGHTS;
  const { masked = recipe.masked, unmasked = recipe.unmasked, featurePenalty = recipe.featurePenalty } = weights;
  return loss(whole(engine), output, { masked, unmasked, featurePenalty });
}
