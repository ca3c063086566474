// The stages that use a finished model. Each runs in a computing process of its own.
import type { EngineOptions } from '../engine/choose.js';
import type { Evaluation } from '../evaluate/evaluation.js';
import { checkExportOptions, type ExportOptions, type ExportResult } from '../export/options.js';
import { type EvaluateOptions, evaluateExperiment, hasModelToEvaluate } from '../pipeline/evaluate.js';
import type { ExtractOptions, ExtractResult } from '../pipeline/inference/extract.js';
import type { TranscribeOptions, TranscribeResult } from '../pipeline/inference/transcribe.js';
import type { RecognitionScores, ScoreOptions } from '../pipeline/inference/transcribe-score.js';
import { type Control, compute, monitorOf } from '../pipeline/process/compute.js';
import * as report from '../pipeline/report.js';
import { messageOf } from '../support/errors.js';

/** Where to compute. */
export type ComputeOptions = Pick<EngineOptions, 'engine' | 'device' | 'threads' | 'cacheDir' | 'libtorch'>;

/** Writes a model as ONNX, as a Hugging Face folder, or for torchaudio. */
export async function exportModel(options: ExportOptions & ComputeOptions, control?: Control): Promise<ExportResult> {
  checkExportOptions(options);
  return compute('pipeline/export', 'exportModel', options, control);
}

/** Writes a layer's features as NAME.npy, or units as NAME.km, for each audio file. */
export function extract(options: ExtractOptions & ComputeOptions, control?: Control): Promise<ExtractResult> {
  return compute('pipeline/inference/extract', 'extractFeatures', options, control);
}

/** The text that a fine-tuned model hears in each audio file. */
export function transcribe(options: TranscribeOptions & ComputeOptions, control?: Control): Promise<TranscribeResult> {
  return compute('pipeline/inference/transcribe', 'transcribeAudio', options, control);
}

/** A fine-tuned model's word and character error rates on a transcribed set. */
export function evaluateRecognition(
  options: ScoreOptions & ComputeOptions,
  control?: Control,
): Promise<RecognitionScores> {
  return compute('pipeline/inference/transcribe-score', 'scoreRecognition', options, control);
}

/** Scores an iteration's labels and each layer of its model, and brings the report up to date. */
export async function evaluateUnits(
  options: EvaluateOptions & ComputeOptions & { labelsOnly?: boolean },
  control: Control = {},
): Promise<Evaluation> {
  const monitor = monitorOf(control);
  const withLayers = !options.labelsOnly && hasModelToEvaluate(options);
  const scores = withLayers
    ? await compute<Evaluation>('pipeline/evaluate', 'evaluateExperiment', options, control)
    : await evaluateExperiment(options, monitor);
  if (!withLayers && !options.labelsOnly) {
    monitor.report({ type: 'note', message: 'There is no checkpoint yet, so only the labels are scored.' });
  }
  await writeReport({ expDir: options.expDir }).catch((error) => {
    monitor.report({ type: 'warning', message: `The report is not brought up to date. ${messageOf(error)}` });
  });
  return scores;
}

/** Writes an experiment's HTML report, by default as report.html in its folder, and gives the path. */
export function writeReport({ expDir, output }: { expDir: string; output?: string }): Promise<string> {
  return report.writeReport(expDir, output);
}
