// What transcribing, aligning, classifying and scoring share: a model, run over each recording in turn.

import { BadAudioError } from '../../audio/audio-file.js';
import type { AudioSource } from '../../audio/read.js';
import type { Span } from '../../audio/speech.js';
import { createDecoder, type DecodeOptions, type Word } from '../../decode/index.js';
import type { Context } from '../../engine/context.js';
import type { Vocabulary } from '../../model/vocabulary.js';
import { planWindows } from '../../model/windows.js';
import { openLanguageModel } from '../../runtime/language-model-file.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatDuration } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { type AudioInput, byRecording, type Failure, openInput } from './audio-inputs.js';
import type { ModelOptions } from './onnx-model.js';
import { openRecogniser, type Recogniser } from './recogniser.js';

export async function withRecogniser<Result>(
  options: ModelOptions,
  context: Context,
  work: (model: Recogniser) => Promise<Result>,
): Promise<Result> {
  const model = await openRecogniser(options, context);
  try {
    return await work(model);
  } finally {
    await model.close();
  }
}

/** An input that is open. */
export interface Listening {
  audio: AudioSource;
  /** [frames, classes] for one window after another, computed only as they are taken. By default, of all the audio. */
  logits(model: Recogniser, span?: Span): AsyncIterable<Float32Array>;
}

/**
 * A recording that cannot be read does not stop the others. The segments of one recording are heard together, so `work`
 * may come out of turn. It can give a function, and those are called in the order of `inputs`. `recall` may give that
 * function at once, for an input that then is not opened. `times` is as in "50 s of audio in 3.9 s".
 */
export async function listenToEach<Input extends AudioInput>(
  task: string,
  inputs: readonly Input[],
  monitor: Monitor,
  work: (input: Input, listening: Listening) => Promise<unknown>,
  recall?: (input: Input) => (() => void) | undefined,
): Promise<{ failed: Failure[]; times: string }> {
  const failed: Failure[] = [];
  const started = performance.now();
  let heard = 0;
  const progress = (done: number): void =>
    monitor.report({ type: 'progress', task, done, total: inputs.length, unit: 'files' });

  async function listen(input: Input, filesDone: number): Promise<unknown> {
    const audio = await openInput(input);
    if (audio.remark) monitor.report({ type: 'warning', message: `${input.path}: ${audio.remark}.` });
    async function* logits(
      model: Recogniser,
      { start, end }: Span = { start: 0, end: audio.samples },
    ): AsyncGenerator<Float32Array> {
      const classes = model.vocabulary.tokens.length;
      for (const { offset, samples, keepFrom, keepTo } of planWindows(end - start)) {
        if (start + offset > 0) progress(filesDone + (start + offset) / audio.samples);
        await stopIfAsked(monitor);
        const window = await model.compute(await audio.read(start + offset, samples));
        yield window.subarray(keepFrom * classes, keepTo * classes);
      }
    }
    const finish = await work(input, { audio, logits }).finally(() => audio.close());
    heard += audio.samples;
    return finish;
  }

  const order = byRecording(inputs.map((input, position) => ({ input, position })));
  const waiting = new Map<number, unknown>();
  let turn = 0;
  for (const [i, { input, position }] of order.entries()) {
    await stopIfAsked(monitor);
    progress(i);
    try {
      waiting.set(position, recall?.(input) ?? (await listen(input, i)));
    } catch (error) {
      if (!(error instanceof BadAudioError)) throw error;
      monitor.report({ type: 'warning', message: error.message });
      waiting.set(position, () => failed.push({ audio: input.path, reason: error.reason }));
    }
    for (; waiting.has(turn); waiting.delete(turn++)) {
      const finish = waiting.get(turn);
      if (typeof finish === 'function') finish();
    }
  }
  progress(inputs.length);
  const [length, time] = [heard / SAMPLE_RATE, (performance.now() - started) / 1000].map(formatDuration);
  return { failed, times: `${length} of audio in ${time}` };
}

/** Only the options of decoding, with the language model loaded. */
export async function openDecoding(options: DecodeOptions<string>, monitor: Monitor): Promise<DecodeOptions> {
  const { lm, beamSize, lmWeight, wordScore, hotwords } = options;
  return { lm: lm === undefined ? lm : await openLanguageModel(lm, monitor), beamSize, lmWeight, wordScore, hotwords };
}

/** One decoder sees all the windows, so a word that spans a cut is written once. */
export async function wordsIn(
  logits: Iterable<Float32Array> | AsyncIterable<Float32Array>,
  vocabulary: Vocabulary,
  decoding: DecodeOptions,
): Promise<Word[]> {
  const decoder = createDecoder(vocabulary, decoding);
  const words: Word[] = [];
  for await (const window of logits) words.push(...decoder.push(window));
  return words.concat(decoder.finish());
}
