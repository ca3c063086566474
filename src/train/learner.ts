// The model under training, whatever it learns: where its weights start, and which of them an update touches.
import type { StoredModel } from '../checkpoints/stored-model.js';
import type { Turn } from '../data/stream.js';
import type { Engine } from '../engine/engine.js';
import type { Parameters } from '../engine/parameters.js';
import type { Regularization } from '../model/config.js';
import { ENCODER_PREFIX, EXTRACTOR_PREFIX } from '../model/encoder.js';
import { frontEndOf } from '../model/front-ends/index.js';
import { headOf } from '../model/heads/index.js';
import { Hubert, type ModelDescription } from '../model/hubert.js';
import { drawLayerDrop, drawNoise, type Noise } from '../model/noise.js';
import { initialValues, type WeightSpec, Weights } from '../model/weights.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { Random } from '../support/random.js';
import type { Work } from './capacity.js';
import type { TargetBatch } from './feeds/feed.js';
import type { ParameterGroup } from './optimizers/optimizer.js';
import { splitWeights, type TrainedLayers } from './trained-part.js';

export interface LearnerOptions {
  description: ModelDescription;
  seed: number;
  regularization: Regularization;
  /** Without a group of its own, the head is in the encoder's. */
  groups: { encoder: ParameterGroup; head?: ParameterGroup };
  /** The first updates train the head alone. */
  headOnlyUpdates: number;
  /** How the names start of the weights that are never trained. */
  frozen?: readonly string[];
  /** All by default. Unlike `frozen`, this also saves the memory of gradients and moments. */
  trainLayers?: TrainedLayers;
  /** The model to start from. Without it, all weights are new. */
  start?: { open(): Promise<StoredModel>; keepsHead: boolean };
}

export class Learner {
  readonly model: Hubert;
  readonly parameters: Parameters;
  /** The weights that `trainLayers` leaves out, if any. They are not among `parameters`. */
  readonly fixed: Parameters | undefined;
  /** The last is the encoder's. */
  readonly groups: readonly ParameterGroup[];
  private readonly specs: readonly WeightSpec[];
  private readonly fixedSpecs: readonly WeightSpec[];
  private readonly isHead: (name: string) => boolean;

  constructor(
    engine: Engine,
    readonly options: LearnerOptions,
  ) {
    const { description, groups, trainLayers = 'all' } = options;
    const { prefix = '' } = headOf(description);
    ({ trained: this.specs, frozen: this.fixedSpecs } = splitWeights(description, trainLayers));
    this.parameters = engine.parameters(this.specs);
    this.fixed = this.fixedSpecs.length > 0 ? engine.parameters(this.fixedSpecs) : undefined;
    this.fixed?.setTrainable(() => false);
    this.model = new Hubert(description, new Weights(({ name }) => this.holderOf(name).tensor(name)));
    this.isHead = (name) => name.startsWith(prefix);
    this.groups = groups.head ? [{ ...groups.head, includes: this.isHead }, groups.encoder] : [groups.encoder];
  }

  /** Writes the weights that a run starts from: the starting model's where it has them, and else from the seed. */
  async initialize(monitor: Monitor): Promise<void> {
    const { description, seed, start } = this.options;
    const stored = await start?.open();
    const specs = [...this.fixedSpecs, ...this.specs];
    try {
      for (const [i, { name }] of specs.entries()) {
        const isTaken = stored?.has(name) && (start?.keepsHead || !this.isHead(name));
        const values = stored && isTaken ? stored.read(name) : initialValues(specs, name, seed);
        if (stored && !isTaken) headOf(description).prime?.(name, values);
        this.holderOf(name).write(name, values);
        monitor.report({
          type: 'progress',
          task: 'Initialising',
          done: i + 1,
          total: specs.length,
          unit: 'tensors',
        });
        await stopIfAsked(monitor);
      }
    } finally {
      stored?.close();
    }
  }

  /** Whether update `k`, counted from 1, trains this parameter. */
  trains(name: string, k: number): boolean {
    const { frozen = [], headOnlyUpdates } = this.options;
    return !frozen.some((prefix) => name.startsWith(prefix)) && (k > headOnlyUpdates || this.isHead(name));
  }

  /** The parameters that this batch will not use. It depends on the plan alone. */
  skippedBy(plan: Turn): string[] {
    const dropped = this.layerDrop(plan);
    const prefixes = this.model.encoder.transformer.layerPrefixes.filter((_, i) => dropped[i]);
    return this.specs.map(({ name }) => name).filter((name) => prefixes.some((prefix) => name.startsWith(prefix)));
  }

  /** The parameters that some of these batches give a gradient in update `k`. */
  usedBy(plans: readonly Turn[], k: number): Set<string> {
    const skips = plans.map((plan) => new Set(this.skippedBy(plan)));
    const names = this.specs.map(({ name }) => name);
    return new Set(names.filter((name) => this.trains(name, k) && !skips.every((skip) => skip.has(name))));
  }

  /** A frozen part has no backward pass. Layers that are computed twice count once. */
  workOf(plan: Turn, k: number): Work {
    const { encoder } = this.options.description;
    const { trainLayers = 'all' } = this.options;
    // Adapters need the gradient of every layer's input, but not of its weights.
    const backward = trainLayers === 'all' ? 2 : trainLayers === 'adapters' ? 1 : (2 * trainLayers) / encoder.layers;
    const passes = (prefix: string): number => (this.trains(prefix, k) ? 1 + backward : 1);
    return {
      encoder: { ...encoder, layers: this.layerDrop(plan).filter((isDropped) => !isDropped).length },
      passes: {
        extractor: frontEndOf(encoder).isLearnt && !this.fixed ? passes(EXTRACTOR_PREFIX) : 1,
        transformer: passes(ENCODER_PREFIX),
      },
    };
  }

  /** In whole rows each dropout's seed is a fixed offset from `noiseKey`, so a replay need be given only that. */
  noise({ plan, isRows }: TargetBatch, piece: number): Noise {
    const { seed, regularization } = this.options;
    const random = isRows ? new Random(seed, 'dropout offsets', piece) : this.random('dropout', plan, piece);
    return drawNoise(this.layerDrop(plan), regularization, random, isRows ? this.noiseKey(plan) : 0);
  }

  noiseKey(plan: Turn): number {
    return this.random('dropout', plan).uint32();
  }

  random(purpose: string, { cursor }: Turn, piece = 0): Random {
    return new Random(this.options.seed, purpose, cursor.epoch, cursor.index, piece);
  }

  private holderOf(name: string): Parameters {
    return this.fixed?.shapes.some((shape) => shape.name === name) ? this.fixed : this.parameters;
  }

  private layerDrop(plan: Turn): boolean[] {
    const { description, regularization } = this.options;
    return drawLayerDrop(description.encoder.layers, regularization, this.random('layer drop', plan));
  }
}
