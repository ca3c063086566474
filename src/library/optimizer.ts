// The recipe's update, for a training loop of one's own.
import type { Parameters } from '../engine/parameters.js';
import { Optimizer, type ParameterGroup } from '../train/optimizer.js';
import { learningRateAt } from '../train/schedule.js';
import type { Engine } from './engine.js';
import { type HubertPretrainModule, internals } from './module.js';

/** The rate rises evenly to its peak, then falls evenly to 0. The defaults are the recipe's. */
export class LinearDecayLRScheduler {
  readonly #schedule: { learningRate: number; warmupUpdates: number; maxUpdates: number };

  constructor({ learningRate = 5e-4, warmupUpdates = 32_000, maxUpdates = 250_000 } = {}) {
    this.#schedule = { learningRate, warmupUpdates, maxUpdates };
  }

  /** The rate of an update, counted from 1. */
  at(update: number): number {
    return learningRateAt({ ...this.#schedule, schedule: 'linear-decay' }, update);
  }
}

/** The defaults are the recipe's: 0.9 and 0.98, 1e-6, 0.01 and 10. A `clipNorm` of 0 is no clipping. */
export interface AdamWOptions {
  betas?: readonly [number, number];
  eps?: number;
  weightDecay?: number;
  clipNorm?: number;
}

export class AdamW {
  readonly #engine: Engine;
  readonly #module: { parameters: Parameters; used: Set<string> };
  readonly #group: ParameterGroup;
  readonly #optimizer: Optimizer;

  constructor(engine: Engine, module: HubertPretrainModule, options: AdamWOptions = {}) {
    const { betas = [0.9, 0.98], eps = 1e-6, weightDecay = 0.01, clipNorm = 10 } = options;
    const schedule = { schedule: 'constant', learningRate: 0, warmupUpdates: 0, maxUpdates: Infinity } as const;
    this.#engine = engine;
    this.#module = internals.get(module) as { parameters: Parameters; used: Set<string> };
    this.#group = { ...schedule, optimizer: 'adamw', betas, eps, weightDecay };
    const groups = [this.#group];
    this.#optimizer = new Optimizer(this.#module.parameters, { groups, clipNorm, emaDecay: 0, scalesLoss: false });
  }

  /**
   * Divides the gradients summed since the last step by `maskedFrames`, clips them, updates the weights, and zeroes
   * the gradients. Gives their norm before clipping; if that is not finite, the weights are left as they were.
   */
  step({ learningRate, maskedFrames }: { learningRate: number; maskedFrames: number }): number {
    const { parameters, used } = this.#module;
    const [sum] = this.#engine.scope(() => this.#engine.read(parameters.gradientNorm()));
    this.#group.learningRate = learningRate;
    if (Number.isFinite(sum / maskedFrames)) this.#optimizer.step(1, [...used], sum, maskedFrames);
    parameters.zeroGradients();
    used.clear();
    return sum / maskedFrames;
  }
}
