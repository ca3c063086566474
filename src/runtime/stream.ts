// Speech to text while the audio arrives. The model hears a sliding window, of which the middle is kept.
import type { Resampler } from '../audio/resample.js';
import type { Decoder, Word } from '../decode/index.js';
import { MAX_WINDOW_SAMPLES } from '../model/windows.js';
import { UsageError } from '../support/errors.js';
import { FRAME_HOP, FRAME_WINDOW, frameCount, SAMPLE_RATE } from '../support/frames.js';
import { slicesOf } from './slices.js';
import type { Stream } from './types.js';
import { requireSamples, resampled } from './waveform.js';

const WINDOW_SECONDS = { least: 1, usual: 8, most: MAX_WINDOW_SAMPLES / SAMPLE_RATE };
/** Context beyond this, on each side of what is kept, gains little. */
const MAX_CONTEXT_FRAMES = 125;
/** A few milliseconds of beam search. */
const SLICE_FRAMES = 25;

export interface Listener {
  resampler: Resampler;
  /** At 16 kHz → [frames, classes]. */
  logitsOf(waveform: Float32Array): Promise<Float32Array>;
  classes: number;
  decoder: Decoder;
}

export async function decodeInSlices(decoder: Decoder, logits: Float32Array, classes: number): Promise<Word[]> {
  const words: Word[] = [];
  for await (const slice of slicesOf(logits, SLICE_FRAMES * classes)) words.push(...decoder.push(slice));
  return words;
}

const samplesIn = (frames: number): number => (frames - 1) * FRAME_HOP + FRAME_WINDOW;

/** Windows lie at fixed times, so the words do not depend on how the audio is cut into chunks. */
export class WindowedStream implements Stream {
  /** In frames. A window is `context`, then `step` that are kept, then `context` again. */
  private readonly context: number;
  private readonly step: number;
  /** The audio from the start of the next window, of which `filled` samples have come. */
  private readonly window: Float32Array;
  private filled = 0;
  /** The frames at the window's start that are already decoded. */
  private decoded = 0;
  /** The latest call. Once one has failed, so do all after it: they would leave a gap in the words. */
  private latest: Promise<Word[]> = Promise.resolve([]);
  private isFinished = false;

  constructor(
    private readonly listener: Listener,
    seconds = WINDOW_SECONDS.usual,
  ) {
    const { least, most } = WINDOW_SECONDS;
    if (typeof seconds !== 'number' || !(seconds >= least && seconds <= most)) {
      throw new UsageError(`windowSeconds is ${seconds}. Choose a number from ${least} to ${most}.`);
    }
    const frames = frameCount(seconds * SAMPLE_RATE);
    this.context = Math.min(MAX_CONTEXT_FRAMES, Math.floor(frames / 4));
    this.step = frames - 2 * this.context;
    this.window = new Float32Array(samplesIn(frames));
  }

  async push(samples: Float32Array): Promise<Word[]> {
    requireSamples(samples);
    return this.enqueue(samples.slice(), false);
  }

  pending(): Word[] {
    return this.isFinished ? [] : this.listener.decoder.pending();
  }

  async finish(): Promise<Word[]> {
    return this.enqueue(new Float32Array(), true);
  }

  private enqueue(samples: Float32Array, last: boolean): Promise<Word[]> {
    if (this.isFinished) throw new UsageError('The stream is finished. Start another with model.stream().');
    this.isFinished = last;
    this.latest = this.latest.then(() => this.hear(samples, last));
    return this.latest;
  }

  private async hear(samples: Float32Array, last: boolean): Promise<Word[]> {
    const { listener, window, context, step } = this;
    const words: Word[] = [];
    for await (let slice of resampled(samples, listener.resampler, last)) {
      while (slice.length > 0) {
        const needed = samplesIn(this.decoded + step + context);
        const taken = slice.subarray(0, needed - this.filled);
        window.set(taken, this.filled);
        this.filled += taken.length;
        slice = slice.subarray(taken.length);
        if (this.filled < needed) break;

        words.push(...(await this.decodeUpTo(this.decoded + step)));
        const dropped = (this.decoded - context) * FRAME_HOP;
        window.copyWithin(0, dropped);
        this.filled -= dropped;
        this.decoded = context;
      }
    }
    return last ? words.concat(await this.decodeUpTo(frameCount(this.filled)), listener.decoder.finish()) : words;
  }

  private async decodeUpTo(end: number): Promise<Word[]> {
    const { logitsOf, classes, decoder } = this.listener;
    if (end === this.decoded) return [];
    const logits = await logitsOf(this.window.subarray(0, this.filled));
    const kept = logits.subarray(this.decoded * classes, end * classes);
    this.decoded = end;
    return decodeInSlices(decoder, kept, classes);
  }
}
