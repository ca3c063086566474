// A call to pretrain as a Request. What --budget has chosen is stored, and stands between the recipe and the user.
import { existsSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { damaged } from '../formats/tensor-file.js';
import { UsageError } from '../support/errors.js';
import { checkpointSteps, layout } from '../support/layout.js';
import { readStored, writeStored } from '../support/stored-json.js';
import { type Given, isGiven, merge, namesIn, valuesFor, without } from './given.js';
import { PRETRAIN_SETTINGS } from './pretrain.js';
import { type Request, readRequest } from './request.js';
import type { Remembered } from './stored.js';

const FORMAT = { name: 'budget', version: 1 };

/** What the fast recipe says of a new model, and a model that is continued has already. */
const OF_A_NEW_MODEL = ['modelName', 'frontEnd', 'learningRate'];

export interface PretrainRequest extends Request {
  /** There is a budget, and it has yet to be turned into settings. */
  isUnspent: boolean;
}

/** With `only`, the settings are that iteration's. */
export function readPretrainRequest(options: object, only?: number): PretrainRequest {
  const request = readRequest(PRETRAIN_SETTINGS, options, 1, only);
  const { explicit } = request;
  const [hasLength, hasStart] = ['maxUpdates', 'initFrom'].map((name) => namesIn(explicit).includes(name));
  if (hasLength && explicit.all.budget) {
    throw new UsageError('--budget chooses the number of updates. Leave out --max-updates, or give --budget none.');
  }
  const continuesFast = hasStart && explicit.all.recipe === 'fast';
  const { teacher } = explicit.all;
  if (teacher && valuesFor(explicit, 1).checkpoint) {
    throw new UsageError('--teacher and --checkpoint both name the model that makes the first labels. Give one.');
  }
  const recipe = without(
    merge(request.recipe, { all: {}, each: teacher ? [{ checkpoint: teacher }] : [] }),
    (name) => (hasLength && name === 'budget') || (continuesFast && OF_A_NEW_MODEL.includes(name)),
  );
  // The recipe's budget is only a default.
  const overrides = request.overrides.filter((line) => !line.startsWith('--budget '));
  const unspent = { ...request, recipe, overrides, isUnspent: Boolean(merge(recipe, explicit).all.budget) };
  const chosen = unspent.isUnspent && readChoice(request);
  return chosen ? withChoice(unspent, chosen) : unspent;
}

export function withChoice(request: PretrainRequest, chosen: Given): PretrainRequest {
  return { ...request, recipe: merge(request.recipe, chosen), isUnspent: false };
}

export function writeChoice({ expDir, remembered }: Request, chosen: Given): void {
  writeStored(layout.budget(expDir), FORMAT, { given: remembered, chosen });
}

/** Until there is a checkpoint, other flags mean another choice. */
function readChoice({ expDir, remembered }: Request): Given | undefined {
  const [path, run] = [layout.budget(expDir), layout.run(expDir, 1)];
  const isStarted = checkpointSteps(run).length > 0;
  if (!existsSync(path)) return isStarted ? { all: {}, each: [] } : undefined;
  const { given, chosen } = readStored<{ given: Remembered; chosen: Given }>(path, FORMAT);
  if (!isGiven(chosen)) throw damaged(path, 'its settings are missing');
  return isStarted || isDeepStrictEqual(given, remembered) ? chosen : undefined;
}
