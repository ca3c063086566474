// The model and its loss, for a training loop of one's own.

import { existsSync, readdirSync } from 'node:fs';
import { loadInstance } from '../checkpoints/load.js';
import { openModel } from '../checkpoints/open.js';
import { CHECKPOINT_FILES, isOwnCheckpoint, writeModelTensors } from '../checkpoints/own.js';
import type { Parameters } from '../engine/parameters.js';
import { type HubertLoss, type LossWeights, hubertLoss as loss } from '../loss/hubert-loss.js';
import { drawSpanMask, PRETRAINING_MASK } from '../loss/masking.js';
import { MODEL_SIZES, sizeOf } from '../model/config.js';
import type { Units } from '../model/heads/head.js';
import { headOf, newUnitHead } from '../model/heads/index.js';
import { Hubert, type ModelDescription } from '../model/hubert.js';
import { drawLayerDrop, drawNoise } from '../model/noise.js';
import { type Instance, initialValues, instantiate } from '../model/weights.js';
import { monitorOf } from '../pipeline/process/compute.js';
import { readOptions } from '../settings/check.js';
import { defaultRecipe, regularizationOf } from '../settings/defaults.js';
import { MODEL_SETTINGS, OPEN_SETTINGS } from '../settings/inference.js';
import { PRETRAIN_SETTINGS } from '../settings/pretrain.js';
import { needed, option, pick, type TypedOptions, withDefaults } from '../settings/table.js';
import * as is from '../settings/values.js';
import { UsageError } from '../support/errors.js';
import { writeFolderAtomically } from '../support/files.js';
import { frameCount } from '../support/frames.js';
import { Random } from '../support/random.js';
import { elementCount } from '../support/shapes.js';
import type { LabelledBatch } from './dataset.js';
import { type Engine, whole } from './engine.js';
import { type PretrainOutput, predictMasked } from './predictions.js';

const NEW_MODEL_SETTINGS = { ...pick(PRETRAIN_SETTINGS, 'modelName', 'numClasses'), seed: option(is.seed, 'the seed') };
const LOAD_SETTINGS = { checkpoint: MODEL_SETTINGS.checkpoint, ...OPEN_SETTINGS };
const FORWARD_SETTINGS = {
  seed: needed(option(is.seed, 'the random seed of the mask and the dropout')),
  training: option(is.toggle, 'apply dropout and layer drop'),
};
const { maskedWeight, unmaskedWeight, featureWeight } = PRETRAIN_SETTINGS;
const LOSS_SETTINGS = { masked: maskedWeight, unmasked: unmaskedWeight, featurePenalty: featureWeight };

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
  static create(engine: Engine, options: TypedOptions<typeof NEW_MODEL_SETTINGS> = {}): HubertPretrainModule {
    const { modelName = 'base', numClasses = 100, seed = 1337 } = readOptions('create', NEW_MODEL_SETTINGS, options);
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
    given: TypedOptions<typeof OPEN_SETTINGS> = {},
  ): Promise<HubertPretrainModule> {
    const options = readOptions('load', LOAD_SETTINGS, { checkpoint, ...given });
    const stored = await openModel(options.checkpoint, { ...options, pretrainingOnly: true }, monitorOf({}));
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
  forward(batch: LabelledBatch, options: TypedOptions<typeof FORWARD_SETTINGS>): PretrainOutput {
    const { seed, training = true } = readOptions('forward', FORWARD_SETTINGS, options);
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
  return loss(whole(engine), output, withDefaults(LOSS_SETTINGS, readOptions('hubertLoss', LOSS_SETTINGS, weights)));
}
