// From an experiment, a run or a checkpoint folder to the one checkpoint that is meant.
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { WEIGHT_FILES } from '../formats/weight-names.js';
import { PretrainError, UsageError } from '../support/errors.js';
import { checkpointSteps, iterationsIn, layout } from '../support/layout.js';
import { readStored } from '../support/stored-json.js';
import { CHECKPOINT_FILES, isOwnCheckpoint, TRAINING_STATE } from './own.js';

export const SELECTIONS = ['latest', 'best', 'ema'] as const;
export type Selection = (typeof SELECTIONS)[number];

export interface FindOptions {
  /** The newest checkpoint, the one with the lowest validation score, or the newest one's averaged weights. */
  select?: Selection;
  /** In an experiment folder, pass over fine-tuning. */
  pretrainingOnly?: boolean;
}

/** The step folder, or undefined if `reference` is none of our folders. */
export function findCheckpoint(reference: string, { select, pretrainingOnly }: FindOptions = {}): string | undefined {
  if (!existsSync(reference) || !statSync(reference).isDirectory()) return undefined;
  if (isOwnCheckpoint(reference)) {
    if (select !== 'best') return reference;
    throw new UsageError(`--select best needs an experiment folder, and ${reference} is one checkpoint.`);
  }
  const names = [...(pretrainingOnly ? [] : ['finetune' as const]), ...iterationsIn(reference).reverse()];
  const runs = [reference, ...names.map((name) => layout.run(reference, name))];
  const run = runs.find((folder) => checkpointSteps(folder).length > 0);
  if (run) {
    const checkpoints = checkpointSteps(run).map((step) => layout.checkpoint(run, step));
    return select === 'best' ? bestOf(checkpoints, run) : checkpoints.at(-1);
  }
  // A Hugging Face folder may have neighbours of any name.
  if (WEIGHT_FILES.some((name) => existsSync(join(reference, name)))) return undefined;
  const signs = [...runs.slice(1), layout.manifests(reference), layout.labels(reference), layout.metrics(reference)];
  if (!signs.some(existsSync) && !existsSync(layout.run(reference, 'finetune'))) return undefined;
  const kind = pretrainingOnly ? 'pretraining checkpoint' : 'checkpoint';
  throw new PretrainError(`${reference} has no ${kind} yet. Train first, or name another folder.`);
}

function bestOf(checkpoints: string[], run: string): string {
  let best: { folder: string; score: number } | undefined;
  for (const folder of checkpoints) {
    const { score } = readStored<{ score?: number }>(join(folder, CHECKPOINT_FILES.state), TRAINING_STATE);
    if (typeof score === 'number' && score <= (best?.score ?? score)) best = { folder, score };
  }
  if (!best)
    throw new PretrainError(`No checkpoint in ${run} has been validated, so none is best. Leave out --select.`);
  return best.folder;
}
