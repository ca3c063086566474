// The audio of an experiment that is scored, with its alignments.
import { demoAlignments } from '../../data/corpus/demo.js';
import type { Manifest } from '../../data/manifest.js';
import { readSnapshot } from '../../data/manifest-snapshot.js';
import { type Alignments, phonesWarning, readAlignments } from '../../evaluate/alignments.js';
import { Sample } from '../../evaluate/sample.js';
import type { Labels } from '../../labels/label-files.js';
import { EVALUATE_DEFAULTS, type EvaluateOptions } from '../../settings/evaluate.js';
import type { Monitor } from '../../support/events.js';
import type { Split } from '../../support/layout.js';

export function sampleFor(
  options: EvaluateOptions,
  manifests: Record<Split, Manifest>,
  monitor: Monitor,
  labels?: Record<Split, Labels>,
): Sample {
  const { maxMinutes = EVALUATE_DEFAULTS.maxMinutes, seed = EVALUATE_DEFAULTS.seed } = options;
  const alignments = alignmentsOf(options);
  const sample = new Sample(manifests, { seconds: 60 * maxMinutes, seed, alignments, labels });
  const message =
    alignments &&
    phonesWarning(
      alignments,
      sample.clips.map(({ phones = [] }) => phones),
    );
  if (message) monitor.report({ type: 'warning', message });
  return sample;
}

function alignmentsOf({ expDir, phones }: { expDir: string; phones?: string }): Alignments | undefined {
  const path = phones ?? (readSnapshot(expDir).dataset === 'demo' ? demoAlignments(expDir) : undefined);
  return path === undefined ? undefined : readAlignments(path);
}
