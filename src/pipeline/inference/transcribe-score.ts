// Word and character error rates of a fine-tuned model on a transcribed set.

import { basename } from 'node:path';
import { type DecodeOptions, textOf, withDefaults } from '../../decode/index.js';
import type { Weights } from '../../decode/tune.js';
import type { Context } from '../../engine/context.js';
import { type ErrorStatistics, errorStatistics } from '../../evaluate/error-statistics.js';
import { normalizeText } from '../../model/vocabulary.js';
import type { ScoreOptions } from '../../settings/evaluate.js';
import { formatCount } from '../../support/format.js';
import { type SetScores, scoreSet } from '../evaluate/score-set.js';
import { type Failure, listTranscribedInputs, listValidationInputs, type Spoken } from './audio-inputs.js';
import { listenToEach, openDecoding, withRecogniser, wordsIn } from './listen.js';
import type { Recogniser } from './recogniser.js';
import { tuneOnSample } from './transcribe-tune.js';

export interface RecognitionScores extends ErrorStatistics, SetScores {
  /** In a few words. Absent for greedy decoding. */
  decoding?: string;
  /** What `tuneLm` found. */
  tuned?: Weights;
}

/** Both the transcripts and the model's text are first normalised by the model's own rules. */
export async function scoreRecognition(options: ScoreOptions, context: Context): Promise<RecognitionScores> {
  const { expDir = 'exp', transcripts, tier, lm } = options;
  const set =
    transcripts === undefined
      ? listValidationInputs(expDir)
      : await listTranscribedInputs(transcripts, expDir, context, tier);
  return scoreSet(set, options, context, {
    headings: ['hypothesis', 'word_errors', 'character_errors'],
    sources: [transcripts, lm],
    score: (checkpoint) =>
      withRecogniser({ ...options, checkpoint }, context, async (model) => {
        const { heard, tuned, unread } = await hearAll(set.inputs, model, options, context);
        const inputs = set.inputs.filter((input) => heard.has(input));
        const pairs = inputs.map((input) => ({
          name: input.name,
          reference: normalizeText(input.text, model.vocabulary),
          hypothesis: normalizeText(heard.get(input) as string, model.vocabulary),
        }));
        const statistics = errorStatistics(pairs);
        const rows = new Map<Spoken, (string | number)[]>();
        for (const [i, { wordErrors, characterErrors }] of statistics.perUtterance.entries())
          rows.set(inputs[i], [pairs[i].reference, pairs[i].hypothesis, wordErrors, characterErrors]);
        const message =
          'The weights were tuned on this set, so its scores flatter them. Give them as flags for a test set.';
        if (tuned) context.report({ type: 'note', message });
        const decoding = describe({ ...options, ...tuned });
        const scores = { ...statistics, ...(decoding && { decoding }), ...(tuned && { tuned }) };
        return { model: model.source, scores, rows, failed: unread };
      }),
  });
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
    const { times, failed } = await listenToEach('Transcribing', rest, context, async (input, { logits }) => {
      heard.set(input, textOf(await wordsIn(logits(model), model.vocabulary, decoding)));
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
