import type { Manifest } from '../../data/manifest.js';
import { openLabels } from '../../labels/label-files.js';
import { describeMfcc } from '../../labels/origin.js';
import { type LabelRecord, readLabelRecord } from '../../labels/record.js';
import type { Monitor } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { SPLITS, type Split } from '../../support/layout.js';

export interface LabelSummary extends Pick<LabelRecord, 'classes' | 'rate' | 'codebook' | 'origin'> {
  folder: string;
  /** Whether they were finished before this call. */
  reused: boolean;
  /** How many labels the training split has, and how many classes they use. */
  trainLabels: number;
  usedClasses: number;
  /** The utterances that could not be read. */
  unlabelled: number;
}

/** Checks finished labels against their manifests, and says what they are. */
export function summarizeLabels(
  folder: string,
  manifests: Record<Split, Manifest>,
  reused: boolean,
  monitor: Monitor,
): LabelSummary {
  for (const split of SPLITS) openLabels(folder, split, manifests[split]).close();
  const record = readLabelRecord(folder) as LabelRecord;
  const { classes, rate, codebook, origin, splits } = record;
  const trainLabels = splits.train.counts.reduce((sum, count) => sum + count, 0);
  const usedClasses = splits.train.counts.filter((count) => count > 0).length;
  const unlabelled = splits.train.unlabelled.length + splits.valid.unlabelled.length;

  const what = `${formatCount(classes, 'class')} at ${rate} Hz, ${describeOrigin(record)}`;
  const audio = `${formatDuration(trainLabels / rate)} of training audio`;
  monitor.report({ type: 'note', message: `Labels${reused ? ', already made' : ''}: ${what}, for ${audio}.` });
  const warn = (message: string): void => monitor.report({ type: 'warning', message });
  if (unlabelled > 0) {
    warn(`Left out, since their audio could not be read for labelling: ${formatCount(unlabelled, 'utterance')}.`);
  }
  if (usedClasses < classes / 2) {
    warn(`The labels use only ${usedClasses} of ${classes} classes. Check the audio, the features and --num-classes.`);
  }
  return { folder, classes, rate, codebook, origin, reused, trainLabels, usedClasses, unlabelled };
}

function describeOrigin({ origin, checkpoint }: LabelRecord): string {
  if (origin.featureType === 'imported') return 'imported';
  if (origin.featureType === 'mfcc') return `from ${describeMfcc(origin)}`;
  return `from layer ${origin.layer} of ${checkpoint?.folder ?? checkpoint?.reference}`;
}
