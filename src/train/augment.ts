// Changes to the audio that leave its labels as the clean audio had them, so that the model learns to ignore them.
import type { Collated } from '../data/collate.js';
import { FRAME_HOP, FRAME_WINDOW, frameCount } from '../support/frames.js';
import type { Random } from '../support/random.js';

export interface Augmentation {
  /** Each row's frequencies are multiplied by a factor from 1 − warp to 1 + warp. */
  warp: number;
  /** The share of rows that get another row of their batch mixed in. */
  mixProb: number;
}

/** How far the other voice lies below the row's own. */
const MIX_DECIBELS = { least: 5, most: 20 };

/** A windowed sinc, for each of the fractions of a sample that a position is rounded to: [phases, 4 taps]. */
const PHASES = 256;
const LANCZOS = Float32Array.from({ length: 4 * PHASES }, (_, i) => {
  const x = Math.PI * ((i % 4) - 1 - Math.floor(i / 4) / PHASES);
  return x === 0 ? 1 : (2 * Math.sin(x) * Math.sin(x / 2)) / x ** 2;
});

/** The batch itself is left as it is, since an update may be made again. */
export function augment<Batch extends Collated>(batch: Batch, { warp, mixProb }: Augmentation, random: Random): Batch {
  if (warp === 0 && mixProb === 0) return batch;
  const [waveforms, labels] = [batch.waveforms.slice(), batch.labels.slice()];
  const rows = batch.lengths.length;
  const [samples, frames] = [waveforms.length / rows, labels.length / rows];
  const audioOf = (all: Float32Array, b: number): Float32Array =>
    all.subarray(b * samples, b * samples + batch.lengths[b]);
  for (const [b, length] of batch.lengths.entries()) {
    const factor = 1 + warp * (2 * random.uniform() - 1);
    if (warp > 0) {
      playAt(factor, audioOf(batch.waveforms, b), audioOf(waveforms, b));
      const own = frameCount(length);
      for (let t = 0; t < own; t++) labels[b * frames + t] = batch.labels[b * frames + (heardFrame(factor, t) % own)];
    }
    if (rows > 1 && random.uniform() < mixProb) {
      const other = audioOf(batch.waveforms, (b + 1 + random.below(rows - 1)) % rows);
      mixInto(
        audioOf(waveforms, b),
        other,
        MIX_DECIBELS.least + (MIX_DECIBELS.most - MIX_DECIBELS.least) * random.uniform(),
      );
    }
  }
  return { ...batch, waveforms, labels };
}

/**
 * Warps the frequency axis by playing the audio faster or slower, which any front end can take. Audio that runs out
 * starts again after its last whole frame, so the row keeps its length.
 */
function playAt(speed: number, audio: Float32Array, into: Float32Array): void {
  const period = FRAME_HOP * frameCount(audio.length);
  const looped = new Float32Array(Math.ceil(speed * audio.length) + 4);
  for (let at = 1; at < looped.length; at += period)
    looped.set(audio.subarray(0, Math.min(period, looped.length - at)), at);
  for (let n = 0; n < into.length; n++) {
    const position = n * speed;
    const i = Math.floor(position);
    const tap = 4 * Math.floor((position - i) * PHASES);
    into[n] =
      LANCZOS[tap] * looped[i] +
      LANCZOS[tap + 1] * looped[i + 1] +
      LANCZOS[tap + 2] * looped[i + 2] +
      LANCZOS[tap + 3] * looped[i + 3];
  }
}

/** The clean frame whose middle is nearest to that of frame `t` at this speed. */
function heardFrame(speed: number, t: number): number {
  return Math.round((speed * (t * FRAME_HOP + FRAME_WINDOW / 2) - FRAME_WINDOW / 2) / FRAME_HOP);
}

function mixInto(audio: Float32Array, other: Float32Array, decibelsBelow: number): void {
  const gain = Math.sqrt(power(audio) / (power(other) || 1)) * 10 ** (-decibelsBelow / 20);
  for (let n = Math.min(audio.length, other.length); n-- > 0; ) audio[n] += gain * other[n];
}

function power(audio: Float32Array): number {
  let sum = 0;
  for (let n = 0; n < audio.length; n++) sum += audio[n] * audio[n];
  return sum / audio.length;
}
