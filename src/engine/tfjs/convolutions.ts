// Convolutions as products of windows and weights. The windows are cut again in the backward pass, not kept.
// TensorFlow.js's own convolutions lack groups on the binding, and a weight gradient on WebAssembly.
import type { Affine, ConvBlock, Lengths, Norm, PositionalConv, Tensor } from '../layers.js';
import type { Kernels } from './backend.js';
import { gelu, layerNorm, plusBias } from './dense.js';
import { rowLengths } from './frames.js';
import { arrayOf, fromValues, type Graph, valuesOf } from './graph.js';
import { asRows, type NDArray, tf } from './library.js';
import { windowStatistics } from './window-statistics.js';

export function convBlock(
  graph: Graph,
  x: Tensor,
  { conv, stride, norm }: ConvBlock,
  lengths: Lengths | undefined,
): Tensor {
  return graph.scopes.run(() => {
    if (norm?.kind === 'group') return gelu(graph, groupNormConvolution(graph, x, conv, stride, norm, lengths));
    const y = convolution(graph, x, conv, stride);
    return gelu(graph, norm ? layerNorm(graph, y, norm) : y);
  });
}

/** [B, T, C] or [B, T] → [B, T′, kernel · C] */
function windowsOf(kernels: Kernels, x: Tensor, kernel: number, stride: number): NDArray {
  return kernels.windows(tf.reshape(arrayOf(x), [x.shape[0], x.shape[1], -1]), kernel, stride);
}

function convolution(graph: Graph, x: Tensor, { weight, bias }: Affine, stride: number): Tensor {
  const { kernels } = graph;
  const [rows, frames] = x.shape;
  const [outputs, inputs, kernel] = weight.shape;
  const windows = (): NDArray => asRows(windowsOf(kernels, x, kernel, stride));
  const filters = (): NDArray => tf.reshape(tf.transpose(arrayOf(weight), [0, 2, 1]), [outputs, kernel * inputs]);
  return graph.apply({
    inputs: [x, weight, bias],
    saved: [x, weight],
    forward: () =>
      tf.reshape(plusBias(kernels.product(windows(), filters(), { transposeB: true }), bias), [rows, -1, outputs]),
    backward: (gradient) => [
      () => {
        const ofWindows = tf.reshape(kernels.product(asRows(gradient), filters()), [rows, -1, kernel * inputs]);
        return tf.reshape(kernels.overlapAdd(ofWindows, kernel, stride, frames), [...x.shape]);
      },
      () => {
        const ofFilters = kernels.product(windows(), asRows(gradient), { transposeA: true });
        return tf.transpose(tf.reshape(ofFilters, [kernel, inputs, outputs]), [2, 1, 0]);
      },
      () => kernels.columnSums(gradient),
    ],
  });
}

/**
 * The first convolution and its group norm in one step, which keeps nothing of the size of its output.
 * With the windows centred, a channel has mean 0 and variance wᵀΣw, where Σ is the covariance of the row's unpadded
 * windows. The convolution's bias cancels. Waveforms get no gradient.
 */
function groupNormConvolution(
  graph: Graph,
  x: Tensor,
  conv: Affine,
  stride: number,
  norm: Norm,
  lengths: Lengths | undefined,
): Tensor {
  const { kernels } = graph;
  const [channels, , kernel] = conv.weight.shape;
  const [rows, padded] = x.shape;
  const samples = valuesOf(arrayOf(x));
  const unpadded = rowLengths(x.shape, lengths).map((length, b) => samples.subarray(b * padded, b * padded + length));
  const { means, spreads, inverseDeviations } = windowStatistics(
    unpadded,
    valuesOf(arrayOf(conv.weight)),
    kernel,
    stride,
  );
  const operands = (): Record<'centred' | 'filters' | 'inverseDeviation', NDArray> => ({
    centred: tf.sub(windowsOf(kernels, x, kernel, stride), fromValues(means, [rows, 1, kernel])), // [B, T, kernel]
    filters: tf.transpose(asRows(arrayOf(conv.weight))), // [kernel, C]
    inverseDeviation: fromValues(inverseDeviations, [rows, 1, channels]),
  });
  return graph.apply({
    inputs: [conv.weight, conv.bias, norm.weight, norm.bias],
    saved: [x, conv.weight, norm.weight],
    forward: () => {
      const { centred, filters, inverseDeviation } = operands();
      const scale = tf.mul(inverseDeviation, arrayOf(norm.weight));
      // Scaling the filters instead would round them, and a high-pass one would then leak the loud low frequencies.
      const scaled = tf.tidy(() =>
        tf.mul(tf.reshape(kernels.product(asRows(centred), filters), [rows, -1, channels]), scale),
      );
      return plusBias(scaled, norm.bias);
    },
    backward: (gradient) => {
      const { centred, filters, inverseDeviation } = operands();
      const ofScaledFilters = kernels.product(centred, gradient, { transposeA: true }); // [B, kernel, C]
      const ofScale = tf.sum(tf.mul(ofScaledFilters, filters), 1, true); // [B, 1, C]
      return [
        () => {
          const spread = fromValues(spreads, [rows, kernel, channels]);
          const throughVariance = tf.mul(spread, tf.mul(ofScale, tf.square(inverseDeviation)));
          const ofFilters = tf.mul(
            tf.sub(ofScaledFilters, throughVariance),
            tf.mul(inverseDeviation, arrayOf(norm.weight)),
          );
          return tf.reshape(tf.transpose(tf.sum(ofFilters, 0)), [channels, 1, kernel]);
        },
        () => tf.zeros([channels]),
        () => kernels.columnSums(tf.mul(ofScale, inverseDeviation)),
        () => kernels.columnSums(gradient),
      ];
    },
  });
}

