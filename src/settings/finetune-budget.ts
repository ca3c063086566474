// How finetune's --budget is spent: the layers to keep and to train, the rates and the length. It measures nothing.

import type { EncoderConfig } from '../model/config.js';
import { hasAdapters } from '../train/trained-part.js';
import { FINETUNE_SETTINGS, type GivenFinetuning } from './finetune.js';
import { type Appetite, DEEP } from './finetune-tasks.js';
import { validIntervalFor } from './resolve-finetune.js';
import { withDefaults } from './table.js';

export type Choice = Partial<GivenFinetuning>;

/** What one choice was measured to cost on this hardware, in seconds. */
export interface Costs {
  update: number;
  validation: number;
  /** The frozen layers' one pass over all the audio. */
  firstPass: number;
  audioPerUpdate: number;
  audioPerEpoch: number;
}

export interface Situation {
  given: GivenFinetuning;
  /** The settings that flags or a file name, as against those that are only the table's defaults. */
  named: readonly string[];
  appetite: Appetite;
  /** The whole of the starting model's. Absent for new weights. */
  start?: EncoderConfig;
  /** Whether the head was trained on the last of those layers, which must then all stay. */
  keepsHead: boolean;
  hours: number;
  onGpu: boolean;
}

/** Of a deep model's layers. The last ones serve the task that it was pretrained on, and drown the rest in a classifier's mix. */
const KEPT_SHARE = 0.7;
const FOR_THE_WHOLE = { learningRate: 5e-5, headLearningRate: 1e-3 };
/** Little data needs many updates more than it needs large ones. */
const SECONDS_PER_BATCH = { cpu: 8, gpu: 64, manyHours: 10 };
/** The share of the time that the frozen layers may take. */
const FIRST_PASS_SHARE = 0.4;
const HEAD_ALONE = { share: 0.025, mostShare: 0.25 };

/** The cheapest choice, which is timed first. */
export function firstChoice(situation: Situation): Choice {
  const { given, appetite, start, keepsHead, hours, onGpu } = situation;
  const batch = onGpu ? hours < SECONDS_PER_BATCH.manyHours && SECONDS_PER_BATCH.gpu : SECONDS_PER_BATCH.cpu;
  const common = batch ? { secondsPerBatch: Math.min(batch, given.secondsPerUpdate ?? batch) } : {};
  if (!start || start.layers < DEEP || hasAdapters(start)) return unlessGiven(situation, common);
  const least = typeof given.trainLayers === 'number' ? given.trainLayers : 1;
  const kept = Math.min(start.layers, Math.max(least, Math.round(KEPT_SHARE * start.layers)));
  const layers = given.layers ?? (keepsHead ? start.layers : kept);
  return unlessGiven(situation, { ...common, ...training(situation, layers, appetite.rungs[0].layers) });
}

/** The most layers that `seconds` can train for long enough, reckoned from what the first choice cost. */
export function bestChoice(situation: Situation, seconds: number, costs: Costs): Choice {
  const { given, appetite, start, keepsHead, hours } = situation;
  const first = firstChoice(situation);
  const timed = first.trainLayers;
  if (!start || typeof timed !== 'number') return first;

  const timedDepth = first.layers ?? given.layers ?? start.layers;
  const perFrozenLayer = costs.firstPass / Math.max(1, timedDepth - timed);
  const affordable = timed + Math.floor((FIRST_PASS_SHARE * seconds) / perFrozenLayer);
  const depth = given.layers || keepsHead ? timedDepth : Math.max(timedDepth >> 1, Math.min(timedDepth, affordable));
  // A layer that trains costs about three forward passes. If one was timed, that says it better.
  const perTrainedLayer =
    timed > 0 ? costs.update / timed : (3 * perFrozenLayer * costs.audioPerUpdate) / costs.audioPerEpoch;
  const needed = updatesOf(appetite.enough, costs);
  const pays = ({ layers, leastHours }: Appetite['rungs'][number]): boolean => {
    const trained = layers === 'all' ? depth : Math.min(depth, layers);
    const update = costs.update + (trained - timed) * perTrainedLayer;
    return hours >= leastHours && (depth - trained) * perFrozenLayer + needed * update <= seconds;
  };
  const { layers } = appetite.rungs.findLast(pays) ?? appetite.rungs[0];
  return unlessGiven(situation, { secondsPerBatch: first.secondsPerBatch, ...training(situation, depth, layers) });
}

function training({ given, start, appetite: { forTheTop } }: Situation, depth: number, rung: number | 'all'): Choice {
  const { trainLayers = rung === 'all' ? rung : Math.min(rung, depth) } = given;
  const layers = { layers: depth === start?.layers ? null : depth, trainLayers };
  if (typeof trainLayers !== 'number') return { ...layers, ...FOR_THE_WHOLE };
  const learningRate = Number((forTheTop.learningRate / Math.max(1, trainLayers / 2)).toPrecision(2));
  return { ...layers, ...forTheTop, learningRate };
}

export interface Length {
  choice: Choice & { maxUpdates: number };
  seconds: number;
  /** The data set the length, and not the time. */
  isCapped: boolean;
}

/** The most updates that fit in `seconds`. */
export function lengthFor(
  { given, named, appetite, start, keepsHead }: Situation,
  seconds: number,
  costs: Costs,
): Length {
  const most = updatesOf(appetite.most, costs);
  const secondsFor = (updates: number): number => {
    const validations = Math.ceil(updates / (given.validInterval ?? validIntervalFor(updates)));
    return costs.firstPass + updates * costs.update + validations * costs.validation;
  };
  let [fits, tooMany] = [0, most + 1];
  while (tooMany - fits > 1) {
    const middle = Math.floor((fits + tooMany) / 2);
    if (secondsFor(middle) <= seconds) fits = middle;
    else tooMany = middle;
  }
  const freezes = start && !keepsHead && !hasAdapters(start);
  // A recipe's own count may be all of a short run.
  const { freezeEncoderUpdates: wanted = freezes ? HEAD_ALONE.share * fits : 0 } = given;
  const freezeEncoderUpdates = Math.round(Math.min(wanted, HEAD_ALONE.mostShare * fits));
  const choice = { ...(!named.includes('freezeEncoderUpdates') && { freezeEncoderUpdates }), maxUpdates: fits };
  return { choice, seconds: secondsFor(fits), isCapped: fits === most };
}

export function updatesOf({ updates, passes }: Appetite['enough'], costs: Costs): number {
  return Math.max(updates, Math.ceil((passes * costs.audioPerEpoch) / costs.audioPerUpdate));
}

function unlessGiven({ given, named }: Situation, choice: Choice): Choice {
  const defaults = withDefaults(FINETUNE_SETTINGS, {});
  const isOpen = ([name]: [string, unknown]): boolean =>
    !named.includes(name) && given[name as keyof Choice] === defaults[name as keyof Choice];
  return Object.fromEntries(Object.entries(choice).filter(isOpen));
}
