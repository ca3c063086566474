// The statistics of the first group norm, on the host in float64. For a high-pass filter on speech, wᵀΣw is a small
// difference of large terms, which float32 gets wrong by about 1%.
import { convolvedLength } from '../../support/frames.js';
import { NORM_EPSILON } from '../layers.js';

export interface WindowStatistics {
  /** The mean window of each row: [B, 1, kernel] */
  means: Float32Array;
  /** Σw: [B, kernel, C] */
  spreads: Float32Array;
  /** 1 / √(wᵀΣw + ε): [B, 1, C] */
  inverseDeviations: Float32Array;
}

/** `rows` are the unpadded waveforms, and `weights` are [C, kernel]. */
export function windowStatistics(
  rows: Float32Array[],
  weights: Float32Array,
  kernel: number,
  stride: number,
): WindowStatistics {
  const channels = weights.length / kernel;
  const means = new Float32Array(rows.length * kernel);
  const spreads = new Float32Array(rows.length * kernel * channels);
  const inverseDeviations = new Float32Array(rows.length * channels);
  for (const [b, row] of rows.entries()) {
    const { mean, covariance } = moments(row, kernel, stride);
    means.set(mean, b * kernel);
    for (let c = 0; c < channels; c++) {
      let variance = 0;
      for (let i = 0; i < kernel; i++) {
        let spread = 0;
        for (let j = 0; j < kernel; j++) spread += covariance[i * kernel + j] * weights[c * kernel + j];
        spreads[(b * kernel + i) * channels + c] = spread;
        variance += spread * weights[c * kernel + i];
      }
      inverseDeviations[b * channels + c] = 1 / Math.sqrt(variance + NORM_EPSILON);
    }
  }
  return { means, spreads, inverseDeviations };
}

function moments(row: Float32Array, kernel: number, stride: number): Record<'mean' | 'covariance', Float64Array> {
  const count = convolvedLength(row.length, kernel, stride);
  const [end, share] = [count * stride, 1 / Math.max(count, 1)];
  const mean = new Float64Array(kernel);
  const covariance = new Float64Array(kernel * kernel);
  for (let i = 0; i < kernel; i++) {
    for (let t = 0; t < end; t += stride) mean[i] += row[t + i] * share;
    for (let j = 0; j <= i; j++) {
      let sum = 0;
      for (let t = 0; t < end; t += stride) sum += row[t + i] * row[t + j];
      covariance[i * kernel + j] = sum * share - mean[i] * mean[j];
      covariance[j * kernel + i] = covariance[i * kernel + j];
    }
  }
  return { mean, covariance };
}
