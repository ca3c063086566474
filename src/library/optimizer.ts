// The recipe's update, for a training loop of one's own.

import { readOptions } from '../settings/check.js';
import { UPDATE_SETTINGS } from '../settings/common.js';
import { needed, option, pick, type TypedOptions, type Values, withDefaults } from '../settings/table.js';
import * as is from '../settings/values.js';
import { UsageError } from '../support/errors.js';
import { Optimizer, type ParameterGroup } from '../train/optimizers/optimizer.js';
import { learningRateAt } from '../train/schedule.js';
import { type Engine, whole } from './engine.js';
import { type HubertPretrainModule, type Internals, internals } from './module.js';

const SCHEDULE_SETTINGS = {
  learningRate: option(is.positive, 'the peak learning rate', { default: 5e-4 }),
  warmupUpdates: option(is.nonNegative, 'the updates of warm-up', { default: 32_000 }),
  maxUpdates: option(is.positive, 'the length of the run', { default: 250_000 }),
};
const ADAMW_SETTINGS = pick(UPDATE_SETTINGS, 'betas', 'eps', 'weightDecay', 'clipNorm');
const STEP_SETTINGS = {
  learningRate: needed(option(is.nonNegative, 'the learning rate of this update')),
  maskedFrames: needed(option(is.nonNegative, 'the number of masked frames since the last step')),
};

/** The learning rate rises evenly to its peak, then falls evenly to 0. The defaults are the recipe's. */
export class LinearDecayLRScheduler {
  readonly #schedule: Values<typeof SCHEDULE_SETTINGS>;

  constructor(options: TypedOptions<typeof SCHEDULE_SETTINGS> = {}) {
    this.#schedule = withDefaults(SCHEDULE_SETTINGS, readOptions('LinearDecayLRScheduler', SCHEDULE_SETTINGS, options));
  }

  /** The learning rate of an update, counted from 1. */
  at(update: number): number {
    return learningRateAt({ ...this.#schedule, schedule: 'linear-decay' }, update);
  }
}

/** The defaults are the recipe's: 0.9 and 0.98, 1e-6, 0.01 and 10. A `clipNorm` of 0 is no clipping. */
export type AdamWOptions = TypedOptions<typeof ADAMW_SETTINGS>;

export class AdamW {
  readonly #engine: Engine;
  readonly #module: Internals;
  readonly #group: ParameterGroup;
  readonly #optimizer: Optimizer;

  constructor(engine: Engine, module: HubertPretrainModule, options: AdamWOptions = {}) {
    const found = internals.get(module);
    if (!found) throw new UsageError('AdamW takes an engine, and then a HubertPretrainModule.');
    const { clipNorm, ...adam } = withDefaults(ADAMW_SETTINGS, readOptions('AdamW', ADAMW_SETTINGS, options));
    const schedule = { schedule: 'constant', learningRate: 0, warmupUpdates: 0, maxUpdates: Infinity } as const;
    this.#engine = engine;
    this.#module = found;
    this.#group = { ...schedule, optimizer: 'adamw', ...adam };
    const groups = [this.#group];
    this.#optimizer = new Optimizer(whole(engine), this.#module.parameters, {
      groups,
      clipNorm,
      emaDecay: 0,
      scalesLoss: false,
    });
  }

  /**
   * Divides the gradients summed since the last step by `maskedFrames`, clips them, updates the weights, and zeroes
   * the gradients. Gives their norm before clipping; if that is not finite, the weights are left as they were.
   */
  step(options: TypedOptions<typeof STEP_SETTINGS>): number {
    const { learningRate, maskedFrames } = readOptions('step', STEP_SETTINGS, options);
    const { used } = this.#module;
    const engine = whole(this.#engine);
    this.#group.learningRate = learningRate;
    const [norm] = engine.scope(() => engine.read(engine.stack([this.#optimizer.step(used, 0, maskedFrames).norm])));
    used.clear();
    return norm;
  }
}
