// What one process does before the ranks fine-tune: from what was asked to the settings and the facts, with the data in place.

import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { findCheckpoint } from '../../checkpoints/find.js';
import type { OpenOptions } from '../../checkpoints/open.js';
import { readSnapshot } from '../../data/manifest-snapshot.js';
import { isFolder } from '../../data/sources/list.js';
import type { Gathered } from '../../data/transcripts/gather.js';
import { hasOtherData, storedSymbols } from '../../data/transcripts/record.js';
import type { Symbols, TaskName } from '../../data/transcripts/targets.js';
import type { Context } from '../../engine/context.js';
import { headOf } from '../../model/heads/index.js';
import { FINETUNE_SETTINGS, type FinetuneSettings, type GivenFinetuning } from '../../settings/finetune.js';
import { TASK_DEFAULTS } from '../../settings/finetune-tasks.js';
import { merge, without } from '../../settings/given.js';
import { type Request, readRecipe, settle } from '../../settings/request.js';
import { resolveSize, type Unresolved } from '../../settings/resolve-finetune.js';
import { type RunSettings, readRunSettings, type StartingModel } from '../../settings/stored.js';
import { keyOf, withDefaults } from '../../settings/table.js';
import { StoppedError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { removeLeftovers } from '../../support/files.js';
import { checkpointSteps, iterationsIn, layout } from '../../support/layout.js';
import { lineageOf } from '../lineage.js';
import { hasEnded } from '../run/continue.js';
import { describeSource } from '../run/model.js';
import { gatherNamed, prepareTranscribed, type Start } from './data.js';
import { isSelfTrainingDue, OF_SELF_TRAINING, OF_THE_MODEL, presentRound, retireRound } from './rounds.js';
import { labelWithTeacher } from './self-training.js';

const OTHER_TASKS_SETTINGS = {
  transcribe: ['labelColumn'],
  classify: ['letterCase', 'punctuation', 'subset', 'tier', ...OF_SELF_TRAINING],
};

/** Self-training computes, and so needs a whole context. */
export async function planFinetuning(request: Request, ranks: number, monitor: Monitor | Context): Promise<Unresolved> {
  const { isDue, gathered } = await lookForNewRound(request, monitor);
  if (!isDue) return planRound(request, ranks, monitor, gathered);
  const restore = retireRound(request.expDir, monitor);
  try {
    return await planRound(request, ranks, monitor);
  } catch (error) {
    if (!(error instanceof StoppedError)) restore();
    throw error;
  }
}

/** The data is gathered to tell, and need not be again if it is as it was. */
async function lookForNewRound(request: Request, monitor: Monitor): Promise<{ isDue: boolean; gathered?: Gathered }> {
  const { expDir, explicit } = request;
  const run = layout.run(expDir, 'finetune');
  if (explicit.all.dryRun || checkpointSteps(run).length === 0 || !hasEnded(expDir, 'finetune'))
    return { isDue: false };
  const model = await settleModel(request, run, monitor);
  const { settings, source } = readRunSettings(run) as RunSettings;
  const given = withDefaults(FINETUNE_SETTINGS, { ...settings, ...explicit.all, ...model, expDir });
  checkFlags(given, request);
  const start = presentRound(expDir) ? symbolsAfter(run) : keptSymbols(given, given.checkpoint ?? null, source);
  if (isSelfTrainingDue(request)) return { isDue: true };
  const gathered = await gatherNamed(given as FinetuneSettings, start, request, monitor);
  return { isDue: gathered !== undefined && hasOtherData(run, gathered), gathered };
}

async function planRound(
  request: Request,
  ranks: number,
  monitor: Monitor | Context,
  gathered?: Gathered,
): Promise<Unresolved> {
  const { expDir, explicit, overrides } = request;
  const [run, round] = [layout.run(expDir, 'finetune'), presentRound(expDir)];
  const isStarted = checkpointSteps(run).length > 0;
  const earlier = round && layout.round(expDir, round.from);
  // The model is settled by this run's checkpoints, or else by an earlier round's.
  const settledIn = isStarted ? run : earlier;
  const stored = settledIn === undefined ? undefined : readRunSettings(settledIn);
  const model = !isStarted && earlier ? await settleModel(request, earlier, monitor) : undefined;
  const recipes = (): Request =>
    withTaskRecipe(
      model ? withRecipe(request, model.recipe as string | null) : withImpliedRecipe(request),
      (model?.task ?? explicit.all.task ?? 'transcribe') as TaskName,
    );
  const isSame = sameModelTest(request, stored, monitor);
  const { known, changes } = await settle(FINETUNE_SETTINGS, isStarted ? request : recipes(), 'finetune', isSame);
  const asked = withDefaults(FINETUNE_SETTINGS, { ...known, ...model, expDir });
  const isSettled = isStarted || explicit.all.freezeEncoderUpdates !== undefined;
  const given = isSettled ? asked : { ...asked, freezeEncoderUpdates: model ? 0 : recipesHeadStart(asked) };
  checkFlags(given, request);
  const { train, checkpoint = ownPretraining(expDir) } = given;
  const source =
    stored || !checkpoint ? stored?.source : await describeSource(checkpoint, sourceOptions(given), monitor);
  resolveSize({ ...given, checkpoint }, source);

  if (existsSync(run)) removeLeftovers(run, 2);
  const start: Start = earlier ? symbolsAfter(isStarted ? run : earlier) : keptSymbols(given, checkpoint, source);
  if (!isStarted && round && earlier) {
    start.lineage = lineageOf(earlier, {}, monitor);
    start.lastRound = layout.round(expDir, round.number - 1);
  } else if (!isStarted && checkpoint) start.lineage = lineageOf(checkpoint, sourceOptions(given), monitor);
  const { untranscribed } = given;
  const teacher = given.teacher ?? earlier ?? (given.keepHead ? checkpoint : null);
  if (untranscribed && !isStarted) {
    // Now, and not after a first round.
    for (const path of [untranscribed, given.lm]) if (path) isFolder(path);
    if (teacher && !given.dryRun) {
      start.label = (data) => labelWithTeacher({ ...given, untranscribed, teacher }, data, monitor as Context);
    }
  }
  const places = await prepareTranscribed(
    { ...given, train } as FinetuneSettings,
    { ...start, gathered },
    request,
    monitor,
  );
  const hours = readSnapshot(run).splits.train.seconds / 3600;
  for (const message of [...overrides, ...changes]) monitor.report({ type: 'note', message });
  return {
    given: { ...given, ...places, checkpoint } as Unresolved['given'],
    facts: {
      ranks,
      hours,
      ...storedSymbols(run),
      source,
      round,
      named: isStarted ? undefined : Object.keys(explicit.all),
    },
  };
}

/** A recipe's time for the head alone is for a new head on a trained encoder, and must not fill a short run. */
function recipesHeadStart(given: GivenFinetuning): number | undefined {
  const { freezeEncoderUpdates: updates, checkpoint, keepHead, task, maxUpdates } = given;
  if (updates === undefined) return undefined;
  if (checkpoint === null || keepHead) return 0;
  return maxUpdates === undefined ? updates : Math.min(updates, TASK_DEFAULTS[task].headStart(maxUpdates).updates);
}

function checkFlags(given: GivenFinetuning, { now }: Request): void {
  if (!given.train) {
    throw new UsageError(
      given.task === 'classify'
        ? 'Name the labelled speech with --train: a table of path and label, or a folder with a folder for each class.'
        : 'Name the transcribed speech with --train: a folder with .trans.txt files, or a table of path and text.',
    );
  }
  const misplaced = OTHER_TASKS_SETTINGS[given.task].find((name) => now.all[name]);
  if (misplaced) {
    throw new UsageError(
      `--${keyOf(misplaced)} does not apply to --task ${given.task}. Leave it out, or change --task.`,
    );
  }
  const idle = !given.untranscribed && OF_SELF_TRAINING.find((name) => now.all[name]);
  if (idle)
    throw new UsageError(
      `--${keyOf(idle)} is for self-training. Name the speech with --untranscribed, or leave it out.`,
    );
}

/** What the run in `folder` says of the model. A request that contradicts it is refused. */
async function settleModel(request: Request, folder: string, monitor: Monitor): Promise<Record<string, unknown>> {
  const table = Object.fromEntries(Object.entries(FINETUNE_SETTINGS).filter(([name]) => OF_THE_MODEL.includes(name)));
  const stored = readRunSettings(folder);
  const { known } = await settle(table, request, 'finetune', sameModelTest(request, stored, monitor), folder);
  return Object.fromEntries(Object.entries(known).filter(([name]) => name in table));
}

/** A model that has only moved is no change. */
function sameModelTest(
  { explicit }: Request,
  stored: RunSettings | undefined,
  monitor: Monitor,
): (name: string, value: unknown) => Promise<boolean> {
  const asked = withDefaults(FINETUNE_SETTINGS, { select: stored?.settings.select, ...explicit.all });
  return async (name, value) =>
    name === 'checkpoint' &&
    typeof value === 'string' &&
    (await describeSource(value, sourceOptions({ ...asked, normalize: false }), monitor)).fingerprint ===
      stored?.source?.fingerprint;
}

/** A later round goes on with the head of this run, and adds to it. */
function symbolsAfter(run: string): Start {
  return { ...storedSymbols(run), learnsLetters: true };
}

function withRecipe(request: Request, recipe: string | null): Request {
  const named = { all: { recipe }, each: [] };
  return { ...request, recipe: merge(readRecipe(FINETUNE_SETTINGS, recipe, 'finetune'), named) };
}

/** The paper's fine-tuning is far too gentle for a model of the fast recipe, so such a model brings its own. */
function withImpliedRecipe(request: Request): Request {
  const { recipe, checkpoint = request.expDir, keepHead } = request.explicit.all as Partial<GivenFinetuning>;
  const isOwnWithout = checkpoint === request.expDir && iterationsIn(checkpoint).length === 0;
  const found =
    recipe === undefined && checkpoint && !isOwnWithout && findCheckpoint(checkpoint, { pretrainingOnly: !keepHead });
  if (!found || readRunSettings(dirname(dirname(found)))?.settings.recipe !== 'fast') return request;
  return withRecipe(request, 'fast');
}

function withTaskRecipe(request: Request, task: TaskName): Request {
  const own = readRecipe(FINETUNE_SETTINGS, TASK_DEFAULTS[task].recipe, 'finetune');
  // An update that the user has made smaller than the recipe's batch is one batch.
  const isSmaller = Number(request.explicit.all.secondsPerUpdate) < Number(own.all.secondsPerBatch);
  return {
    ...request,
    recipe: merge(
      without(own, (name) => isSmaller && name === 'secondsPerBatch'),
      request.recipe,
    ),
  };
}

/** In an experiment folder, a new head goes on the pretrained model, and a kept one is its fine-tuning's. */
export function sourceOptions({
  select,
  normalize,
  keepHead,
}: Pick<GivenFinetuning, 'select' | 'normalize' | 'keepHead'>): OpenOptions {
  return { select, normalize, pretrainingOnly: !keepHead };
}

function ownPretraining(expDir: string): string {
  if (iterationsIn(expDir).length > 0) return expDir;
  throw new UsageError(
    `${expDir} holds no pretrained model. Name one with --checkpoint, or its folder with --exp-dir.`,
  );
}

function keptSymbols(settings: GivenFinetuning, checkpoint: string | null, source?: StartingModel): Symbols {
  if (!settings.keepHead) return {};
  const { vocabulary, labels } = headOf(source ?? {});
  if (labels && settings.task === 'classify') return { labels };
  if (!vocabulary || settings.task === 'classify') {
    const lacks = settings.task === 'classify' ? 'is not a classifier' : 'has no CTC head';
    const remedy = vocabulary || labels ? 'Leave it out, or change --task.' : 'Leave it out.';
    throw new UsageError(
      `--keep-head needs a fine-tuned --checkpoint, and ${checkpoint ?? 'none'} ${lacks}. ${remedy}`,
    );
  }
  for (const rule of ['letterCase', 'punctuation'] as const) {
    if ((settings[rule] ?? vocabulary[rule]) === vocabulary[rule]) continue;
    throw new UsageError(
      `The kept head has --${keyOf(rule)} ${vocabulary[rule]}. Leave out that flag, or --keep-head.`,
    );
  }
  return { vocabulary };
}
