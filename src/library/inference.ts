// The stages that use a finished model. Each runs in a computing process of its own.
import type { EngineOptions } from '../engine/choose.js';
import type { Evaluation } from '../evaluate/evaluation.js';
import { checkExportOptions, EXPORT_FORMATS, type ExportOptions, type ExportResult } from '../export/options.js';
import { MAX_CLASSES } from '../labels/record.js';
import { type EvaluateOptions, evaluateExperiment, hasModelToEvaluate } from '../pipeline/evaluate.js';
import type { TranscribeOptions, TranscribeResult } from '../pipeline/inference/transcribe.js';
import type { RecognitionScores, ScoreOptions } from '../pipeline/inference/transcribe-score.js';
import { type Control, compute, monitorOf } from '../pipeline/process/compute.js';
import * as report from '../pipeline/report.js';
import * as is from '../settings/values.js';
import { messageOf } from '../support/errors.js';
import { COMPUTE_KINDS, checkCall, OPEN_KINDS, PATH, PATHS, SEED } from './options.js';

export { extract } from './extract.js';

/** Where to compute. */
export type ComputeOptions = Pick<EngineOptions, 'engine' | 'device' | 'threads' | 'cacheDir' | 'libtorch'>;

const MODEL_KINDS = { checkpoint: PATH, ...OPEN_KINDS, ...COMPUTE_KINDS };
const INFERENCE_KINDS = { ...MODEL_KINDS, pretrainingOnly: is.toggle };
const LAYER_KINDS = { layerIndex: is.whole(0), codebook: PATH };

/** Writes a model as ONNX, as a Hugging Face folder, or for torchaudio. */
export async function exportModel(options: ExportOptions & ComputeOptions, control?: Control): Promise<ExportResult> {
  const kinds = { format: is.choice(EXPORT_FORMATS), output: PATH, head: is.toggle, mask: is.toggle };
  const smaller = { quantize: is.choice(['int8', 'fp16']), layers: is.whole(1) };
  checkCall(
    'exportModel',
    options,
    { ...kinds, ...smaller, ...LAYER_KINDS, ...INFERENCE_KINDS },
    'checkpoint',
    'format',
    'output',
  );
  checkExportOptions(options);
  return compute('pipeline/export', 'exportModel', options, control);
}

/** The text that a fine-tuned model hears in each audio file. */
export async function transcribe(
  options: TranscribeOptions & ComputeOptions,
  control?: Control,
): Promise<TranscribeResult> {
  const given: Pick<TranscribeOptions, 'checkpoint' | 'audio'> = options;
  checkCall('transcribe', given, { audio: PATHS, ...INFERENCE_KINDS }, 'checkpoint', 'audio');
  return compute('pipeline/inference/transcribe', 'transcribeAudio', options, control);
}

/** A fine-tuned model's word and character error rates on a transcribed set. */
export async function evaluateRecognition(
  options: ScoreOptions & ComputeOptions,
  control?: Control,
): Promise<RecognitionScores> {
  const given: Pick<ScoreOptions, 'expDir' | 'transcripts' | 'output'> = options;
  checkCall('evaluateRecognition', given, { expDir: PATH, transcripts: PATH, output: PATH, ...INFERENCE_KINDS });
  return compute('pipeline/inference/transcribe-score', 'scoreRecognition', options, control);
}

/** Scores an iteration's labels and each layer of its model, and brings the report up to date. */
export async function evaluateUnits(
  options: EvaluateOptions & ComputeOptions & { labelsOnly?: boolean },
  control: Control = {},
): Promise<Evaluation> {
  const kinds = {
    ...{ expDir: PATH, iteration: is.whole(1), phones: PATH, labelsOnly: is.toggle },
    ...{ numClasses: is.whole(2, MAX_CLASSES), maxMinutes: is.positive, seed: SEED },
  };
  checkCall('evaluateUnits', options, { ...kinds, ...MODEL_KINDS }, 'expDir');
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
export async function writeReport(options: { expDir: string; output?: string }): Promise<string> {
  checkCall('writeReport', options, { expDir: PATH, output: PATH }, 'expDir');
  return report.writeReport(options.expDir, options.output);
}
