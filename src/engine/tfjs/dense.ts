// The operations that treat each frame by itself.

import { elementCount } from '../../support/shapes.js';
import { type Affine, type Dropout, NORM_EPSILON, type Norm, type Tensor } from '../layers.js';
import { arrayOf, type Graph } from './graph.js';
import { asRows, type NDArray, tf } from './library.js';

export function linear(graph: Graph, x: Tensor, { weight, bias }: Affine): Tensor {
  const { kernels } = graph;
  const shape = [...x.shape.slice(0, -1), weight.shape[0]];
  if (elementCount(shape) === 0) return graph.zeros(shape);
  return graph.apply({
    inputs: [x, weight, bias],
    saved: [x, weight],
    forward: () =>
      tf.reshape(plusBias(kernels.product(asRows(arrayOf(x)), arrayOf(weight), { transposeB: true }), bias), shape),
    backward: (gradient) => [
      () => tf.reshape(kernels.product(asRows(gradient), arrayOf(weight)), [...x.shape]),
      () => kernels.product(asRows(gradient), asRows(arrayOf(x)), { transposeA: true }),
      () => kernels.columnSums(gradient),
    ],
  });
}

export function plusBias(x: NDArray, bias: Tensor | undefined): NDArray {
  return bias ? tf.add(x, arrayOf(bias)) : x;
}

export function layerNorm(graph: Graph, x: Tensor, { weight, bias }: Norm): Tensor {
  const mean = (values: NDArray): NDArray => tf.mean(values, -1, true);
  const normalize = (): NDArray[] =>
    tf.tidy(() => {
      const centred = tf.sub(arrayOf(x), mean(arrayOf(x)));
      const scale = tf.rsqrt(tf.add(mean(tf.mul(centred, centred)), NORM_EPSILON));
      return [tf.mul(centred, scale), scale];
    });
  return graph.apply({
    inputs: [x, weight, bias],
    saved: [x, weight],
    forward: () => plusBias(tf.mul(normalize()[0], arrayOf(weight)), bias),
    backward: (gradient) => {
      const [unit, scale] = normalize();
      return [
        () => {
          const inner = tf.mul(gradient, arrayOf(weight));
          const along = tf.tidy(() => tf.add(tf.mul(unit, mean(tf.mul(inner, unit))), mean(inner)));
          return tf.mul(tf.sub(inner, along), scale);
        },
        () => graph.kernels.columnSums(tf.mul(gradient, unit)),
        () => graph.kernels.columnSums(gradient),
      ];
    },
  });
}

export function gelu(graph: Graph, x: Tensor): Tensor {
  return graph.apply({
    inputs: [x],
    saved: [x],
    forward: () => graph.kernels.gelu(arrayOf(x)),
    backward: (gradient) => [() => graph.kernels.geluGradient(arrayOf(x), gradient)],
  });
}

export function dropped(graph: Graph, x: NDArray, dropout: Dropout | undefined): NDArray {
  return dropout ? graph.kernels.dropout(x, dropout) : x;
}

export function residual(graph: Graph, x: Tensor, branch: Tensor, dropout: Dropout | undefined): Tensor {
  return graph.apply({
    inputs: [x, branch],
    forward: () => tf.add(arrayOf(x), dropped(graph, arrayOf(branch), dropout)),
    backward: (gradient) => [() => gradient, () => dropped(graph, gradient, dropout)],
  });
}

/** An operation that multiplies each element by a constant, and so does the same to its gradient. */
export function rescaled(graph: Graph, x: Tensor, rescale: (values: NDArray) => NDArray): Tensor {
  return graph.apply({
    inputs: [x],
    forward: () => rescale(arrayOf(x)),
    backward: (gradient) => [() => rescale(gradient)],
  });
}
