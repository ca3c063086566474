// TensorFlow.js itself. The native binding brings its own copy of it, so which copy runs is known only once loaded.
import type * as Core from '@tensorflow/tfjs-core';

export type Library = typeof Core;

/** TensorFlow.js's own tensor. Make them only inside `tf.tidy`. */
export type NDArray = Core.Tensor;

export let tf: Library;

export function useLibrary(library: Library): void {
  tf = library;
}

/** A second reference to the same values. `tf.clone` would copy them on WebAssembly. */
export function alias(x: NDArray): NDArray {
  return tf.reshape(x, x.shape);
}

/** [..., C] → [rows, C] */
export function asRows(x: NDArray): NDArray {
  const width = x.shape[x.rank - 1];
  return tf.reshape(x, [x.size / width, width]);
}

/** The sum of all elements, one axis at a time: a single float32 running total loses digits over millions. */
export function total(x: NDArray): NDArray {
  return x.rank === 0 ? x : total(tf.sum(x, -1));
}
