// How --budget is spent: the size, batch, updates and iterations that follow from a time, a speed and a corpus.
// docs/reference/pretraining-settings.md says which of these figures were measured and which are extrapolated.

import { MODEL_NAMES } from '../model/config.js';
import { defaultValidInterval } from './common.js';
import { type Given, merge, namesIn, valuesFor } from './given.js';
import type { PretrainSettings } from './pretrain.js';
import type { Request } from './request.js';

interface Rung {
  width: number;
  layers: number;
  /** The hours that a run must hear, repeats included, for this size to beat the one below. */
  leastHeard: number;
  /** The hours of different audio that it needs. */
  leastCorpus: number;
  secondsPerUpdate: number;
}

/** Each size with what --recipe fast does there. The larger ones move towards the paper's recipe. */
// biome-ignore format: a table
const LADDER: readonly [Rung, Partial<PretrainSettings>][] = [
  [{ width: 128, layers: 3, leastHeard: 0, leastCorpus: 0, secondsPerUpdate: 16 }, { layerIndex: 3, numClasses: 100 }],
  [{ width: 128, layers: 6, leastHeard: 10, leastCorpus: 1, secondsPerUpdate: 16 }, { layerIndex: 6 }],
  [{ width: 192, layers: 6, leastHeard: 70, leastCorpus: 2, secondsPerUpdate: 32 }, { layerIndex: 6 }],
  [{ width: 256, layers: 6, leastHeard: 300, leastCorpus: 3, secondsPerUpdate: 64 }, { layerIndex: 6 }],
  [{ width: 384, layers: 6, leastHeard: 1000, leastCorpus: 10, secondsPerUpdate: 128 },
    { layerIndex: 5, maskLength: 5, windowSeconds: 8, unmaskedWeight: 0.5 }],
  [{ width: 512, layers: 8, leastHeard: 3000, leastCorpus: 30, secondsPerUpdate: 256 },
    { layerIndex: 6, maskLength: 8, windowSeconds: 8, unmaskedWeight: 0.2, learningRate: 1.5e-3 }],
  [{ width: 768, layers: 12, leastHeard: 25_000, leastCorpus: 200, secondsPerUpdate: 768 },
    { layerIndex: 8, maskLength: 10, windowSeconds: 12, unmaskedWeight: 0.1, learningRate: 1e-3 }],
];

/** A batch needs a few windows, so that there is another voice to mix in. */
const LEAST_BATCH = { windows: 4, windowSeconds: 4 };
/** About as often as the paper's two iterations of base pass over LibriSpeech. */
export const MOST_EPOCHS = 500;
/** A run that hears this many hours makes new labels from its own layer. The paper's recipe needs far more for it to pay. */
const HOURS_TO_RELABEL = { fast: 10, otherwise: 25_000 };
/** Later iterations keep their length if it is out by less than this share, and never shrink below the second share. */
const [TOLERATED_DRIFT, LEAST_SCALE] = [0.05, 0.25];

/** Settings that a budget may be spent on, and what they need in order to pay. */
export interface Candidate {
  settings: Given;
  leastHeard: number;
  leastCorpus: number;
}

const names = (given: Given, ...some: string[]): boolean => some.some((name) => namesIn(given).includes(name));

/** From the smallest. A size that is named, also by the paper's recipes or by --init-from, is the only one. */
export function candidatesFor({ explicit }: Request, ranks: number): Candidate[] {
  const { recipe } = explicit.all;
  if (MODEL_NAMES.some((name) => name === recipe) || names(explicit, 'modelName', 'width', 'layers', 'initFrom')) {
    return [{ settings: { all: {}, each: [] }, leastHeard: 0, leastCorpus: 0 }];
  }
  return LADDER.map(([{ width, layers, leastHeard, leastCorpus, secondsPerUpdate }, tuned]) => {
    const { layerIndex, numClasses, ...fast } = recipe === 'fast' ? tuned : {};
    const secondLabels = { ...(layerIndex && { layerIndex }), ...(numClasses && { numClasses }) };
    const secondsPerBatch = Math.max(
      LEAST_BATCH.windows * (fast.windowSeconds ?? LEAST_BATCH.windowSeconds),
      Math.round(secondsPerUpdate / ranks),
    );
    const all = {
      ...{ modelName: width < 256 ? 'tiny' : 'small', width, layers },
      ...(!names(explicit, 'secondsPerBatch', 'secondsPerUpdate') && {
        secondsPerBatch,
        secondsPerUpdate: ranks * secondsPerBatch,
      }),
      ...fast,
    };
    return { settings: { all, each: [{}, secondLabels] }, leastHeard, leastCorpus };
  });
}

