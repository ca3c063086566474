// The features of the first iteration, as torchaudio's recipe computes them: 13 MFCC with two orders of deltas.
import { frameCount, SAMPLE_RATE } from '../support/frames.js';
import { powerSpectra, SPECTRUM_BINS } from './mfcc-spectrum.js';

const COEFFICIENTS = 13;
const MELS = 128;

export const MFCC_DIM = 3 * COEFFICIENTS;

/** 10 ms, half the model's hop. The window is the model's. */
export const MFCC_HOP = 160;

const MIN_POWER = 1e-10;

/** Power is floored 80 dB below the loudest band of the utterance. */
const DYNAMIC_RANGE = 1e-8;

const FILTERS = melFilters();

/** The orthonormal DCT-II times the factor from natural logarithms to decibels: [coefficients, mels / 2]. */
const DCT = Float64Array.from({ length: (COEFFICIENTS * MELS) / 2 }, (_, i) => {
  const [k, mel] = [Math.floor(i / (MELS / 2)), i % (MELS / 2)];
  return (10 / Math.LN10) * Math.sqrt((k === 0 ? 1 : 2) / MELS) * Math.cos((Math.PI * (mel + 0.5) * k) / MELS);
});

const MANTISSA_LOGS = Float64Array.from({ length: 1025 }, (_, step) => Math.log(1 + step / 1024));

/** Room for a pair of frames, whose values alternate. */
const spectra = new Float64Array(2 * SPECTRUM_BINS);
const bands = new Float64Array(2 * MELS);
const bandWords = new Int32Array(bands.buffer);
const folded = new Float64Array(2 * MELS);

/** 16 kHz samples → [frames, 39] at 100 Hz. `meanNorm` subtracts each feature's mean over the frames. */
export function mfcc(samples: Float32Array, meanNorm = false): Float32Array {
  const frames = frameCount(samples.length, MFCC_HOP);
  const features = new Float32Array(frames * MFCC_DIM);
  const { logs, loudest } = logMelPowers(samples, frames);
  fillCepstra(features, logs, Math.log(Math.max(MIN_POWER, loudest * DYNAMIC_RANGE)));
  fillDeltas(features, 0);
  fillDeltas(features, COEFFICIENTS);
  if (meanNorm) subtractMeans(features);
  return features;
}

/** Triangles of height 1, evenly spaced in mel from 0 to 8 kHz. Band m weighs the bins from firstBins[m] on. */
function melFilters(): { firstBins: Int32Array; ends: Int32Array; weights: Float64Array } {
  const nyquist = SAMPLE_RATE / 2;
  const edge = (i: number): number => 700 * ((1 + nyquist / 700) ** (i / (MELS + 1)) - 1);
  const [firstBins, ends, weights] = [new Int32Array(MELS), new Int32Array(MELS), [] as number[]];
  const binWidth = nyquist / (SPECTRUM_BINS - 1);
  for (let mel = 0; mel < MELS; mel++) {
    const [low, peak, high] = [edge(mel), edge(mel + 1), edge(mel + 2)];
    firstBins[mel] = Math.floor(low / binWidth) + 1;
    for (let hz = firstBins[mel] * binWidth; hz < high; hz += binWidth) {
      weights.push(Math.min((hz - low) / (peak - low), (high - hz) / (high - peak)));
    }
    ends[mel] = weights.length;
  }
  return { firstBins, ends, weights: Float64Array.from(weights) };
}

/** The natural logarithm of each band's power: [frames / 2, mels, 2], with the last frame twice if it has no pair. */
function logMelPowers(samples: Float32Array, frames: number): { logs: Float32Array; loudest: number } {
  const { firstBins, ends, weights } = FILTERS;
  const logs = new Float32Array((frames + (frames % 2)) * MELS);
  let loudest = 0;
  for (let t = 0; t < frames; t += 2) {
    powerSpectra(samples, t * MFCC_HOP, Math.min(t + 1, frames - 1) * MFCC_HOP, spectra);
    for (let mel = 0, w = 0; mel < MELS; mel++) {
      let first = 0;
      let second = 0;
      for (let bin = 2 * firstBins[mel], end = ends[mel]; w < end; w++, bin += 2) {
        first += weights[w] * spectra[bin];
        second += weights[w] * spectra[bin + 1];
      }
      bands[2 * mel] = first;
      bands[2 * mel + 1] = second;
      if (first > loudest) loudest = first;
      if (second > loudest) loudest = second;
    }
    storeBandLogs(logs, t * MELS);
  }
  return { logs, loudest };
}

