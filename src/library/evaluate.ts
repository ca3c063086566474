// Scoring a model, and the report that shows the scores.

import { isAbsolute, relative, resolve } from 'node:path';
import { CLASSIFICATION_SCORES } from '../evaluate/classification.js';
import { RECOGNITION_SCORES } from '../evaluate/error-statistics.js';
import type { Evaluation } from '../evaluate/evaluation.js';
import type { ClassifierScores } from '../pipeline/evaluate/classifier.js';
import { storeForReport } from '../pipeline/evaluate/store.js';
import { hasModelToEvaluate, measureExperiment } from '../pipeline/evaluate.js';
import { engineOptionsFor } from '../pipeline/inference/onnx-model.js';
import type { RecognitionScores } from '../pipeline/inference/transcribe-score.js';
import { type Control, compute, monitorOf } from '../pipeline/process/compute.js';
import * as report from '../pipeline/report.js';
import { readOptions } from '../settings/check.js';
import {
  CLASSIFIER_SCORE_SETTINGS,
  type ClassifierScoreOptions,
  type EvaluateOptions,
  LAYER_SCORE_SETTINGS,
  RECOGNITION_SCORE_SETTINGS,
  REPORT_SETTINGS,
  type ScoreOptions,
} from '../settings/evaluate.js';
import type { TypedOptions } from '../settings/table.js';
import { messageOf, PretrainError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';

/** A fine-tuned model's word and character error rates on a transcribed set. An experiment keeps them for its report. */
export async function evaluateRecognition(given: ScoreOptions, control: Control = {}): Promise<RecognitionScores> {
  const options = readOptions('evaluateRecognition', RECOGNITION_SCORE_SETTINGS, given);
  const stage = ['pipeline/inference/transcribe-score', 'scoreRecognition'] as const;
  const scores = await compute<RecognitionScores>(...stage, engineOptionsFor(options), control);
  await keepForReport(RECOGNITION_SCORES.write, scores, { ...options, set: options.transcripts }, monitorOf(control));
  return scores;
}

/** A classifier's accuracy and macro F1 on a labelled set. An experiment keeps them for its report. */
export async function evaluateClassifier(
  given: ClassifierScoreOptions,
  control: Control = {},
): Promise<ClassifierScores> {
  const options = readOptions('evaluateClassifier', CLASSIFIER_SCORE_SETTINGS, given);
  const stage = ['pipeline/evaluate/classifier', 'scoreClassifier'] as const;
  const scores = await compute<ClassifierScores>(...stage, engineOptionsFor(options), control);
  await keepForReport(CLASSIFICATION_SCORES.write, scores, { ...options, set: options.labelled }, monitorOf(control));
  return scores;
}

async function keepForReport<Scores extends { model: string; decoding?: string }>(
  write: (expDir: string, stored: Scores & { set?: string; system: string }) => void,
  scores: Scores,
  options: { checkpoint?: string; expDir?: string; set?: string; normalize?: boolean },
  monitor: Monitor,
): Promise<void> {
  const { checkpoint, expDir = checkpoint === undefined ? 'exp' : undefined, set, normalize } = options;
  if (expDir === undefined || !report.isExperiment(expDir)) return;
  const inside = relative(expDir, scores.model);
  const system = [
    inside.startsWith('..') || isAbsolute(inside) ? scores.model : inside,
    normalize !== undefined && (normalize ? 'normalised' : 'not normalised'),
    scores.decoding,
  ];
  const stored = { ...scores, failed: undefined, set: set && resolve(set), system: system.filter(Boolean).join(', ') };
  storeForReport(() => write(expDir, stored), monitor);
  await updateReport(expDir, monitor);
}

/** Scores an iteration's labels and each layer of its model, and brings the report up to date. */
export async function evaluateUnits(given: EvaluateOptions, control: Control = {}): Promise<Evaluation> {
  const options = readOptions('evaluateUnits', LAYER_SCORE_SETTINGS, given);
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
  await report.writeReport(expDir, monitor).catch((error) => {
    monitor.report({ type: 'warning', message: `The report is not brought up to date. ${messageOf(error)}` });
  });
}

/**
 * Writes an experiment's HTML report, by default as report.html in its folder, and gives the path. With `compareWith`,
 * the page is comparison.html, and lays those experiments over this one.
 */
export async function writeReport(options: TypedOptions<typeof REPORT_SETTINGS>): Promise<string> {
  const { expDir, compareWith = [], output, overwrite } = readOptions('writeReport', REPORT_SETTINGS, options);
  return report.writePage([expDir, ...compareWith], output, overwrite);
}
