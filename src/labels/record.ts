// labels.json: where a folder's labels came from. It is written last, so labels without it are unfinished.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { PretrainError, UsageError } from '../support/errors.js';
import { writeAtomically } from '../support/files.js';
import { FRAME_HOP, frameCount, SAMPLE_RATE } from '../support/frames.js';
import { isCount } from '../support/json.js';
import { SPLITS, type Split } from '../support/layout.js';
import { readStored, writeStored } from '../support/stored-json.js';
import type { FeatureOrigin } from './origin.js';

const FORMAT = { name: 'labels', version: 1 };

/** Labels pass through 16 bits, and one value marks a frame that could not be read. */
export const MAX_CLASSES = 65_535;

export const LABEL_RATES = [50, 100] as const;
export type LabelRate = (typeof LABEL_RATES)[number];

export interface LabelRecord {
  classes: number;
  rate: LabelRate;
  /** The codebook's fingerprint. For imported labels, that of their content. */
  codebook: string;
  origin: FeatureOrigin | { featureType: 'imported' };
  seed?: number;
  checkpoint?: CheckpointRecord;
  splits: Record<Split, SplitRecord>;
}

export interface CheckpointRecord {
  /** As it was given. */
  reference: string;
  /** The same, relative to the experiment folder if it lies inside it, and else absolute if it is a path. */
  location: string;
  select: string;
  /** The checkpoint folder that it led to, relative to the experiment folder, if it lies inside it. */
  folder?: string;
}

export interface SplitRecord {
  /** The manifest's fingerprint. */
  manifest: string;
  /** The fingerprint of the index file, which holds a checksum of every part of the text. */
  index: string;
  /** The labels of each class. */
  counts: number[];
  /** The utterances that could not be read. Their lines are placeholders, which nothing trains on. */
  unlabelled: number[];
  /** For imported labels, a fingerprint of the file that they were copied from. */
  source?: string;
}

export const labelPaths = {
  record: (folder: string): string => join(folder, 'labels.json'),
  text: (folder: string, split: Split): string => join(folder, `${split}.km`),
  index: (folder: string, split: Split): string => join(folder, `${split}.index`),
  dictionary: (folder: string): string => join(folder, 'dict.km.txt'),
  parts: (folder: string): string => join(folder, 'parts'),
};

export function checkClassCount(classes: number): void {
  if (Number.isInteger(classes) && classes >= 2 && classes <= MAX_CLASSES) return;
  throw new UsageError(`--num-classes must be a whole number from 2 to ${MAX_CLASSES}.`);
}

export function labelCount(samples: number, rate: LabelRate): number {
  return frameCount(samples, SAMPLE_RATE / rate);
}

/** How many labels there are to each frame of the model. */
export function labelsPerFrame(rate: LabelRate): number {
  return (rate * FRAME_HOP) / SAMPLE_RATE;
}

/** Undefined while the labels are unfinished. */
export function readLabelRecord(folder: string): LabelRecord | undefined {
  const path = labelPaths.record(folder);
  if (!existsSync(path)) return undefined;
  const record = readStored<LabelRecord>(path, FORMAT);
  const isWhole = (split?: SplitRecord): boolean =>
    split?.counts?.length === record.classes && Array.isArray(split.unlabelled);
  const known = isCount(record.classes) && LABEL_RATES.includes(record.rate) && record.origin?.featureType;
  if (known && SPLITS.every((split) => isWhole(record.splits?.[split]))) return record;
  throw unusableLabels(folder, `${path} is damaged.`);
}

/** Finishes a folder whose label files are written. */
export function writeLabelRecord(folder: string, record: LabelRecord): void {
  writeAtomically(labelPaths.dictionary(folder), Array.from({ length: record.classes }, (_, c) => `${c} 1\n`).join(''));
  writeStored(labelPaths.record(folder), FORMAT, record);
}

export function unusableLabels(folder: string, problem: string): PretrainError {
  return new PretrainError(
    `${problem} Remove ${folder} and run the same command to label again, or use a new --exp-dir.`,
  );
}
