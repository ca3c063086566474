// Word and character error rates of a fine-tuned model on a transcribed set.

import { basename } from 'node:path';
import { type DecodeOptions, textOf, withDefaults } from '../../decode/index.js';
import type { Weights } from '../../decode/tune.js';
import type { Context } from '../../engine/context.js';
import { type ErrorStatistics, errorStatistics } from '../../evaluate/error-statistics.js';
import type { TrainedOn } from '../../evaluate/trained-on.js';
import { tsvLine } from '../../formats/tsv.js';
import { normalizeText } from '../../model/vocabulary.js';
import type { ScoreOptions } from '../../settings/evaluate.js';
import { PretrainError } from '../../support/errors.js';
import { formatCount } from '../../support/format.js';
import { layout } from '../../support/layout.js';
import { beginsWith, type Kind, openNamedOutput } from '../../support/outputs.js';
import { checkTrainedOn, scoredLineage } from '../evaluate/trained-on.js';
import { filesBehind } from '../experiment-files.js';
import { type Failure, listTranscribedInputs, listValidationInputs } from './audio-inputs.js';
import { listenToEach, openDecoding, type Spoken, withRecogniser, wordsIn } from './listen.js';
import type { Recogniser } from './recogniser.js';
import { tuneOnSample } from './transcribe-tune.js';

const HEARD: Kind = { name: 'a table that evaluate wrote', is: beginsWith(/^path\treference\thypothesis\t/) };

export interface RecognitionScores extends ErrorStatistics {
  model: string;
  /** Those with no audio, no transcript, or audio that cannot be read. */
  leftOut: number;
  /** Those of them that are missing or cannot be read. */
  failed?: Failure[];
  /** In a few words. Absent for greedy decoding. */
  decoding?: string;
  /** What `tuneLm` found. */
  tuned?: Weights;
  /** Absent if the model is not known to have been trained on any of the audio. */
  trainedOn?: TrainedOn;
}

/** Both the transcripts and the model's text are first normalised by the model's own rules. */
export async function scoreRecognition(options: ScoreOptions, context: Context): Promise<RecognitionScores> {
  const { expDir = 'exp', checkpoint = expDir, transcripts, output, overwrite } = options;
  const {
    inputs,
    leftOut,
    failed: unlisted = [],
  } = transcripts === undefined
    ? listValidationInputs(expDir)
    : await listTranscribedInputs(transcripts, expDir, context, options.tier);
  const read = (): (string | undefined)[] => [
    transcripts,
    options.lm,
    ...inputs.map(({ file }) => file),
    ...filesBehind(checkpoint, expDir),
  ];
  // Opened first, so that a place that cannot be written to costs no computing.
  const table =
    output === undefined ? undefined : openNamedOutput(output, HEARD, { flag: '--output', overwrite, inputs: read() });
  try {
    return await withRecogniser({ ...options, checkpoint }, context, async (model) => {
      const { heard, tuned, unread } = await hearAll(inputs, model, options, context);
      if (heard.size === 0) {
        throw new PretrainError('None of the audio could be read, so there is nothing to score. Check its paths.');
      }
      const pairs = inputs
        .filter((input) => heard.has(input))
        .map((input) => ({
          ...input,
          reference: normalizeText(input.text, model.vocabulary),
          hypothesis: normalizeText(heard.get(input) as string, model.vocabulary),
        }));
      const statistics = errorStatistics(pairs);
      table?.write(tsvLine(['path', 'reference', 'hypothesis', 'word_errors', 'character_errors']));
      for (const [i, { wordErrors, characterErrors }] of statistics.perUtterance.entries()) {
        table?.write(tsvLine([pairs[i].path, pairs[i].reference, pairs[i].hypothesis, wordErrors, characterErrors]));
      }
      table?.commit();
      const lineage = await scoredLineage({ ...options, checkpoint }, [layout.run(expDir, 'finetune')], context);
      const trainedOn = await checkTrainedOn(lineage, pairs, model.source, context);
      if (tuned) {
        const message =
          'The weights were tuned on this set, so its scores flatter them. Give them as flags for a test set.';
        context.report({ type: 'note', message });
      }
      const decoding = describe({ ...options, ...tuned });
      const failed = [...unlisted, ...unread];
      return {
        model: model.source,
        ...statistics,
        leftOut: leftOut + inputs.length - heard.size,
        ...(failed.length > 0 && { failed }),
        ...(decoding && { decoding }),
        ...(tuned && { tuned }),
        ...(trainedOn && { trainedOn }),
      };
    });
  } finally {
    table?.discard();
  }
}

/** The model runs once over each input, whether or not it is in the sample for tuning. */
async function hearAll(
  inputs: readonly Spoken[],
  model: Recogniser,
  options: ScoreOptions,
  context: Context,
): Promise<{ heard: Map<Spoken, string>; tuned?: Weights; unread: Failure[] }> {
  const given = await openDecoding(options, context);
  const sample = options.tuneLm ? await tuneOnSample(inputs, model, given, context) : undefined;
  const [heard, decoding] = [sample?.heard ?? new Map<Spoken, string>(), { ...given, ...sample?.weights }];
  const rest = inputs.filter((input) => !heard.has(input) && !sample?.unreadable.has(input.path));
  const unread = Array.from(sample?.unreadable ?? [], (audio) => ({ audio, reason: 'it cannot be read' }));
  if (rest.length > 0) {
    const before = heard.size;
    const { times, failed } = await listenToEach('Transcribing', rest, model, context, async (input, logits) => {
      heard.set(input, textOf(await wordsIn(logits, model.vocabulary, decoding)));
    });
    for (const failure of failed) unread.push(failure);
    const message = `Transcribed ${formatCount(heard.size - before, 'file')} with ${model.source}: ${times}.`;
    context.report({ type: 'note', message });
  }
  return { heard, tuned: sample?.weights, unread };
}

function describe(options: DecodeOptions<string>): string {
  const { lm, hotwords = [] } = options;
  const { beamSize, lmWeight, wordScore } = withDefaults(options);
  const parts = [
    lm !== undefined && `${basename(lm)}, weight ${lmWeight}, word score ${wordScore}`,
    hotwords.length > 0 && formatCount(hotwords.length, 'hotword'),
  ].filter(Boolean);
  return parts.length > 0 || options.beamSize ? [...parts, `beam ${beamSize}`].join(', ') : '';
}
