// Speech to text with a fine-tuned model.

import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { findSpeech, LONG_RECORDING, type Span } from '../../audio/speech.js';
import { keepOwnDraft } from '../../data/sources/annotations/own-drafts.js';
import { FORMATS, type FormatName } from '../../decode/formats.js';
import { textOf, type Word } from '../../decode/index.js';
import type { Context } from '../../engine/context.js';
import type { TranscribeOptions } from '../../settings/inference.js';
import { PretrainError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { lineageOf } from '../lineage.js';
import { type AudioInput, listAudio, namedFiles, recordingPath } from './audio-inputs.js';
import { type Earlier, findEarlier } from './earlier-annotations.js';
import { type Listening, listenToEach, openDecoding, withRecogniser, wordsIn } from './listen.js';
import { without } from './stretches.js';
import { type Heard, later } from './tiers.js';
import { besideAudio, openTimedOutput, outputFile, type Transcript, whereWritten } from './timed-output.js';
import { openJournal } from './transcribe-journal.js';

export interface TranscribeResult {
  /** In the order of the audio. They have `words` in any format but text. */
  files: { audio: string; text: string; words?: Word[] }[];
  /** Files and shards that are missing or could not be read. The others are transcribed all the same. */
  failed: { audio: string; reason: string }[];
}

/** An input's length, and the stretches of it that are heard. */
type Plan = Omit<Transcript, 'stretches'> & { spans: Span[] };

/** Each transcript is written or reported as soon as it is made. As text, an event is the path, a tab, the text. */
export async function transcribeAudio(options: TranscribeOptions, context: Context): Promise<TranscribeResult> {
  const { format = 'text', audio, tier, lm } = options;
  const [request, segments] = [{ ...options, format }, options.segments ?? undefined];
  const { inputs, failed: unlisted } = await listAudio(audio, context, { segments });
  const { extension, hasTiers } = FORMATS[format];
  const earlier =
    hasTiers && tier !== null
      ? await findEarlier(inputs, { audio, tier, extension, outputOf: (input) => outputFile(request, input) }, context)
      : new Map<string, Earlier>();
  const earlierOf = (input: AudioInput): Earlier | undefined => earlier.get(resolve(recordingPath(input)));
  const output = openTimedOutput(request, inputs, [...namedFiles(audio), lm, segments], context, {
    originalOf: (input) => earlierOf(input)?.original,
    onDraft: draftKeeper(request, context),
  });

  return withRecogniser(options, context, async (model) => {
    const [decoding, journal] = [await openDecoding(options, context), await openJournal(options, model)];
    const files: TranscribeResult['files'] = [];
    const cuts = (input: AudioInput): boolean => !input.segment && options.segments !== null;
    const spansOf = (input: AudioInput, { spans }: Plan): Span[] =>
      input.segment ? spans : without(spans, earlierOf(input)?.covered ?? []);
    const planKey = (input: AudioInput): unknown => [cuts(input), Boolean(earlierOf(input)?.covered.length)];
    const finish = (input: AudioInput, plan: Plan, stretches: Heard[]) => (): void => {
      output.write(input, { ...plan, stretches });
      const words = stretches.flatMap((stretch) => stretch.words);
      files.push({ audio: input.path, text: textOf(words), ...(format !== 'text' && { words }) });
    };

    async function planFor(input: AudioInput, { audio: source }: Listening): Promise<Plan> {
      const { samples, recordingSamples = samples } = source;
      const isCut = cuts(input) && (samples > LONG_RECORDING || earlierOf(input)?.covered.length);
      const speech = isCut ? await findSpeech(source, input.path, context) : undefined;
      return { samples, recordingSamples, spans: speech ?? [{ start: 0, end: samples }] };
    }
    async function hear(input: AudioInput, listening: Listening): Promise<() => void> {
      const plan =
        journal.recall<Plan>(input, planKey(input)) ??
        journal.keep(input, planKey(input), await planFor(input, listening));
      const stretches: Heard[] = [];
      for (const span of spansOf(input, plan)) {
        const known = journal.recall<Heard>(input, span);
        const words = known ? [] : await wordsIn(listening.logits(model, span), model.vocabulary, decoding);
        const heard = { start: 0, end: (span.end - span.start) / SAMPLE_RATE, words };
        stretches.push(known ?? journal.keep(input, span, later(heard, span.start)));
      }
      return finish(input, plan, stretches);
    }
    /** A recording that was finished need not even be decoded. */
    function recall(input: AudioInput): (() => void) | undefined {
      const plan = journal.recall<Plan>(input, planKey(input));
      const stretches = plan && spansOf(input, plan).map((span) => journal.recall<Heard>(input, span));
      return stretches?.every((heard) => heard !== undefined) ? finish(input, plan as Plan, stretches) : undefined;
    }

    if (inputs.some((input) => journal.recall(input, planKey(input))))
      context.report({ type: 'note', message: 'Continuing where an earlier call stopped.' });
    const { failed, times } = await listenToEach('Transcribing', inputs, context, hear, recall);
    output.finish();
    journal.remove();
    const message = `Transcribed ${formatCount(files.length, 'file')} with ${model.source}: ${times}.${whereWritten(options)}`;
    context.report({ type: 'note', message });
    return { files, failed: [...unlisted, ...failed] };
  });
}

/** Leaves drafts that can lose their mark, or have none, with the experiment that the model lies in. */
function draftKeeper(
  { checkpoint, format }: { checkpoint: string; format: FormatName },
  monitor: Monitor,
): (subject: AudioInput, content: string) => void {
  let run = ['text', 'srt', 'vtt'].includes(format) ? lineageOf(checkpoint, {}, monitor)?.home : undefined;
  return (subject, content) => {
    const [recording, isText] = [recordingPath(subject), format === 'text'];
    // A transcript that was there first stays a person's, even if the model writes the same.
    if (!run || (isText && (subject.segment || existsSync(besideAudio(recording, '.txt'))))) return;
    try {
      keepOwnDraft(dirname(run), recording, content, isText);
    } catch (error) {
      if (!(error instanceof PretrainError)) throw error;
      const message = `The experiment will not know copies of these drafts from transcripts. ${error.message}`;
      monitor.report({ type: 'warning', message });
      run = undefined;
    }
  };
}