/** From each float64's exponent and a table for its mantissa: within 2e-7, and several times as fast as Math.log. */
function storeBandLogs(logs: Float32Array, at: number): void {
  for (let i = 0; i < 2 * MELS; i++) {
    const high = bandWords[2 * i + 1];
    const step = (high >> 10) & 1023;
    const between = (((high & 1023) << 20) | (bandWords[2 * i] >>> 12)) / 2 ** 30;
    const mantissaLog = MANTISSA_LOGS[step] + between * (MANTISSA_LOGS[step + 1] - MANTISSA_LOGS[step]);
    logs[at + i] = ((high >> 20) - 1023) * Math.LN2 + mantissaLog;
  }
}

/** Fills the first 13 columns, for two frames at a time. */
function fillCepstra(features: Float32Array, logs: Float32Array, floor: number): void {
  const half = MELS / 2;
  for (let t = 0; t * MELS < logs.length; t += 2) {
    // Even cosines are symmetric and odd ones antisymmetric, so each needs only the sums or only the differences.
    for (let i = 0; i < MELS; i++) {
      const low = Math.max(floor, logs[t * MELS + i]);
      const high = Math.max(floor, logs[t * MELS + 2 * (MELS - 1 - (i >> 1)) + (i & 1)]);
      folded[i] = low + high;
      folded[MELS + i] = low - high;
    }
    for (let k = 0; k < COEFFICIENTS; k++) {
      let first = 0;
      let second = 0;
      for (let i = k * half, j = (k & 1) * MELS, end = i + half; i < end; i += 2, j += 4) {
        first += DCT[i] * folded[j] + DCT[i + 1] * folded[j + 2];
        second += DCT[i] * folded[j + 1] + DCT[i + 1] * folded[j + 3];
      }
      features[t * MFCC_DIM + k] = first;
      if ((t + 1) * MFCC_DIM < features.length) features[(t + 1) * MFCC_DIM + k] = second;
    }
  }
}

/** The slope over five frames of the 13 columns from `column` on, into the next 13. Edge frames are repeated. */
function fillDeltas(features: Float32Array, column: number): void {
  const last = features.length / MFCC_DIM - 1;
  for (let t = 0; t <= last; t++) {
    const before2 = Math.max(0, t - 2) * MFCC_DIM;
    const before1 = Math.max(0, t - 1) * MFCC_DIM;
    const after1 = Math.min(last, t + 1) * MFCC_DIM;
    const after2 = Math.min(last, t + 2) * MFCC_DIM;
    for (let k = column; k < column + COEFFICIENTS; k++) {
      const near = features[after1 + k] - features[before1 + k];
      const far = features[after2 + k] - features[before2 + k];
      features[t * MFCC_DIM + COEFFICIENTS + k] = (near + 2 * far) / 10;
    }
  }
}

function subtractMeans(features: Float32Array): void {
  for (let k = 0; k < MFCC_DIM; k++) {
    let sum = 0;
    for (let i = k; i < features.length; i += MFCC_DIM) sum += features[i];
    const mean = (sum * MFCC_DIM) / features.length;
    for (let i = k; i < features.length; i += MFCC_DIM) features[i] -= mean;
  }
}

/** Brings each feature of mean 0 to variance 1, in place. One that never changes stays 0. */
export function divideByDeviations(features: Float32Array): Float32Array {
  for (let k = 0; k < MFCC_DIM; k++) {
    let squares = 0;
    for (let i = k; i < features.length; i += MFCC_DIM) squares += features[i] * features[i];
    const scale = 1 / Math.sqrt((squares * MFCC_DIM) / features.length + 1e-5);
    for (let i = k; i < features.length; i += MFCC_DIM) features[i] *= scale;
  }
  return features;
}
