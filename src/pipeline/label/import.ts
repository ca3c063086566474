// The label stage for a corpus that came with labels: they are checked, and copied into the experiment.
import { existsSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { type Manifest, readManifests } from '../../data/manifest.js';
import { type PreparedLabels, preparedLabels } from '../../data/manifest-snapshot.js';
import { bytesOfFile } from '../../formats/tensor-file.js';
import { type LabelLines, splitsDisagree } from '../../labels/agreement.js';
import { CODEBOOK_FILE } from '../../labels/codebook.js';
import {
  type ClassLimit,
  dictionaryLimit,
  type ForeignFile,
  inferRate,
  NO_CLASS_LIMIT,
  readForeignLabels,
} from '../../labels/foreign.js';
import { openLabels } from '../../labels/label-files.js';
import { LabelWriter } from '../../labels/label-writer.js';
import {
  checkClassCount,
  type LabelRate,
  type LabelRecord,
  readLabelRecord,
  type SplitRecord,
  unusableLabels,
  writeLabelRecord,
} from '../../labels/record.js';
import { fingerprintOf } from '../../support/digest.js';
import { UsageError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { removeLeftovers } from '../../support/files.js';
import { formatCount } from '../../support/format.js';
import { SPLITS, type Split } from '../../support/layout.js';
import { labelsFolder, otherLabels } from './request.js';
import { type LabelSummary, summarizeLabels } from './summary.js';

const LINES_BETWEEN_PAUSES = 1000;
const SOURCE_BYTES_COMPARED = 1 << 20;

export interface ImportOptions {
  expDir: string;
  iteration: number;
  /** By default the size of the dictionary, or else one more than the largest label. */
  numClasses?: number;
}

/** For one process at a time, unless the labels are finished: then they are only checked. */
export async function importLabels(options: ImportOptions, monitor: Monitor): Promise<LabelSummary> {
  const { expDir, numClasses } = options;
  if (numClasses !== undefined) checkClassCount(numClasses);
  const folder = labelsFolder(options);
  const manifests = readManifests(expDir);
  const sources = preparedLabels(expDir);
  if (!sources) throw new UsageError(`The corpus of ${expDir} came with no labels. Make some: hubert-pretrain label`);
  const finished = readLabelRecord(folder);
  if (finished) {
    if ((numClasses ?? finished.classes) !== finished.classes) {
      throw otherLabels(folder, '--num-classes', finished.classes, numClasses);
    }
    refuseChangedSources(folder, finished, sources);
  } else {
    if (existsSync(folder)) removeLeftovers(folder);
    rmSync(join(folder, CODEBOOK_FILE), { force: true });
    writeLabelRecord(folder, await copyLabels(folder, sources, manifests, numClasses, monitor));
  }
  const summary = summarizeLabels(folder, manifests, finished !== undefined, monitor);
  if (fromTwoCodebooks(folder, manifests)) {
    const message =
      `${sources.valid} seems to number its classes unlike ${sources.train}, so validation will mean nothing. ` +
      'Label both splits with one k-means model, not with one fitted on each.';
    monitor.report({ type: 'warning', message });
  }
  return summary;
}

function fromTwoCodebooks(folder: string, manifests: Record<Split, Manifest>): boolean {
  const using = (split: Split, use: (lines: LabelLines) => boolean): boolean => {
    const { line, close } = openLabels(folder, split, manifests[split]);
    try {
      return use({ size: manifests[split].lengths.length, line });
    } finally {
      close();
    }
  };
  return using('train', (train) => using('valid', (valid) => splitsDisagree(train, valid)));
}

async function copyLabels(
  folder: string,
  sources: PreparedLabels,
  manifests: Record<Split, Manifest>,
  numClasses: number | undefined,
  monitor: Monitor,
): Promise<LabelRecord> {
  const fileOf = (split: Split): ForeignFile & { fingerprint: string } => {
    const manifest = manifests[split];
    const { lengths, fingerprint } = manifest;
    return { path: sources[split], lengths, fingerprint, name: (utterance) => manifest.name(utterance) };
  };
  const stated = statedLimit(numClasses, sources.dictionary);
  const rate = inferRate(fileOf('train'));
  const copy = (split: Split): Promise<SplitRecord> =>
    copySplit(folder, split, fileOf(split), rate, stated ?? NO_CLASS_LIMIT, monitor);
  const splits = { train: await copy('train'), valid: await copy('valid') };

  const largest = Math.max(...SPLITS.map((split) => splits[split].counts.findLastIndex((count) => count > 0)));
  const classes = stated?.classes ?? Math.max(2, largest + 1);
  for (const split of SPLITS) splits[split].counts.length = classes;
  const codebook = fingerprintOf(JSON.stringify([classes, rate, splits.train.index, splits.valid.index]));
  return { classes, rate, codebook, origin: { featureType: 'imported' }, splits };
}

function statedLimit(numClasses: number | undefined, dictionary: string | undefined): ClassLimit | undefined {
  if (numClasses === undefined) return dictionary ? dictionaryLimit(dictionary) : undefined;
  return { classes: numClasses, reason: `--num-classes ${numClasses} allows 0 to ${numClasses - 1}. Raise it.` };
}

async function copySplit(
  folder: string,
  split: Split,
  file: ForeignFile & { fingerprint: string },
  rate: LabelRate,
  limit: ClassLimit,
  monitor: Monitor,
): Promise<SplitRecord> {
  const source = sourceFingerprint(file.path);
  const writer = new LabelWriter(folder, split, limit.classes);
  try {
    const total = file.lengths.length;
    let [done, adjusted] = [0, 0];
    for (const line of readForeignLabels(file, rate, limit)) {
      writer.append(line.labels);
      if (line.adjusted) adjusted++;
      if (++done % LINES_BETWEEN_PAUSES > 0 && done < total) continue;
      monitor.report({ type: 'progress', task: `Importing ${split} labels`, done, total, unit: 'lines' });
      await stopIfAsked(monitor);
    }
    if (adjusted > 0) {
      const message = `${file.path}: cut or padded ${formatCount(adjusted, 'line')} by up to 0.1 s to fit the audio.`;
      monitor.report({ type: 'note', message });
    }
    return { ...writer.commit(file.fingerprint), source };
  } finally {
    writer.discard();
  }
}

/** The originals may be gone, since the copy is all that training needs. They may not have become other labels. */
function refuseChangedSources(folder: string, { splits }: LabelRecord, sources: PreparedLabels): void {
  for (const split of SPLITS) {
    const [path, { source }] = [sources[split], splits[split]];
    if (source !== undefined && existsSync(path) && sourceFingerprint(path) !== source) {
      throw unusableLabels(folder, `${path} has changed since it was imported.`);
    }
  }
}

/** Of a file's size and start only, since every run checks it, and the file may take minutes to read. */
function sourceFingerprint(path: string): string {
  const start = bytesOfFile(path, SOURCE_BYTES_COMPARED);
  return fingerprintOf(`${statSync(path).size}\n`, start);
}