/** What a candidate costs on this hardware, in seconds. */
export interface Costs {
  update: number;
  validation: number;
  /** Of the corpus, by a layer. */
  labelling: number;
  audioPerUpdate: number;
  audioPerEpoch: number;
}

export interface Spending {
  /** For each iteration. */
  updates: number[];
  seconds: number;
  /** The corpus set the length, and not the time. */
  isCapped: boolean;
}

/** The most updates that fit in `seconds`. */
export function spend(seconds: number, costs: Costs, { recipe, explicit }: Request): Spending {
  const asked = merge(recipe, explicit);
  const most = mostUpdates(costs);
  const hours = (Math.min(most, seconds / costs.update) * costs.audioPerUpdate) / 3600;
  const relabels =
    hours >= HOURS_TO_RELABEL[asked.all.recipe === 'fast' ? 'fast' : 'otherwise'] &&
    !names(asked, 'initFrom', 'teacher');
  const iterations = (asked.all.iterations as number | undefined) ?? (relabels ? 2 : 1);
  // The first labels are the poorest, so they get half of what each later set gets.
  const split = (all: number): number[] =>
    Array.from({ length: iterations }, (_, i) => Math.floor((all * (i === 0 ? 1 : 2)) / (2 * iterations - 1)));
  const secondsFor = (all: number): number =>
    split(all).reduce((sum, updates, i) => {
      const { validInterval = defaultValidInterval(updates) } = valuesFor(asked, i + 1) as { validInterval?: number };
      const labelling = i > 0 ? costs.labelling : 0;
      return sum + labelling + updates * costs.update + Math.ceil(updates / validInterval) * costs.validation;
    }, 0);

  let [fits, tooMany] = [0, most + 1];
  while (tooMany - fits > 1) {
    const middle = Math.floor((fits + tooMany) / 2);
    if (secondsFor(middle) <= seconds) fits = middle;
    else tooMany = middle;
  }
  return { updates: split(fits), seconds: secondsFor(fits), isCapped: fits === most };
}

/**
 * The updates of each iteration, once the first `done` are over and the next has its labels, with `seconds` left. Here
 * an update's cost is what it really took, with its share of validations. Undefined if the plan is near enough.
 */
export function respend(updates: readonly number[], done: number, seconds: number, costs: Costs): number[] | undefined {
  const [past, coming] = [updates.slice(0, done), updates.slice(done)];
  const fitting = (seconds - (coming.length - 1) * costs.labelling) / costs.update;
  const scale = Math.max(LEAST_SCALE, Math.min(fitting, mostUpdates(costs) - total(past)) / total(coming));
  if (Math.abs(scale - 1) < TOLERATED_DRIFT) return undefined;
  return [...past, ...coming.map((count) => Math.floor(count * scale))];
}

const total = (counts: readonly number[]): number => counts.reduce((sum, count) => sum + count, 0);

function mostUpdates({ audioPerEpoch, audioPerUpdate }: Costs): number {
  return Math.ceil((MOST_EPOCHS * audioPerEpoch) / audioPerUpdate);
}

export function settingsOf(updates: readonly number[]): Given {
  return { all: { iterations: updates.length }, each: updates.map((maxUpdates) => ({ maxUpdates })) };
}
