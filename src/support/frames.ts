// The time grid that audio, labels and the model share.

export const SAMPLE_RATE = 16_000;

/** The samples that one frame of the model sees (25 ms). */
export const FRAME_WINDOW = 400;

/** The samples from one frame of the model to the next (20 ms). */
export const FRAME_HOP = 320;

export function frameCount(samples: number, hop = FRAME_HOP): number {
  return convolvedLength(samples, FRAME_WINDOW, hop);
}

/** The length of an unpadded convolution's output. */
export function convolvedLength(length: number, kernel: number, stride: number): number {
  return Math.max(0, Math.floor((length - kernel) / stride) + 1);
}
