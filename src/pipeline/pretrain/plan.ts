// Gathers the facts that each iteration's settings follow from, and stores the result.

import { sep } from 'node:path';
import { readLabelRecord } from '../../labels/record.js';
import { namesIn, valuesFor } from '../../settings/given.js';
import { type GivenSettings, givenSettings, PRETRAIN_SETTINGS } from '../../settings/pretrain.js';
import type { PretrainRequest } from '../../settings/pretrain-request.js';
import { type Request, settle } from '../../settings/request.js';
import { type IterationPlan, resolve } from '../../settings/resolve-pretrain.js';
import { readRunSettings, type StartingModel, writeRunSettings } from '../../settings/stored.js';
import { keyOf } from '../../settings/table.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { checkpointSteps, layout } from '../../support/layout.js';
import { describeSource } from '../run/model.js';

/** One call: what it asks, and of that what holds for the whole experiment. */
export interface Call {
  readonly request: PretrainRequest;
  readonly common: GivenSettings;
}

export function callOf(request: PretrainRequest): Call {
  const { now, explicit, recipe, expDir } = request;
  const common = givenSettings({ ...valuesFor(recipe, 1), ...valuesFor(explicit, 1), expDir });
  const { iterations } = common;
  if (now.each.length <= iterations || 'iterations' in explicit.all || 'iterations' in recipe.all)
    return { request, common };
  // A list is for several iterations: `--max-updates 250,000` must not quietly mean 250.
  const name = namesIn({ all: {}, each: now.each.slice(iterations) })[0];
  throw new UsageError(
    `--${keyOf(name)} has ${now.each.length} values, one for each iteration. Pass --iterations ${now.each.length}, ` +
      'or one value, with no commas in the number.',
  );
}

export async function planIterations(
  { request, common }: Call,
  ranks: number,
  monitor: Monitor,
): Promise<IterationPlan[]> {
  const plans: IterationPlan[] = [];
  const notes = new Set(request.overrides);
  // One --checkpoint gives the first labels. Later ones come from the iteration before, or there would be no progress.
  const { checkpoint: _, ...all } = request.explicit.all;
  const later = { ...request, explicit: { ...request.explicit, all } };
  while (plans.length < common.iterations) {
    const { plan, changes } = await planIteration(plans.length === 0 ? request : later, plans.at(-1), ranks, monitor);
    plans.push(plan);
    for (const change of changes) notes.add(change);
  }
  for (const message of notes) monitor.report({ type: 'note', message });
  return plans;
}

/** Another machine may have the experiment under another path. */
export function plansIn(expDir: string, plans: readonly IterationPlan[]): IterationPlan[] {
  return plans.map((plan) => ({ ...plan, settings: { ...plan.settings, expDir } }));
}

export function storePlans(plans: readonly IterationPlan[], { expDir, remembered }: Request): void {
  for (const { iteration, settings, source } of plans) {
    const given = iteration === 1 ? remembered : undefined;
    writeRunSettings(layout.run(expDir, iteration), PRETRAIN_SETTINGS, { settings, given, source });
  }
}

async function planIteration(
  request: Request,
  previous: IterationPlan | undefined,
  ranks: number,
  monitor: Monitor,
): Promise<{ plan: IterationPlan; changes: string[] }> {
  const iteration = (previous?.iteration ?? 0) + 1;
  const run = layout.run(request.expDir, iteration);
  const [stored, labels] = [readRunSettings(run), readLabelRecord(layout.labels(run))];
  const asked = givenSettings(valuesFor(request.explicit, iteration));
  const describe = (reference: string, normalize?: boolean): Promise<StartingModel> =>
    describeSource(reference, { select: asked.select, normalize, pretrainingOnly: true }, monitor);
  // A model that has only moved is no change.
  const labeller = labels?.origin.featureType === 'hubert' ? labels.origin.model : undefined;
  const fingerprints: Record<string, string | undefined> = {
    initFrom: stored?.source?.fingerprint,
    checkpoint: labeller,
    teacher: labeller,
  };
  const isSame = async (name: string, value: unknown): Promise<boolean> =>
    typeof value === 'string' &&
    !!fingerprints[name] &&
    (await describe(value, false)).fingerprint === fingerprints[name];

  const { known, changes } = await settle(PRETRAIN_SETTINGS, request, iteration, isSame);
  const given = givenSettings({ ...known, expDir: request.expDir });
  const { initFrom, checkpoint, featureType, layerIndex } = given;
  const isStarted = checkpointSteps(run).length > 0;
  const source = !initFrom ? undefined : isStarted ? stored?.source : await describe(initFrom, given.normalize);
  // A wrong model or layer is refused now, and not after days of training.
  const canWait =
    labels || featureType === 'mfcc' || (layerIndex !== undefined && mayBeUntrained(checkpoint, previous));
  const teacher = canWait ? undefined : checkpoint ? await describe(checkpoint, asked.normalize) : (previous ?? source);
  const facts = { ranks, previous, isStarted, labels, source, teacher, askedNormalize: asked.normalize };
  return { plan: resolve(given, facts), changes };
}

/** Whether it lies in this experiment, whose iteration before is not finished. */
function mayBeUntrained(checkpoint: string | null, previous?: IterationPlan): boolean {
  if (!checkpoint || !previous) return false;
  const { expDir, maxUpdates } = previous.settings;
  const isOwn = (checkpoint + sep).startsWith(expDir + sep);
  return isOwn && !checkpointSteps(layout.run(expDir, previous.iteration)).includes(maxUpdates);
}
