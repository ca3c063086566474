// How windows of different lengths pass through the encoder together, when it is only run.
import type { Engine } from '../engine/engine.js';
import type { Lengths, Tensor } from '../engine/layers.js';
import { frameCount, SAMPLE_RATE } from '../support/frames.js';
import { MAX_WINDOW_SAMPLES } from './windows.js';

export interface BatchLimits {
  /** With its padding. */
  batchSeconds: number;
  /** The most that one row may be padded by. */
  paddingSeconds: number;
  rows: number;
}

export const GPU_BATCH_SECONDS = 100;

/** A group is what one rank decodes at a time, and sorts by length. */
export const GROUP_BATCHES = 8;

/**
 * Longest first. Without its first batches, a group gives the remaining ones again. A clip of no frames, or of more
 * than one window, goes alone.
 */
export function planBatches<T extends { samples: number }>(clips: readonly T[], limits: BatchLimits): T[][] {
  const batches: T[][] = [];
  for (const clip of clips.toSorted((a, b) => b.samples - a.samples)) {
    const batch = batches.at(-1) ?? [];
    const longest = batch[0]?.samples ?? Number.POSITIVE_INFINITY;
    const fits =
      longest <= MAX_WINDOW_SAMPLES &&
      frameCount(clip.samples) > 0 &&
      batch.length < limits.rows &&
      (batch.length + 1) * longest <= limits.batchSeconds * SAMPLE_RATE &&
      longest - clip.samples <= limits.paddingSeconds * SAMPLE_RATE;
    if (fits) batch.push(clip);
    else batches.push([clip]);
  }
  return batches;
}

/** [B, samples], with 0 after each waveform. */
export function padRows(waveforms: readonly Float32Array[], samples: number): Float32Array {
  if (waveforms.length === 1 && waveforms[0].length === samples) return waveforms[0];
  const padded = new Float32Array(waveforms.length * samples);
  for (const [row, waveform] of waveforms.entries()) padded.set(waveform, row * samples);
  return padded;
}

/** Padded to the longest, or to `samples`, and with each row's own length. */
export function uploadRows(
  engine: Engine,
  waveforms: readonly Float32Array[],
  samples = Math.max(...waveforms.map(({ length }) => length)),
): [batch: Tensor, lengths: Lengths | undefined] {
  const lengths = waveforms.map(({ length }) => length);
  return [engine.upload(padRows(waveforms, samples), [waveforms.length, samples]), engine.lengths(lengths, samples)];
}

/** [B, T, …] for waveforms that were padded to the longest → each one's own frames. */
export function unpadRows<Values extends Float32Array | Int32Array>(
  values: Values,
  waveforms: readonly Float32Array[],
): Values[] {
  const [rowSize, frames] = [values.length / waveforms.length, waveforms.map(({ length }) => frameCount(length))];
  const width = rowSize / Math.max(...frames);
  return frames.map((count, row) => values.subarray(row * rowSize, row * rowSize + count * width) as Values);
}