export function positionalConv(graph: Graph, x: Tensor, { magnitude, direction, bias }: PositionalConv): Tensor {
  const { kernels } = graph;
  const [rows, frames, width] = x.shape;
  const [, groupWidth, kernel] = direction.shape;
  const groups = width / groupWidth;
  const before = Math.floor(kernel / 2);

  const inverseNorms = (): NDArray => tf.rsqrt(kernels.columnSums(tf.square(arrayOf(direction))));
  /** [groups, out, in, kernel] */
  const weights = (): NDArray =>
    tf.reshape(tf.mul(arrayOf(direction), tf.mul(arrayOf(magnitude), inverseNorms())), [
      groups,
      groupWidth,
      groupWidth,
      kernel,
    ]);

  /** [..., D] → [frames, D / groups] for each group. A split along the last axis is far slower on WebAssembly. */
  const byGroup = (values: NDArray): NDArray[] =>
    tf.split(asRows(tf.transpose(tf.reshape(values, [-1, groups, groupWidth]), [1, 0, 2])), groups);
  /** One group at a time, since windows take `kernel` times the room of their frames: [B · T, kernel · in] each. */
  const mapWindows = (input: NDArray, zeros: number, use: (windows: NDArray, group: number) => NDArray): NDArray[] => {
    const padded = tf.pad(input, [
      [0, 0],
      [zeros, kernel - 1 - zeros],
      [0, 0],
    ]);
    return byGroup(padded).map((part, group) =>
      tf.tidy(() => use(asRows(kernels.windows(tf.reshape(part, [rows, -1, groupWidth]), kernel, 1)), group)),
    );
  };
  /** `filters` are [groups, kernel, in, out]. */
  const convolve = (input: NDArray, zeros: number, filters: NDArray): NDArray => {
    const ofGroup = tf.split(asRows(filters), groups);
    const outputs = mapWindows(input, zeros, (windows, group) => kernels.product(windows, ofGroup[group]));
    return tf.reshape(tf.concat(outputs, 1), [rows, frames, width]);
  };

  return graph.apply({
    inputs: [x, magnitude, direction, bias],
    saved: [x, magnitude, direction],
    forward: () => plusBias(convolve(arrayOf(x), before, tf.transpose(weights(), [0, 3, 2, 1])), bias),
    backward: (gradient) => {
      const ofGroup = byGroup(gradient);
      const ofFilters = mapWindows(arrayOf(x), before, (windows, group) =>
        kernels.product(ofGroup[group], windows, { transposeA: true }),
      );
      const ofWeights = tf.transpose(tf.reshape(tf.concat(ofFilters), [width, kernel, groupWidth]), [0, 2, 1]);
      const inverse = inverseNorms();
      const unit = tf.mul(arrayOf(direction), inverse);
      const ofMagnitude = kernels.columnSums(tf.mul(ofWeights, unit));
      return [
        // The same convolution, with time reversed in the filters and their inputs and outputs exchanged.
        () => convolve(gradient, kernel - 1 - before, tf.transpose(tf.reverse(weights(), 3), [0, 3, 1, 2])),
        () => tf.reshape(ofMagnitude, [1, 1, kernel]),
        () => tf.mul(tf.sub(ofWeights, tf.mul(unit, ofMagnitude)), tf.mul(arrayOf(magnitude), inverse)),
        () => kernels.columnSums(gradient),
      ];
    },
  });
}
