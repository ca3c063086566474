// Conversion to 16 kHz by a polyphase, Kaiser-windowed sinc filter: flat to 7.1 kHz, and 85 dB down from 8 kHz.
// It is torchaudio's `sinc_interp_kaiser` with the three constants below.
import { UsageError } from '../support/errors.js';
import { SAMPLE_RATE } from '../support/frames.js';

const ZERO_CROSSINGS = 48;
const ROLLOFF = 0.945;
const KAISER_BETA = 8.6;

export const LOWEST_RATE = 1000;
export const HIGHEST_RATE = 384_000;

/** The same sound at 16 kHz, in ⌈length · 16000 / fromRate⌉ samples. */
export function resample(samples: Float32Array, fromRate: number): Float32Array {
  return new Resampler(fromRate).push(samples, true);
}

/** Resamples a stream. The result does not depend on how the input is cut. */
export class Resampler {
  private readonly filter: Filter;
  /** The input that later outputs still need, from input sample `pendingStart` on. Silence precedes the stream. */
  private pending: Float32Array;
  private pendingStart: number;
  private produced = 0;

  constructor(readonly fromRate: number) {
    if (!Number.isInteger(fromRate) || fromRate < LOWEST_RATE || fromRate > HIGHEST_RATE) {
      throw new UsageError(`A sample rate is a whole number from ${LOWEST_RATE} to ${HIGHEST_RATE}, not ${fromRate}.`);
    }
    this.filter = latestFilter = latestFilter?.fromRate === fromRate ? latestFilter : new Filter(fromRate);
    this.pending = new Float32Array(this.filter.reach);
    this.pendingStart = -this.filter.reach;
  }

  /** The output that `samples` completes; with `last`, all that remains. */
  push(samples: Float32Array, last = false): Float32Array {
    if (this.fromRate === SAMPLE_RATE) return samples;
    const { filter, pendingStart, produced } = this;
    const { up, down, reach } = filter;
    const input = new Float32Array(this.pending.length + samples.length + (last ? reach : 0));
    input.set(this.pending);
    input.set(samples, this.pending.length);

    const complete = Math.ceil(((pendingStart + input.length - reach) * up) / down);
    const output = new Float32Array(Math.max(0, complete - produced));
    for (let i = 0; i < output.length; i++) {
      const time = (produced + i) * down;
      const centre = Math.floor(time / up);
      output[i] = dot(filter.taps((time - centre * up) | 0), input, (centre - reach + 1 - pendingStart) | 0);
    }

    this.produced += output.length;
    this.pendingStart = Math.floor((this.produced * down) / up) - reach;
    this.pending = input.subarray(this.pendingStart - pendingStart);
    return output;
  }
}

/** A corpus mostly has one rate, and a filter costs more than a short file does. */
let latestFilter: Filter | undefined;

class Filter {
  readonly up: number;
  readonly down: number;
  /** Input samples on each side of an output. Even, so that the taps come in fours. */
  readonly reach: number;
  /** Zero crossings of the sinc for each input sample. */
  private readonly cutoff: number;
  private readonly phases: Float32Array[];

  constructor(readonly fromRate: number) {
    const common = greatestCommonDivisor(fromRate, SAMPLE_RATE);
    this.up = SAMPLE_RATE / common;
    this.down = fromRate / common;
    this.cutoff = ROLLOFF * Math.min(1, SAMPLE_RATE / fromRate);
    this.reach = 2 * Math.ceil(ZERO_CROSSINGS / this.cutoff / 2);
    this.phases = new Array(this.up);
  }

  /** The weights for an output that lies `phase / up` of a sample after an input. */
  taps(phase: number): Float32Array {
    this.phases[phase] ??= this.design(phase);
    return this.phases[phase];
  }

  private design(phase: number): Float32Array {
    const scale = this.cutoff / besselI0(KAISER_BETA);
    return Float32Array.from({ length: 2 * this.reach }, (_, tap) => {
      const t = (tap - this.reach + 1 - phase / this.up) * this.cutoff;
      if (Math.abs(t) >= ZERO_CROSSINGS) return 0;
      const window = besselI0(KAISER_BETA * Math.sqrt(1 - (t / ZERO_CROSSINGS) ** 2));
      return scale * window * (t === 0 ? 1 : Math.sin(Math.PI * t) / (Math.PI * t));
    });
  }
}

/** Four sums, because one would wait for each addition in turn. */
function dot(taps: Float32Array, input: Float32Array, start: number): number {
  let a = 0;
  let b = 0;
  let c = 0;
  let d = 0;
  for (let i = 0, j = start; i < taps.length; i += 4, j += 4) {
    a += taps[i] * input[j];
    b += taps[i + 1] * input[j + 1];
    c += taps[i + 2] * input[j + 2];
    d += taps[i + 3] * input[j + 3];
  }
  return a + b + c + d;
}

function besselI0(x: number): number {
  let sum = 1;
  for (let k = 1, term = 1; term > 1e-12 * sum; k++) {
    term *= (x * x) / (4 * k * k);
    sum += term;
  }
  return sum;
}

function greatestCommonDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestCommonDivisor(b, a % b);
}
