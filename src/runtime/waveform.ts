// An application's samples, checked and brought to 16 kHz.
import { Resampler } from '../audio/resample.js';
import { UsageError } from '../support/errors.js';
import { SAMPLE_RATE } from '../support/frames.js';
import { slicesOf } from './slices.js';

/** A few milliseconds of resampling. */
const SLICE_SAMPLES = 16_384;

export function requireSamples(samples: Float32Array): void {
  if (samples instanceof Float32Array) return;
  throw new UsageError('Samples must be a Float32Array of one channel, in [−1, 1]. Divide 16-bit PCM by 32768.');
}

export function resamplerFrom(rate: number): Resampler {
  if (typeof rate !== 'number') throw new UsageError('Give the sample rate, in hertz, as a number.');
  return new Resampler(rate);
}

/** With `last`, it ends with all that the resampler still holds. */
export async function* resampled(
  samples: Float32Array,
  resampler: Resampler,
  last: boolean,
): AsyncGenerator<Float32Array, void> {
  for await (const slice of slicesOf(samples, SLICE_SAMPLES)) {
    if (!slice.every(Number.isFinite)) throw new UsageError('The samples hold NaN or infinity. Check their source.');
    yield resampler.push(slice);
  }
  if (last) yield resampler.push(new Float32Array(), true);
}

export async function waveformOf(samples: Float32Array, rate: number): Promise<Float32Array> {
  requireSamples(samples);
  const resampler = resamplerFrom(rate);
  const waveform = new Float32Array(Math.ceil((samples.length * SAMPLE_RATE) / rate));
  let filled = 0;
  for await (const slice of resampled(samples, resampler, true)) {
    waveform.set(slice, filled);
    filled += slice.length;
  }
  return waveform;
}
