// Scoring a model, and the report that shows the scores.
import type { Evaluation } from '../evaluate/evaluation.js';
import { MAX_CLASSES } from '../labels/record.js';
import { type EvaluateOptions, MEASURES } from '../pipeline/evaluate/options.js';
import { hasModelToEvaluate, measureExperiment } from '../pipeline/evaluate.js';
import { type Control, compute, monitorOf } from '../pipeline/process/compute.js';
import * as report from '../pipeline/report.js';
import * as is from '../settings/values.js';
import { messageOf, PretrainError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import type { ComputeOptions } from './inference.js';
import { COMPUTE_KINDS, checkCall, OPEN_KINDS, PATH, PATHS, SEED } from './options.js';

const SCORING_KINDS = { expDir: PATH, checkpoint: PATH, transcripts: PATH, ...OPEN_KINDS, ...COMPUTE_KINDS };

/** Scores an iteration's labels and each layer of its model, and brings the report up to date. */
export async function evaluateUnits(
  options: EvaluateOptions & ComputeOptions & { labelsOnly?: boolean },
  control: Control = {},
): Promise<Evaluation> {
  const kinds = {
    ...{ iteration: is.whole(1), phones: PATH, abxItems: PATH, labelsOnly: is.toggle },
    ...{ numClasses: is.whole(2, MAX_CLASSES), maxMinutes: is.positive, seed: SEED },
    measures: is.several(is.choice(MEASURES), 'list'),
  };
  checkCall('evaluateUnits', options, { ...kinds, ...SCORING_KINDS }, 'expDir');
  const { expDir, labelsOnly, measures, abxItems, transcripts } = options;
  const monitor = monitorOf(control);
  const withLayers = !labelsOnly && hasModelToEvaluate(options);
  if (!withLayers && (abxItems || transcripts || measures?.some((measure) => measure !== 'units'))) {
    throw new PretrainError(
      `The probes and ABX need a model's layers. Train in ${expDir}, or name a model with --checkpoint.`,
    );
  }
  const scores = withLayers
    ? await compute<Evaluation>('pipeline/evaluate', 'measureExperiment', options, control)
    : await measureExperiment(options, monitor);
  if (!withLayers && !labelsOnly) {
    monitor.report({ type: 'note', message: 'There is no checkpoint yet, so only the labels are scored.' });
  }
  await updateReport(expDir, monitor);
  return scores;
}

async function updateReport(expDir: string, monitor: Monitor): Promise<void> {
  await report.writeReport(expDir).catch((error) => {
    monitor.report({ type: 'warning', message: `The report is not brought up to date. ${messageOf(error)}` });
  });
}

/**
 * Writes an experiment's HTML report, by default as report.html in its folder, and gives the path. With `compareWith`,
 * the page is comparison.html, and lays those experiments over this one.
 */
export async function writeReport(options: {
  expDir: string;
  compareWith?: string[];
  output?: string;
}): Promise<string> {
  checkCall('writeReport', options, { expDir: PATH, compareWith: PATHS, output: PATH }, 'expDir');
  const { expDir, compareWith = [], output } = options;
  return compareWith.length > 0
    ? report.writeComparison([expDir, ...compareWith], output)
    : report.writeReport(expDir, output);
}
