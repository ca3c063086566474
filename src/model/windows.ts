// How a recording of any length passes through the encoder in bounded memory.
import { FRAME_HOP, FRAME_WINDOW, frameCount, SAMPLE_RATE } from '../support/frames.js';

export const MAX_WINDOW_SAMPLES = 60 * SAMPLE_RATE;

/** Computed and dropped on each side of a cut: 2.5 s, twice the reach of the positional convolution. */
const CONTEXT_FRAMES = 125;

export interface InferenceWindow {
  /** The samples to encode. The offset lies on the frame grid. */
  offset: number;
  samples: number;
  /** Keep the window's own frames from `keepFrom` up to, but not including, `keepTo`. */
  keepFrom: number;
  keepTo: number;
}

/**
 * The fewest overlapping windows of at most 60 s, all of about one length, whose kept frames are in order the
 * `frameCount(samples)` frames of the recording. There are none if it is shorter than a frame.
 */
export function planWindows(samples: number): InferenceWindow[] {
  const frames = frameCount(samples);
  if (frames === 0) return [];
  if (samples <= MAX_WINDOW_SAMPLES) return [{ offset: 0, samples, keepFrom: 0, keepTo: frames }];

  const overlap = 2 * CONTEXT_FRAMES;
  const count = Math.ceil((frames - overlap) / (frameCount(MAX_WINDOW_SAMPLES) - overlap));
  const firstFrame = (i: number): number => Math.floor((i * (frames - overlap)) / count);
  return Array.from({ length: count }, (_, i) => {
    const length = firstFrame(i + 1) - firstFrame(i) + overlap;
    return {
      offset: firstFrame(i) * FRAME_HOP,
      samples: (length - 1) * FRAME_HOP + FRAME_WINDOW,
      keepFrom: i === 0 ? 0 : CONTEXT_FRAMES,
      keepTo: i === count - 1 ? length : length - CONTEXT_FRAMES,
    };
  });
}
