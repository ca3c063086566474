// What is asked of a run, from weakest to strongest: a recipe, a config file, and flags. A file or flag that this
// call leaves out holds as an earlier call gave it.
import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { readLabelRecord } from '../labels/record.js';
import { UsageError } from '../support/errors.js';
import { isObject } from '../support/json.js';
import { checkpointSteps, layout, type RunName, roundsIn } from '../support/layout.js';
import { packagePath } from '../support/package.js';
import { COMMAND_LINE, checkOptions } from './check.js';
import { absoluteFrom, readConfigFile } from './config-file.js';
import { type Given, merge, NOTHING_GIVEN, namesIn, showGiven, valuesFor, without } from './given.js';
import { type Remembered, readRemembered, readRunSettings } from './stored.js';
import { keyOf, showValue, type Table } from './table.js';

export interface Request {
  expDir: string;
  /** Just what this call gave. */
  now: Given;
  /** The file and the flags, of this call and of earlier ones. */
  explicit: Given;
  recipe: Given;
  remembered: Remembered;
  /** One line for each setting of a file or recipe that a stronger source replaces. */
  overrides: string[];
}

/** `home` is the run whose config.json remembers what was given. */
export function readRequest(table: Table, options: object, home: RunName, only?: number): Request {
  if (!isObject(options)) throw new UsageError("The options must be an object, such as { expDir: 'exp' }.");
  const checked = checkOptions(table, options, { ...COMMAND_LINE, locate: absoluteFrom(process.cwd()) });
  const flagsNow = only === undefined ? checked : forOneIteration(table, checked, only);
  const config = flagsNow.all.config as string | undefined;
  const fileNow = config ? readConfigFile(table, config) : undefined;
  const now = merge(fileNow ?? NOTHING_GIVEN, flagsNow);
  const expDir = (now.all.expDir ?? resolve(table.expDir.default as string)) as string;

  const lastRound = home === 'finetune' ? roundsIn(expDir).at(-1) : undefined;
  const earlier =
    readRemembered(layout.run(expDir, home)) ??
    (lastRound ? readRemembered(layout.round(expDir, lastRound)) : undefined);
  const superseded = (given = NOTHING_GIVEN): Given => without(given, (name) => isSuperseded(name, now.all));
  const flags = merge(superseded(earlier?.flags), flagsNow);
  const isOverruled = (name: string): boolean => !(name in flagsNow.all) && isSuperseded(name, flagsNow.all);
  const file = fileNow ? without(fileNow, isOverruled) : superseded(earlier?.file);
  const explicit = merge(file, flags);
  const recipeName = explicit.all.recipe as string | undefined;
  const recipe = readRecipe(table, recipeName, home);
  const lasting = (given: Given): Given => without(given, (name) => (table[name]?.change ?? 'call') === 'call');
  return {
    ...{ expDir, now, explicit, recipe },
    remembered: { flags: lasting(flags), file: lasting(file) },
    overrides: [
      ...overridesOf(recipe, explicit, `recipe ${recipeName}`),
      ...overridesOf(file, flags, 'the config file'),
    ],
  };
}

export function readRecipe(table: Table, name: string | null | undefined, home: RunName): Given {
  const folder = home === 'finetune' ? 'recipes/finetune' : 'recipes';
  return name ? readConfigFile(table, packagePath(`${folder}/${name}.toml`)) : NOTHING_GIVEN;
}

function forOneIteration(table: Table, given: Given, iteration: number): Given {
  const own = valuesFor(
    without(given, (name) => !table[name].each),
    iteration,
  );
  const each = Array.from({ length: iteration }, (_, i) => (i + 1 === iteration ? own : {}));
  return { all: without(given, (name) => table[name].each === true).all, each };
}

/** The settings that choose corpora go together, as do those of hardware: a new choice forgets the weaker ones that would contradict it. */
function isSuperseded(name: string, now: Given['all']): boolean {
  if (name === 'rootPath' || name === 'corpus') return 'rootPath' in now || 'corpus' in now;
  if ('gpus' in now || 'ranks' in now) return ['device', 'gpus', 'ranks'].includes(name);
  return (name === 'gpus' && now.device === 'cpu') || (name === 'ranks' && now.device === 'cuda');
}

function overridesOf(lower: Given, upper: Given, source: string): string[] {
  const merged = merge(lower, upper);
  return namesIn(lower)
    .filter((name) => showGiven(lower, name) !== showGiven(merged, name))
    .map((name) => `--${keyOf(name)} ${showGiven(merged, name)} overrides ${showGiven(lower, name)} from ${source}.`);
}

/**
 * The values that are known for one run before defaults: what is asked, and what work already done has fixed.
 * Refuses a change to the latter, naming every such setting, unless `isSame` knows that it changes nothing.
 */
export async function settle(
  table: Table,
  request: Request,
  run: RunName,
  isSame: (name: string, value: unknown) => Promise<boolean> = async () => false,
  folder = layout.run(request.expDir, run),
): Promise<{ known: Record<string, unknown>; changes: string[] }> {
  const iteration = run === 'finetune' ? 1 : run;
  const { settings: stored = {}, schedule } = readRunSettings(folder) ?? {};
  const [explicit, now] = [valuesFor(request.explicit, iteration), valuesFor(request.now, iteration)];
  const asked = { ...valuesFor(request.recipe, iteration), ...explicit };
  const known: Record<string, unknown> = asked.maxUpdates === schedule?.maxUpdates ? { ...schedule, ...asked } : asked;
  const trained = checkpointSteps(folder).length > 0;
  const labels = readLabelRecord(layout.labels(folder));
  const locks = { fixed: trained, labels: trained || labels !== undefined, free: false, call: false };
  // Labels that came with the corpus say these for themselves. What was stored before their import is only a default.
  const unsettled = labels?.origin.featureType === 'imported' && !trained ? ['featureType', 'numClasses'] : [];

  const [refused, changes]: string[][] = [[], []];
  for (const [name, { change }] of Object.entries(table)) {
    if (!(name in stored) || unsettled.includes(name)) continue;
    const differs = name in explicit && !isDeepStrictEqual(explicit[name], stored[name]);
    const words = `--${keyOf(name)} from ${showValue(stored[name])} to ${showValue(explicit[name])}`;
    if (!locks[change]) {
      if (differs && trained && name in now) changes.push(`Changed ${words}.`);
    } else if (!differs) known[name] = stored[name];
    else if (!(await isSame(name, explicit[name]))) refused.push(words);
  }
  if (refused.length === 0) return { known, changes };
  const longer = refused.some((words) => words.startsWith('--max-updates')) && run !== 'finetune';
  throw new UsageError(
    `${folder} already has ${trained ? 'checkpoints' : 'labels'}, so these cannot change: ${refused.join('; ')}. ` +
      `Leave them out to continue it, or use a new --exp-dir${longer ? `, with --init-from ${request.expDir} to train longer` : ''}.`,
  );
}
