// How --budget is spent: the size, batch, updates and iterations that follow from a time, a speed and a corpus.
// docs/one-gpu.md says which of these figures were measured and which are extrapolated.
import { MODEL_NAMES } from '../model/config.js';
import { defaultValidInterval } from './common.js';
import { type Given, merge, namesIn, valuesFor } from './given.js';
import type { Request } from './request.js';

type Rung = [
  width: number,
  layers: number,
  /** The hours that a run must hear, repeats included, for this size to beat the one below. */
  leastHeard: number,
  /** The hours of different audio that it needs. */
  leastCorpus: number,
  secondsPerUpdate: number,
  /** What --recipe fast does at this size. */
  fast: { learningRate: number; maskLength: number; windowSeconds: number },
];

const LADDER: readonly Rung[] = [
  [128, 3, 0, 0, 16, { learningRate: 3e-3, maskLength: 3, windowSeconds: 4 }],
  [192, 4, 40, 1, 32, { learningRate: 3e-3, maskLength: 3, windowSeconds: 4 }],
  [256, 6, 200, 3, 64, { learningRate: 2.5e-3, maskLength: 4, windowSeconds: 4 }],
  [384, 6, 800, 10, 128, { learningRate: 2e-3, maskLength: 5, windowSeconds: 8 }],
  [512, 8, 3000, 30, 256, { learningRate: 1.5e-3, maskLength: 8, windowSeconds: 8 }],
  [768, 12, 25_000, 200, 768, { learningRate: 1e-3, maskLength: 10, windowSeconds: 12 }],
];

/** About as often as the paper's two iterations of base pass over LibriSpeech. */
export const MOST_EPOCHS = 500;
/** A run that hears this many hours makes new labels from its own layer. */
const HOURS_TO_RELABEL = 3000;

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
  return LADDER.map(([width, layers, leastHeard, leastCorpus, seconds, fast]) => {
    // A batch needs a few windows, so that there is another voice to mix in.
    const secondsPerBatch = Math.max(4 * fast.windowSeconds, Math.round(seconds / ranks));
    const all = {
      ...{ modelName: width < 256 ? 'tiny' : 'small', width, layers },
      ...(!names(explicit, 'secondsPerBatch', 'secondsPerUpdate') && {
        secondsPerBatch,
        secondsPerUpdate: ranks * secondsPerBatch,
      }),
      ...(recipe === 'fast' && fast),
    };
    return { settings: { all, each: [] }, leastHeard, leastCorpus };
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
  const most = Math.ceil((MOST_EPOCHS * costs.audioPerEpoch) / costs.audioPerUpdate);
  const hours = (Math.min(most, seconds / costs.update) * costs.audioPerUpdate) / 3600;
  const relabels = hours >= HOURS_TO_RELABEL && !names(asked, 'initFrom');
  const iterations = (asked.all.iterations as number | undefined) ?? (relabels ? 2 : 1);
  // The first labels are the poorest, so they get half of what each later set gets.
  const split = (total: number): number[] =>
    Array.from({ length: iterations }, (_, i) => Math.floor((total * (i === 0 ? 1 : 2)) / (2 * iterations - 1)));
  const secondsFor = (total: number): number =>
    split(total).reduce((sum, updates, i) => {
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

export function settingsOf({ updates }: Spending): Given {
  return { all: { iterations: updates.length }, each: updates.map((maxUpdates) => ({ maxUpdates })) };
}
