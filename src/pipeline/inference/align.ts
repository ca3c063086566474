// Puts times on known transcripts.

import { existsSync } from 'node:fs';
import { namedAsAudio } from '../../data/sources/folder.js';
import { isFolder } from '../../data/sources/list.js';
import { Aligner, type Alignment } from '../../decode/align.js';
import type { Word } from '../../decode/index.js';
import { meanConfidence, secondsAt } from '../../decode/words.js';
import type { Context } from '../../engine/context.js';
import type { Vocabulary } from '../../model/vocabulary.js';
import type { AlignOptions } from '../../settings/inference.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount, formatDuration, formatSome } from '../../support/format.js';
import { frameCount, SAMPLE_RATE } from '../../support/frames.js';
import { readText } from '../../support/text.js';
import { filesBehind } from '../experiment-files.js';
import { type SegmentCounts, SegmentTable } from './align-segments.js';
import { listAudioInputs, listTranscribedInputs, type Spoken } from './audio-inputs.js';
import { listenToEach, withRecogniser } from './listen.js';
import { besideAudio, openTimedOutput, whereWritten } from './timed-output.js';

/** Below this mean confidence, a transcript is more likely another recording's than this one's. */
const DOUBTFUL = 0.15;
const TEXT_ENDINGS = ['.txt', '.lab'];

export interface AlignResult {
  /** `unsaidLines` are the lines of the transcript, from 1, that the recording lacks. */
  files: { audio: string; words: Word[]; unsaidLines: number[] }[];
  /** Files that could not be read, or do not hold their transcript. The others are aligned all the same. */
  failed: { audio: string; reason: string }[];
  segments?: SegmentCounts;
}

export async function alignAudio(options: AlignOptions, context: Context): Promise<AlignResult> {
  const { output, segmentsOutput } = options;
  const { inputs, sources, failed: unlisted } = await listSpoken(options, context);
  const onlySegments = segmentsOutput !== undefined && output === undefined && options.format === undefined;
  const timed = onlySegments
    ? undefined
    : openTimedOutput({ ...options, format: options.format ?? 'textgrid' }, inputs, sources, context);
  const table =
    segmentsOutput === undefined
      ? undefined
      : new SegmentTable(segmentsOutput, options, inputs, [...sources, ...filesBehind(options.checkpoint)]);
  try {
    return await withRecogniser(options, context, async (model) => {
      const result: AlignResult = { files: [], failed: [] };
      const { failed, times } = await listenToEach('Aligning', inputs, context, async (input, { audio, logits }) => {
        const { samples, recordingSamples = samples } = audio;
        const warn = (problem: string): void =>
          context.report({ type: 'warning', message: `${input.path}: ${problem}` });
        const aligned = await alignOne(input.text, logits(model), samples, model.vocabulary, warn);
        if (typeof aligned === 'string') {
          warn(`${aligned}. Check that the two belong together.`);
          return () => result.failed.push({ audio: input.path, reason: aligned });
        }
        return () => {
          const stretches = [{ start: 0, end: samples / SAMPLE_RATE, words: aligned.words }];
          timed?.write(input, { stretches, samples, recordingSamples });
          table?.add(input, aligned, samples);
          result.files.push({ audio: input.path, words: aligned.words, unsaidLines: aligned.unsaidLines });
        };
      });
      timed?.finish();
      const note = (message: string): void => context.report({ type: 'note', message });
      note(
        `Aligned ${formatCount(result.files.length, 'file')} with ${model.source}: ${times}.${whereWritten(options)}`,
      );
      if (table && result.files.length > 0) {
        table.file.commit();
        const { written, seconds, leftOut } = table.counts;
        const rest =
          leftOut > 0
            ? ` Left out ${formatCount(leftOut)} whose confidence is under --min-confidence, or that have a word which cannot be spelt.`
            : '';
        note(
          `Wrote ${formatCount(written, 'segment')}, ${formatDuration(seconds)} in all, to ${segmentsOutput}.${rest}`,
        );
        result.segments = table.counts;
      }
      return { ...result, failed: [...unlisted, ...failed, ...result.failed] };
    });
  } finally {
    table?.file.discard();
  }
}

/** The alignment, or why there is none. */
async function alignOne(
  text: string,
  logits: AsyncIterable<Float32Array>,
  samples: number,
  vocabulary: Vocabulary,
  warn: (problem: string) => void,
): Promise<(Alignment & { unsaidLines: number[] }) | string> {
  const aligner = new Aligner(vocabulary, text.split('\n'));
  const { framesNeeded, unspelt } = aligner;
  if (framesNeeded === 0) return 'its transcript has no word that the model can spell';
  if (framesNeeded > frameCount(samples)) {
    const [length, least] = [samples / SAMPLE_RATE, secondsAt(framesNeeded)].map(formatDuration);
    return `it lasts ${length}, which cannot hold its transcript: that takes at least ${least}`;
  }
  for await (const window of logits) aligner.push(window);
  const alignment = aligner.finish();
  if (!alignment) return 'it ends before its transcript does';
  const { words } = alignment;
  if (words.length === 0) return 'no line of its transcript is heard in it';

  const unsaidLines = alignment.unsaid.map((index) => index + 1);
  if (unsaidLines.length > 0) {
    warn(
      `left out ${formatCount(unsaidLines.length, 'line')} of its transcript, not heard in it: ${formatSome(unsaidLines, 10)}.`,
    );
  }
  if (unspelt.length > 0) {
    warn(`the model cannot spell ${formatSome([...new Set(unspelt)], 10)}. For exact times, write each as it is said.`);
  }
  const confidence = meanConfidence(words);
  if (confidence < DOUBTFUL) {
    warn(`the words' mean confidence is only ${confidence.toFixed(2)}. Check that this is its transcript.`);
  }
  return { ...alignment, unsaidLines };
}

/** `sources` are the files that hold the transcripts, where they are known. */
async function listSpoken(
  { audio, text, tier }: AlignOptions,
  monitor: Monitor,
): Promise<{ inputs: Spoken[]; sources: string[]; failed: AlignResult['failed'] }> {
  const failed: AlignResult['failed'][] = [];
  const [lists, sources]: [Spoken[][], string[]] = [[], []];
  for (const path of audio) {
    if (text === undefined && (isFolder(path) || !namedAsAudio(path))) {
      const listed = await listTranscribedInputs(path, 'exp', monitor, tier);
      lists.push(listed.inputs);
      failed.push(listed.failed ?? []);
      if (!isFolder(path)) sources.push(path);
      continue;
    }
    const inputs = await listAudioInputs([path], monitor);
    if (text !== undefined && audio.length * inputs.length > 1) {
      throw new UsageError('--text is for one recording. For several, put NAME.txt beside each, or name a table.');
    }
    const beside = TEXT_ENDINGS.map((ending) => besideAudio(path, ending));
    const source = text ?? beside.find(existsSync);
    if (source === undefined)
      throw new UsageError(`${path} has no ${beside[0]} beside it. Name its transcript with --text.`);
    lists.push([{ ...inputs[0], text: readText(source) }]);
    sources.push(source);
  }
  return { inputs: lists.flat(), sources, failed: failed.flat() };
}
