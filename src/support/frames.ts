// The time grid that audio, labels and the model share.
import { sum } from './collections.js';

export const SAMPLE_RATE = 16_000;

/** The samples that one frame of the model sees (25 ms). */
export const FRAME_WINDOW = 400;

/** The samples from one frame of the model to the next (20 ms). */
export const FRAME_HOP = 320;

export function frameCount(samples: number, hop = FRAME_HOP): number {
  return convolvedLength(samples, FRAME_WINDOW, hop);
}

/** How long utterances of these lengths last in all. */
export function totalSeconds(lengths: ArrayLike<number>): number {
  return sum(lengths) / SAMPLE_RATE;
}

export function samplesIn(utterances: readonly { samples: number }[]): number {
  return utterances.reduce((total, { samples }) => total + samples, 0);
}

/** The length of an unpadded convolution's output. */
export function convolvedLength(length: number, kernel: number, stride: number): number {
  return Math.max(0, Math.floor((length - kernel) / stride) + 1);
}

/** Shorter audio is padded to this many frames. */
const LEAST_PADDED_FRAMES = 32;

/** Rounds up to one of four lengths in each doubling, since a GPU chooses its kernels anew for each shape. */
export function paddedLength(samples: number): number {
  const overlap = FRAME_WINDOW - FRAME_HOP;
  const frames = Math.max(LEAST_PADDED_FRAMES, Math.ceil((samples - overlap) / FRAME_HOP));
  const step = 2 ** (Math.floor(Math.log2(frames)) - 2);
  return Math.ceil(frames / step) * step * FRAME_HOP + overlap;
}
