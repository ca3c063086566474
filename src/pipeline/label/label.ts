// The label stage: fit a codebook on a sample of frames, then label every frame while it is decoded.

import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { DecodePool } from '../../data/decode-pool.js';
import { type Manifest, readManifests } from '../../data/manifest.js';
import { BadFiles } from '../../data/utterances.js';
import type { Context } from '../../engine/context.js';
import { CODEBOOK_FILE, readCodebook, writeCodebook } from '../../labels/codebook.js';
import { FeatureReader, type Features, mfccFeatures } from '../../labels/features.js';
import { fitCodebook } from '../../labels/kmeans.js';
import { layerFeatures } from '../../labels/layer-features.js';
import {
  checkClassCount,
  type LabelRecord,
  labelPaths,
  readLabelRecord,
  writeLabelRecord,
} from '../../labels/record.js';
import { type FrameSample, sampleFrames } from '../../labels/sample.js';
import { ShardedSplit } from '../../labels/shards.js';
import { UsageError } from '../../support/errors.js';
import { makeFolder, removeLeftovers } from '../../support/files.js';
import type { Split } from '../../support/layout.js';
import { describeCheckpoint, type LabelOptions, labelsFolder, openLabelModel, refuseOtherLabels } from './request.js';
import { type LabelSummary, summarizeLabels } from './summary.js';

export { importLabels } from './import.js';
export { checkpointsUsedForLabels, type LabelOptions } from './request.js';
export type { LabelSummary } from './summary.js';

/** More threads than this would only wait for the one that assigns the labels. */
const MAX_WORKERS = 16;

/** Every rank calls this. Finished labels are checked and kept, and unfinished ones are continued. */
export async function prepareLabels(options: LabelOptions, context: Context): Promise<LabelSummary> {
  const { expDir, numClasses } = options;
  checkClassCount(numClasses);
  const folder = labelsFolder(options);
  const manifests = readManifests(expDir);
  const finished = readLabelRecord(folder);
  if (finished) await refuseOtherLabels(finished, options, context);
  else await fitAndAssign(folder, manifests, options, context);
  if (context.ranks.rank === 0) rmSync(labelPaths.parts(folder), { recursive: true, force: true });
  return summarizeLabels(folder, manifests, finished !== undefined, context);
}

async function fitAndAssign(
  folder: string,
  manifests: Record<Split, Manifest>,
  options: LabelOptions,
  context: Context,
): Promise<void> {
  const { ranks } = context;
  const features = await openFeatures(options, context);
  const pool = new DecodePool(options.workers ?? Math.min(MAX_WORKERS, ranks.cores));
  const readerOf = (split: Split): FeatureReader =>
    new FeatureReader(features, manifests[split], pool, new BadFiles(manifests[split], context));
  try {
    const fit = { ...options, folder, manifest: manifests.train.fingerprint };
    const sample = ranks.rank === 0 ? await fitUnlessFitted(readerOf('train'), fit, context) : undefined;
    await ranks.barrier();

    const codebook = readCodebook(folder);
    const [train, valid] = (['train', 'valid'] as const).map(
      (split) => new ShardedSplit(folder, split, manifests[split].fingerprint, readerOf(split), codebook),
    );
    await train.label(context, sample);
    await valid.label(context);
    await ranks.barrier();

    if (ranks.rank === 0) {
      const splits = { train: await train.join(context), valid: await valid.join(context) };
      writeLabelRecord(folder, { ...describeLabels(features, options), codebook: codebook.fingerprint, splits });
    }
    await ranks.barrier();
  } finally {
    await pool.close();
    features.close();
  }
}

async function openFeatures(options: LabelOptions, context: Context): Promise<Features> {
  const { engine } = context;
  const { featureType, mfccMeanNorm = false, mfccVarianceNorm } = options;
  if (featureType === 'mfcc') return mfccFeatures(engine, mfccMeanNorm, mfccVarianceNorm);
  const model = await openLabelModel(options, context);
  const { layers } = model.encoder;
  const layer = options.layerIndex ?? Math.ceil(layers / 2);
  if (Number.isInteger(layer) && layer >= 0 && layer <= layers) return layerFeatures(engine, model, layer);
  model.close();
  throw new UsageError(`--layer-index ${layer} is not a layer of ${model.source}. Choose from 1 to ${layers}.`);
}

/** Leaves a codebook for this request in the folder. Gives the sample that it was fitted on, if that was just now. */
async function fitUnlessFitted(
  reader: FeatureReader,
  { folder, manifest, numClasses, seed }: LabelOptions & { folder: string; manifest: string },
  context: Context,
): Promise<FrameSample | undefined> {
  const { origin, dim } = reader.features;
  const path = join(folder, CODEBOOK_FILE);
  makeFolder(folder);
  removeLeftovers(folder);
  if (existsSync(path)) {
    const old = readCodebook(path);
    if (isDeepStrictEqual([old.origin, old.manifest, old.classes, old.seed], [origin, manifest, numClasses, seed])) {
      context.report({ type: 'note', message: `Continuing the unfinished labels in ${folder}.` });
      return undefined;
    }
  }
  const sample = await sampleFrames(reader, seed, context);
  const codebook = await fitCodebook(context.engine, sample.frames, dim, numClasses, seed, context);
  writeCodebook(path, { ...codebook, origin, manifest, seed });
  return sample;
}

function describeLabels({ origin, rate }: Features, options: LabelOptions): Omit<LabelRecord, 'codebook' | 'splits'> {
  const { expDir, numClasses, seed, checkpoint, select } = options;
  const fromModel = origin.featureType === 'hubert' && checkpoint !== undefined;
  const source = fromModel ? describeCheckpoint(expDir, checkpoint, select) : undefined;
  return { classes: numClasses, rate, origin, seed, checkpoint: source };
}
