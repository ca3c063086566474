// From an experiment, a run or a checkpoint folder to the one checkpoint that is meant.

import { existsSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { hasTranscribed } from '../data/transcripts/record.js';
import { WEIGHT_FILES } from '../formats/weight-names.js';
import { PretrainError, UsageError } from '../support/errors.js';
import { checkpointSteps, iterationsIn, layout } from '../support/layout.js';
import { readStored } from '../support/stored-json.js';
import { CHECKPOINT_FILES, isOwnCheckpoint, TRAINING_STATE } from './own.js';
import { chosenRun } from './rounds.js';

export type Selection = 'latest' | 'best' | 'ema';

export interface FindOptions {
  /**
   * The newest checkpoint, the one with the lowest validation score, or averaged weights. By default it is the best of
   * a fine-tuning run, and the newest of pretraining.
   */
  select?: Selection | null;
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
  const iterations = iterationsIn(reference).map((iteration) => layout.run(reference, iteration));
  const runs = [reference, ...(pretrainingOnly ? [] : [chosenRun(reference)]), ...iterations.reverse()];
  const run = runs.find((folder) => checkpointSteps(folder).length > 0);
  if (run) {
    const checkpoints = checkpointSteps(run).map((step) => layout.checkpoint(run, step));
    const wantsBest = select === 'best' || (select !== 'latest' && isFinetuning(run));
    const best = wantsBest ? bestOf(checkpoints) : undefined;
    if (best || select !== 'best') return best ?? checkpoints.at(-1);
    throw new PretrainError(`No checkpoint in ${run} has been validated, so none is best. Leave out --select.`);
  }
  // A Hugging Face folder may have neighbours of any name.
  if (WEIGHT_FILES.some((name) => existsSync(join(reference, name)))) return undefined;
  const signs = [...runs.slice(1), layout.manifests(reference), layout.labels(reference), layout.metrics(reference)];
  if (!signs.some(existsSync) && !existsSync(layout.run(reference, 'finetune'))) return undefined;
  const kind = pretrainingOnly ? 'pretraining checkpoint' : 'checkpoint';
  throw new PretrainError(`${reference} has no ${kind} yet. Train first, or name another folder.`);
}

/** Whether the moving average of the `checkpoint` that was found is meant. A recogniser's is what its validation scored. */
export function meansAverage(reference: string, checkpoint: string, { select }: FindOptions): boolean {
  if (select === 'ema') return true;
  const isBest = select !== 'latest' && checkpoint !== reference && isFinetuning(dirname(dirname(checkpoint)));
  return isBest && existsSync(join(checkpoint, CHECKPOINT_FILES.average));
}

/** Of a run's folder, which may have been renamed, or be reached through a link. */
export function isFinetuning(run: string): boolean {
  return basename(realpathSync(run)) === 'finetune' || hasTranscribed(run);
}

function bestOf(checkpoints: string[]): string | undefined {
  let best: { folder: string; score: number } | undefined;
  for (const folder of checkpoints) {
    const path = join(folder, CHECKPOINT_FILES.state);
    const { score } = existsSync(path) ? readStored<{ score?: number }>(path, TRAINING_STATE) : {};
    if (typeof score === 'number' && score <= (best?.score ?? score)) best = { folder, score };
  }
  return best?.folder;
}
