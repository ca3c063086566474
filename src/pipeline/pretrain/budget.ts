// --budget: times the sizes that might suit, from the smallest up, and plans the run on the largest that pays.
import type { Context } from '../../engine/context.js';
import { onLeader } from '../../engine/ranks.js';
import {
  type Costs,
  candidatesFor,
  MOST_EPOCHS,
  respend,
  type Spending,
  settingsOf,
  spend,
} from '../../settings/budget.js';
import { type Given, merge } from '../../settings/given.js';
import { withChoice, writeChoice } from '../../settings/pretrain-request.js';
import type { IterationPlan } from '../../settings/resolve-pretrain.js';
import { UsageError } from '../../support/errors.js';
import { silent } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import type { DecodedCorpus } from './decoded.js';
import { timeIteration } from './forecast.js';
import { type Call, callOf, planIterations, plansIn, storePlans } from './plan.js';

/** A glance sorts the sizes. The one that is chosen is timed for a share of the budget, since the end depends on it. */
const TIMING = { glanceSeconds: 1.5, share: 0.015, mostSeconds: 60 };
/** For checkpoints, reports and the export. */
const SPARE_SHARE = 0.02;
const LEAST_UPDATES = 20;
const MOST_FOR_TEACHER = 0.9;

export interface Budget {
  plans: IterationPlan[];
  /** Fits the coming iterations to the time left. The last of those `done` trained for `seconds`. */
  revise(done: number, seconds: number): Promise<IterationPlan[]>;
}

/** `startedAt` is when the call began, as `Date.now` gives it. Only a dry run's choice is not stored. */
export async function planBudget(
  call: Call,
  startedAt: number,
  corpus: DecodedCorpus,
  context: Context,
): Promise<Budget> {
  const { request, common } = call;
  const { ranks, report } = context;
  const budget = common.budget as number;
  const secondsLeft = (): Promise<number> =>
    onLeader(ranks, () => (1 - SPARE_SHARE) * budget - (Date.now() - startedAt) / 1000);

  const before = await onLeader(ranks, () => (Date.now() - startedAt) / 1000);
  if (common.teacher && before > budget * MOST_FOR_TEACHER && !common.dryRun) {
    throw new UsageError(
      `The teacher's labels took ${formatDuration(before)} of --budget ${formatDuration(budget)}, which leaves too ` +
        'little for training. They are kept, so repeat the command to spend a whole budget on training.',
    );
  }
  const [smallest, ...larger] = candidatesFor(request, ranks.size);
  let { settings } = smallest;
  for (const candidate of larger) {
    const { costs, fits } = await costsOf(call, candidate.settings, TIMING.glanceSeconds, corpus, context);
    const heard = ((await secondsLeft()) / costs.update) * costs.audioPerUpdate;
    if (!fits || heard < 3600 * candidate.leastHeard || costs.audioPerEpoch < 3600 * candidate.leastCorpus) break;
    settings = candidate.settings;
  }
  const { costs } = await costsOf(call, settings, Math.min(TIMING.mostSeconds, TIMING.share * budget), corpus, context);
  const spending = spend(await secondsLeft(), costs, request);
  if (spending.updates[0] < LEAST_UPDATES && !spending.isCapped) {
    throw new UsageError(
      `--budget ${formatDuration(budget)} leaves time for fewer than ${LEAST_UPDATES} updates, at ` +
        `${formatDuration(costs.update)} each. Raise it, or give a smaller --model-name or --seconds-per-update.`,
    );
  }
  report({ type: 'note', message: describe(budget, spending, costs) });
  if (spending.isCapped) report({ type: 'warning', message: tooSmall(budget, spending, costs) });

  const choose = async (updates: readonly number[]): Promise<IterationPlan[]> => {
    const chosen = merge(settings, settingsOf(updates));
    const plans = await plansWith(call, chosen, context);
    if (!common.dryRun) await onLeader(ranks, () => writeChoice(request, chosen));
    return plans;
  };
  let plans = await choose(spending.updates);
  return {
    plans,
    async revise(done, seconds): Promise<IterationPlan[]> {
      const before = plans.map(({ settings }) => settings.maxUpdates);
      const update = await onLeader(ranks, () => seconds / before[done - 1]);
      const updates = respend(before, done, await secondsLeft(), { ...costs, update });
      if (!updates) return plans;
      plans = await choose(updates);
      await onLeader(ranks, () => storePlans(plans, request));
      const message =
        `Iteration ${done} ran at ${formatCount(costs.audioPerUpdate / update)} audio s/s. To fit the budget, ` +
        `iteration ${done + 1} makes ${formatCount(updates[done], 'update')}, not ${formatCount(before[done])}.`;
      report({ type: 'note', message });
      return plans;
    },
  };
}

async function plansWith({ request }: Call, chosen: Given, context: Context): Promise<IterationPlan[]> {
  const [call, { ranks }] = [callOf(withChoice(request, chosen)), context];
  // The first plan has said all that there is to say of the flags.
  const plans = await onLeader(ranks, () => planIterations(call, ranks.size, silent(context)));
  return plansIn(request.expDir, plans);
}

/** Rank 0's, on every rank. `fits` is whether the GPU has room for a batch of two windows. */
async function costsOf(
  call: Call,
  settings: Given,
  seconds: number,
  corpus: DecodedCorpus,
  context: Context,
): Promise<{ costs: Costs; fits: boolean }> {
  const [plan] = await plansWith(call, settings, context);
  const { run, ...parts } = await timeIteration(plan, corpus, context, seconds);
  const { secondsPerUpdate: update, audioPerSecond, fillingSeconds = Number.POSITIVE_INFINITY } = run;
  return onLeader(context.ranks, () => ({
    costs: { ...parts, update, audioPerUpdate: audioPerSecond * update },
    fits: fillingSeconds >= 2 * plan.settings.windowSeconds,
  }));
}

function describe(budget: number, { updates }: Spending, costs: Costs): string {
  const heard = updates.reduce((sum, count) => sum + count * costs.audioPerUpdate, 0);
  return (
    `In a budget of ${formatDuration(budget)}, at ${formatCount(costs.audioPerUpdate / costs.update)} audio s/s, ` +
    `the plan below hears ${formatDuration(heard)}: ${(heard / costs.audioPerEpoch).toPrecision(3)} passes over the corpus.`
  );
}

function tooSmall(budget: number, { seconds }: Spending, { audioPerEpoch }: Costs): string {
  return (
    `${formatDuration(audioPerEpoch)} of audio is too little for a budget of ${formatDuration(budget)}. The run will ` +
    `end after ${MOST_EPOCHS} passes, in about ${formatDuration(seconds)}. More audio would help more than more time, ` +
    'even without transcripts. With so little, a released model is the better start: finetune --checkpoint ' +
    'facebook/w2v-bert-2.0 gives a large recogniser, and that name as --teacher gives a small model better labels.'
  );
}
