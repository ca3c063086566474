// --budget: times the cheapest way to fine-tune the model, and plans the run on the fullest that the time allows.
import { isDeepStrictEqual } from 'node:util';
import type { Context } from '../../engine/context.js';
import { onLeader } from '../../engine/ranks.js';
import {
  bestChoice,
  type Choice,
  type Costs,
  firstChoice,
  type Length,
  lengthFor,
  type Situation,
  updatesOf,
} from '../../settings/finetune-budget.js';
import { TASK_DEFAULTS } from '../../settings/finetune-tasks.js';
import type { Request } from '../../settings/request.js';
import { type FinetunePlan, resolve, type Unresolved } from '../../settings/resolve-finetune.js';
import { UsageError } from '../../support/errors.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { forecastFinetuning } from './training.js';

/** The end of the run depends on the timing, so that gets a share of the budget. */
const TIMING = { share: 0.015, mostSeconds: 30 };
/** For checkpoints, reports and the export. */
const SPARE_SHARE = 0.05;
const LEAST_UPDATES = 20;

/** `endsAt` is when the budget is used up, as `Date.now` gives it. */
export async function spendBudget(
  { given, facts }: Unresolved,
  { explicit }: Request,
  endsAt: number,
  context: Context,
): Promise<FinetunePlan> {
  const { ranks, report } = context;
  const budget = given.budget as number;
  const situation: Situation = {
    ...{ given, appetite: TASK_DEFAULTS[given.task].appetite, start: facts.source?.encoder, hours: facts.hours },
    named: Object.keys(explicit.all),
    keepsHead: given.keepHead || facts.round !== undefined,
    onGpu: context.engine.info.device === 'cuda',
  };
  const secondsLeft = (): Promise<number> => onLeader(ranks, () => ((1 - SPARE_SHARE) * (endsAt - Date.now())) / 1000);
  const planWith = (choice: Choice): FinetunePlan => resolve({ ...given, ...choice } as Unresolved['given'], facts);
  const costsOf = async (choice: Choice): Promise<Costs> => {
    const plan = planWith({ ...choice, freezeEncoderUpdates: 0 });
    const run = await forecastFinetuning(plan, context, Math.min(TIMING.mostSeconds, TIMING.share * budget));
    return onLeader(ranks, () => ({
      update: run.secondsPerUpdate,
      validation: run.validationSeconds,
      firstPass: run.firstPassSeconds,
      audioPerUpdate: run.audioPerSecond * run.secondsPerUpdate,
      audioPerEpoch: 3600 * facts.hours,
    }));
  };

  const first = firstChoice(situation);
  const firstCosts = await costsOf(first);
  const choice = bestChoice(situation, await secondsLeft(), firstCosts);
  const costs = isDeepStrictEqual(choice, first) ? firstCosts : await costsOf(choice);
  const length = lengthFor(situation, await secondsLeft(), costs);
  const { maxUpdates } = length.choice;
  if (maxUpdates < LEAST_UPDATES) {
    const before = costs.firstPass > 0 ? `, after ${formatDuration(costs.firstPass)} for the frozen layers` : '';
    throw new UsageError(
      `--budget ${formatDuration(budget)} leaves time for fewer than ${LEAST_UPDATES} updates, at ` +
        `${formatDuration(costs.update)} each${before}. Raise it, or keep fewer --layers.`,
    );
  }
  report({ type: 'note', message: describe(budget, length, costs) });
  const enough = updatesOf(situation.appetite.enough, costs);
  if (maxUpdates < enough / 2 && !situation.keepsHead) {
    const message =
      `${formatCount(maxUpdates, 'update')} may be too few to learn from. ${formatCount(enough)} would take a ` +
      `--budget of about ${formatDuration(budget + (enough - maxUpdates) * costs.update)}.`;
    report({ type: 'warning', message });
  }
  return planWith({ ...choice, ...length.choice });
}

function describe(budget: number, { choice, seconds, isCapped }: Length, costs: Costs): string {
  const passes = (choice.maxUpdates * costs.audioPerUpdate) / costs.audioPerEpoch;
  return [
    `In a budget of ${formatDuration(budget)}, at ${formatCount(60 / costs.update, 'update')} a minute,`,
    `the plan below makes ${passes < 100 ? passes.toFixed(1) : formatCount(passes)} passes over the data.`,
    costs.firstPass > 0 && `The frozen layers hear it only once, in ${formatDuration(costs.firstPass)}.`,
    isCapped && `So little data needs no more, and the run will take about ${formatDuration(seconds)}.`,
  ]
    .filter(Boolean)
    .join(' ');
}
