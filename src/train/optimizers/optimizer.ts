// From a summed gradient to new weights: unscaling, averaging, clipping, an update rule, and the moving average.

import type { ParameterShape, Parameters, Slot } from '../../engine/parameters.js';
import { updateAverage } from '../moving-average.js';
import { learningRateAt, type Schedule } from '../schedule.js';
import { adam, adamw } from './adam.js';
import { muon } from './muon.js';

const RULES = { adamw, adam, muon };

export const OPTIMIZERS = Object.keys(RULES) as (keyof typeof RULES)[];

export interface ParameterGroup extends Schedule {
  /** A parameter belongs to the first group that includes it. Without this, a group includes all. */
  includes?(name: string): boolean;
  optimizer: (typeof OPTIMIZERS)[number];
  betas: readonly [number, number];
  eps: number;
  weightDecay: number;
}

export interface OptimizerOptions {
  groups: readonly ParameterGroup[];
  /** 0 is no clipping. */
  clipNorm: number;
  /** 0 is no moving average. */
  emaDecay: number;
  /** Whether gradients pass through fp16, and so need a dynamic loss scale. */
  scalesLoss: boolean;
}

export interface OptimizerState {
  /** Each parameter's own count of updates: a dropped or frozen layer misses some. */
  steps: Record<string, number>;
  lossScale: number;
  updatesAtThisScale: number;
}

/** As in fairseq, whose loss is also a sum over frames. */
const LOSS_SCALE = { first: 128, least: 2 ** -14, most: 2 ** 16, doubleAfter: 2000 };

export class Optimizer {
  state: OptimizerState = { steps: {}, lossScale: LOSS_SCALE.first, updatesAtThisScale: 0 };

  constructor(
    readonly parameters: Parameters,
    readonly options: OptimizerOptions,
  ) {}

  /** What the loss is multiplied by before the backward pass. */
  get lossScale(): number {
    return this.options.scalesLoss ? this.state.lossScale : 1;
  }

  /** The slots that a checkpoint must hold of this parameter. */
  slotsOf(parameter: ParameterShape): readonly Slot[] {
    return RULES[this.groupOf(parameter.name).optimizer].state(parameter);
  }

  /**
   * Makes update `k` on the `used` parameters, leaving the others and their moments untouched. The gradients, of norm
   * `scaledNorm`, are those of the scaled loss summed over `count` items. Gives the norm per item, before clipping.
   */
  step(k: number, used: readonly string[], scaledNorm: number, count: number): number {
    const { groups, clipNorm, emaDecay } = this.options;
    const perItem = 1 / (this.lossScale * count);
    const norm = scaledNorm * perItem;
    const gradientScale = perItem * (clipNorm > 0 ? Math.min(1, clipNorm / (norm + 1e-6)) : 1);
    const { steps } = this.state;
    for (const name of used) steps[name] = (steps[name] ?? 0) + 1;

    for (const group of groups) {
      const { optimizer, betas, eps, weightDecay } = group;
      const members = new Map(used.filter((name) => this.groupOf(name) === group).map((name) => [name, steps[name]]));
      const learningRate = learningRateAt(group, k);
      RULES[optimizer].step(this.parameters, { steps: members, learningRate, gradientScale, betas, eps, weightDecay });
    }
    if (emaDecay > 0) updateAverage(this.parameters, emaDecay);
    if (++this.state.updatesAtThisScale >= LOSS_SCALE.doubleAfter) this.rescale(2);
    return norm;
  }

  /** Hears that a gradient was not finite. */
  overflowed(): void {
    this.rescale(1 / 2);
  }

  private groupOf(name: string): ParameterGroup {
    return this.options.groups.find(({ includes }) => includes?.(name) ?? true) as ParameterGroup;
  }

  private rescale(factor: number): void {
    const { state } = this;
    state.updatesAtThisScale = 0;
    if (!this.options.scalesLoss) return;
    state.lossScale = Math.min(LOSS_SCALE.most, Math.max(LOSS_SCALE.least, state.lossScale * factor));
  }
}
