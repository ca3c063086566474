// What a run asks of its labels, and whether finished ones are that.

import { existsSync, realpathSync } from 'node:fs';
import { relative, resolve, sep } from 'node:path';
import { findCheckpoint, type Selection } from '../../checkpoints/find.js';
import { isHubName, openModel } from '../../checkpoints/open.js';
import type { StoredModel } from '../../checkpoints/stored-model.js';
import type { FeatureType } from '../../labels/origin.js';
import { type CheckpointRecord, type LabelRecord, readLabelRecord } from '../../labels/record.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { iterationsIn, layout } from '../../support/layout.js';
import { isInside } from '../../support/paths.js';

export interface LabelOptions {
  expDir: string;
  iteration: number;
  featureType: FeatureType;
  numClasses: number;
  /** These four are for 'hubert' features. */
  checkpoint?: string;
  select?: Selection;
  normalize?: boolean;
  /** Counted from 1. The middle layer by default. */
  layerIndex?: number;
  mfccMeanNorm?: boolean;
  mfccVarianceNorm?: boolean;
  seed: number;
  /** Decoding threads. By default this rank's share of the cores. */
  workers?: number;
}

export function labelsFolder({ expDir, iteration }: { expDir: string; iteration: number }): string {
  return layout.labels(layout.run(expDir, iteration));
}

export function openLabelModel(
  { checkpoint, select, normalize }: LabelOptions,
  monitor: Monitor,
): Promise<StoredModel> {
  if (checkpoint === undefined)
    throw new UsageError('--feature-type hubert needs a model. Name one with --checkpoint.');
  return openModel(checkpoint, { select, normalize, pretrainingOnly: true }, monitor);
}

export function describeCheckpoint(expDir: string, reference: string, select: Selection = 'latest'): CheckpointRecord {
  const found = findCheckpoint(reference, { select, pretrainingOnly: true });
  return { reference, location: locate(expDir, reference), select, folder: found && inside(expDir, found) };
}

/** The checkpoint folders of this experiment that labels were made from, as absolute paths. They are never pruned. */
export function checkpointsUsedForLabels(expDir: string): string[] {
  return iterationsIn(expDir).flatMap((iteration) => {
    const folder = readLabelRecord(labelsFolder({ expDir, iteration }))?.checkpoint?.folder;
    return folder ? [resolve(expDir, folder)] : [];
  });
}

/** Opens the checkpoint only if it is not named as before: it may have moved, or be another. */
export async function refuseOtherLabels(record: LabelRecord, options: LabelOptions, monitor: Monitor): Promise<void> {
  const { origin, checkpoint: stored } = record;
  const { expDir, checkpoint, select = 'latest' } = options;
  const compare = (flag: string, made: unknown, asked: unknown): void => {
    if (asked !== undefined && asked !== made) throw otherLabels(labelsFolder(options), flag, made, asked);
  };
  if (origin.featureType === 'imported') {
    throw new UsageError(
      `The labels in ${labelsFolder(options)} came with the corpus, and not from --feature-type ${options.featureType}. ` +
        'To replace them, remove that folder, or use a new --exp-dir.',
    );
  }
  compare('--feature-type', origin.featureType, options.featureType);
  compare('--num-classes', record.classes, options.numClasses);
  if (origin.featureType === 'mfcc') {
    compare('--mfcc-variance-norm', origin.varianceNorm ?? false, options.mfccVarianceNorm);
    return compare('--mfcc-mean-norm', origin.meanNorm, options.mfccMeanNorm);
  }
  compare('--layer-index', origin.layer, options.layerIndex);
  compare('--normalize', origin.normalize, options.normalize);
  if (checkpoint === undefined) return;
  const samePlace = stored?.reference === checkpoint || stored?.location === locate(expDir, checkpoint);
  if (samePlace && stored?.select === select) return;
  const model = await openLabelModel(options, monitor);
  try {
    if (model.fingerprint === origin.model) return;
  } finally {
    model.close();
  }
  if (samePlace) compare('--select', stored?.select, select);
  throw otherLabels(labelsFolder(options), '--checkpoint', stored?.reference, `${checkpoint}, which has other weights`);
}

export function otherLabels(folder: string, flag: string, made: unknown, asked: unknown): UsageError {
  const show = (value: unknown): string => (typeof value === 'boolean' ? (value ? 'on' : 'off') : String(value));
  return new UsageError(
    `The labels in ${folder} were made with ${flag} ${show(made)}, and this run asks for ${show(asked)}. ` +
      'Keep the earlier value, or use a new --exp-dir. If nothing has been trained on them, you may remove that folder.',
  );
}

/** A name for a checkpoint that stays the same when the experiment is moved or the command is run elsewhere. */
function locate(expDir: string, reference: string): string {
  return isHubName(reference) ? reference : (inside(expDir, reference) ?? resolve(reference));
}

function inside(expDir: string, path: string): string | undefined {
  if (!existsSync(path)) return undefined;
  const [folder, real] = [realpathSync(expDir), realpathSync(path)];
  return isInside(folder, real) ? relative(folder, real).replaceAll(sep, '/') || '.' : undefined;
}
