// Weights rearranged once, as they are written, so that the graph does no such work on each run.

import type { LazyTensor } from '../../formats/tensor-file.js';

/** A linear weight [out, in] → [in, out], for MatMul. */
export function transposed({ name, shape: [outputs, inputs], read }: LazyTensor): LazyTensor {
  const transpose = (): Float32Array => {
    const [values, matrix] = [read(), new Float32Array(inputs * outputs)];
    // In bands of outputs, so that both sides stay in the cache.
    for (let band = 0; band < outputs; band += 16) {
      const end = Math.min(outputs, band + 16);
      for (let i = 0; i < inputs; i++)
        for (let o = band; o < end; o++) matrix[i * outputs + o] = values[o * inputs + i];
    }
    return matrix;
  };
  return { name: `${name}.transposed`, shape: [inputs, outputs], read: transpose };
}

export function scaled({ name, shape, read }: LazyTensor, factor: number): LazyTensor {
  const multiply = (): Float32Array => {
    const values = read();
    for (let i = 0; i < values.length; i++) values[i] *= factor;
    return values;
  };
  return { name: `${name}.scaled`, shape, read: multiply };
}

/** weight[:, :, k] = magnitude[k] · direction[:, :, k] / ‖direction[:, :, k]‖ */
export function weightNormed(magnitude: LazyTensor, direction: LazyTensor): LazyTensor {
  const read = (): Float32Array => {
    const [magnitudes, values] = [magnitude.read(), direction.read()];
    const kernel = magnitudes.length;
    const squares = new Float64Array(kernel);
    for (let i = 0; i < values.length; i++) squares[i % kernel] += values[i] ** 2;
    const factors = squares.map((sum, k) => magnitudes[k] / Math.sqrt(sum));
    for (let i = 0; i < values.length; i++) values[i] *= factors[i % kernel];
    return values;
  };
  return { name: `${direction.name}.normed`, shape: direction.shape, read };
}

/** −‖c‖² / 2 for each row c of [K, F]. The nearest row to x has the largest x·c plus this. */
export function nearnessBias({ name, shape: [rows, width], read }: LazyTensor): LazyTensor {
  const compute = (): Float32Array => {
    const values = read();
    const squaredNorm = (row: number): number =>
      values.subarray(row * width, (row + 1) * width).reduce((sum, value) => sum + value * value, 0);
    return Float32Array.from({ length: rows }, (_, row) => -squaredNorm(row) / 2);
  };
  return { name: `${name}.bias`, shape: [rows], read: compute };
}

/** The orthonormal DCT-II, as a convolution's weight [frequency, 1, sample]. */
export function cosineBasis(size: number): LazyTensor {
  const element = (_: unknown, i: number): number => cosine(i % size, Math.floor(i / size), size);
  return {
    name: 'cosine_basis',
    shape: [size, 1, size],
    read: () => Float32Array.from({ length: size * size }, element),
  };
}

/** Each kernel of [out, 1, kernel], as its coefficients in `cosineBasis`: [out, kernel]. */
export function inCosineBasis({ name, shape, read }: LazyTensor): LazyTensor {
  const size = shape[2];
  const coefficient = (_: number, i: number, values: Float32Array): number => {
    const frequency = i % size;
    const kernel = values.subarray(i - frequency, i - frequency + size);
    return kernel.reduce((sum, value, sample) => sum + value * cosine(sample, frequency, size), 0);
  };
  return { name: `${name}.cosines`, shape: [shape[0], size], read: () => read().map(coefficient) };
}

function cosine(sample: number, frequency: number, size: number): number {
  return Math.sqrt((frequency === 0 ? 1 : 2) / size) * Math.cos((Math.PI * (sample + 0.5) * frequency) / size);
}
