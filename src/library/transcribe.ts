// Speech to timed text: transcribing, aligning, and the language models that help.

import { FORMATS } from '../decode/formats.js';
import type { AlignResult } from '../pipeline/inference/align.js';
import { withPipesSaved } from '../pipeline/inference/audio-inputs.js';
import { engineOptionsFor } from '../pipeline/inference/onnx-model.js';
import type { TranscribeResult } from '../pipeline/inference/transcribe.js';
import * as ngrams from '../pipeline/language-model.js';
import { type Control, compute, monitorOf } from '../pipeline/process/compute.js';
import { readOptions } from '../settings/check.js';
import {
  ALIGN_SETTINGS,
  type AlignOptions,
  LANGUAGE_MODEL_SETTINGS,
  type LanguageModelOptions,
  TRANSCRIBE_SETTINGS,
  type TranscribeOptions,
} from '../settings/inference.js';
import { UsageError } from '../support/errors.js';

/** The text that a fine-tuned model hears in each audio file. */
export async function transcribe(given: TranscribeOptions, control?: Control): Promise<TranscribeResult> {
  const options = readOptions('transcribe', TRANSCRIBE_SETTINGS, given);
  if (options.tier && !FORMATS[options.format ?? 'text'].hasTiers)
    throw new UsageError('--tier is for drafts. Add --format eaf or textgrid, or leave it out.');
  return withPipesSaved(options.audio, (audio) =>
    compute('pipeline/inference/transcribe', 'transcribeAudio', engineOptionsFor({ ...options, audio }), control),
  );
}

/** The times of the words of each audio file's known transcript. */
export async function align(given: AlignOptions, control?: Control): Promise<AlignResult> {
  const options = readOptions('align', ALIGN_SETTINGS, given);
  return compute('pipeline/inference/align', 'alignAudio', engineOptionsFor(options), control);
}

/** Writes an n-gram model of some text as an ARPA file. It computes in this process. */
export async function buildLanguageModel(
  given: LanguageModelOptions,
  control: Control = {},
): Promise<ngrams.LanguageModelResult> {
  const options = readOptions('buildLanguageModel', LANGUAGE_MODEL_SETTINGS, given);
  return ngrams.buildLanguageModel(options, monitorOf(control));
}
