import { FRAME_HOP, FRAME_WINDOW, frameCount } from '../../support/frames.js';
import { MEL, melMatrices } from '../filterbank.js';
import type { Lengths, Tensor } from '../layers.js';
import { withinLengths } from './frames.js';
import { arrayOf, fromValues, type Graph } from './graph.js';
import { asRows, type NDArray, tf } from './library.js';

export function logMel(graph: Graph, waveforms: Tensor, lengths: Lengths | undefined): Tensor {
  const { kernels } = graph;
  const [rows, samples] = waveforms.shape;
  const shape = [rows, frameCount(samples), 2 * MEL.bands];
  const { transform, filters } = melMatrices();
  const times = (x: NDArray, matrix: Float32Array, width: number): NDArray =>
    kernels.product(asRows(x), fromValues(matrix, [matrix.length / width, width]), { transposeB: true });
  return graph.constant(() => {
    const cleared = tf.mul(tf.expandDims(arrayOf(waveforms), 2), withinLengths(waveforms.shape, lengths));
    const padded = tf.pad(cleared, [
      [0, 0],
      [MEL.padding, MEL.padding],
      [0, 0],
    ]);
    const windows = tf.slice(kernels.windows(padded, FRAME_WINDOW, MEL.hop), 0, [rows, 2 * shape[1]]); // [B, 2T, 400]
    const powers = times(tf.square(times(windows, transform, FRAME_WINDOW)), filters, 2 * MEL.bins);
    const within = withinLengths(shape, lengths?.afterConvolution(FRAME_WINDOW, FRAME_HOP));
    const logs = tf.mul(tf.reshape(tf.log(tf.add(powers, MEL.floor)), shape), tf.mul(within, MEL.scale));
    const mean = tf.div(tf.sum(logs, 1, true), tf.maximum(tf.sum(within, 1, true), 1));
    return tf.mul(tf.sub(logs, mean), within);
  });
}
