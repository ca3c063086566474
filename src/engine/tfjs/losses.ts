// Logits, losses and the scalars made from them.
import type { Engine } from '../engine.js';
import type { Tensor } from '../layers.js';
import { ctcOfRow } from './ctc.js';
import { arrayOf, fromValues, type Graph, tidy, valuesOf } from './graph.js';
import { asRows, type NDArray, tf, total } from './library.js';

const SMALLEST_NORM = 1e-8;

/** How many distances `nearest` holds at once. */
const DISTANCES_AT_ONCE = 2 ** 22;

const rowSums = (x: NDArray): NDArray => tf.sum(x, -1, true);

export function cosineLogits(graph: Graph, x: Tensor, embeddings: Tensor, temperature: number): Tensor {
  const { kernels } = graph;
  if (x.shape[0] === 0) return graph.zeros([0, embeddings.shape[0]]);
  const norms = (rows: Tensor): NDArray => tf.maximum(tf.sqrt(rowSums(tf.square(arrayOf(rows)))), SMALLEST_NORM);
  const unit = (rows: Tensor): NDArray => tf.div(arrayOf(rows), norms(rows));
  const throughNorm = (rows: Tensor, ofUnit: NDArray): NDArray => {
    const direction = unit(rows);
    const across = tf.sub(ofUnit, tf.mul(direction, rowSums(tf.mul(ofUnit, direction))));
    return tf.div(across, tf.mul(norms(rows), temperature));
  };
  return graph.apply({
    inputs: [x, embeddings],
    saved: [x, embeddings],
    forward: () => tf.div(kernels.product(unit(x), unit(embeddings), { transposeB: true }), temperature),
    backward: (gradient) => [
      () => throughNorm(x, kernels.product(gradient, unit(embeddings))),
      () => throughNorm(embeddings, kernels.product(gradient, unit(x), { transposeA: true })),
    ],
  });
}

/** [n, classes], with 1 at each row's label. */
function oneHot(labels: Int32Array, classes: number): NDArray {
  const stray = labels.find((label) => label < 0 || label >= classes);
  if (stray !== undefined) throw new RangeError(`Label ${stray} is not one of ${classes} classes.`);
  return tf.cast(tf.oneHot(labels, classes), 'float32');
}

export function crossEntropy(graph: Graph, logits: Tensor, labels: Int32Array): Tensor {
  if (labels.length === 0) return graph.zeros([]);
  const targets = (): NDArray => oneHot(labels, logits.shape[1]);
  return graph.apply({
    inputs: [logits],
    saved: [logits],
    forward: () => {
      const shifted = tf.sub(arrayOf(logits), tf.max(arrayOf(logits), -1, true));
      return total(tf.sub(tf.log(rowSums(tf.exp(shifted))), rowSums(tf.mul(shifted, targets()))));
    },
    backward: (gradient) => [() => tf.mul(tf.sub(tf.softmax(arrayOf(logits)), targets()), gradient)],
  });
}

export function countCorrect(graph: Graph, logits: Tensor, labels: Int32Array): Tensor {
  if (labels.length === 0) return graph.zeros([]);
  return graph.constant(() => {
    const own = rowSums(tf.mul(arrayOf(logits), oneHot(labels, logits.shape[1])));
    const beaten = rowSums(tf.cast(tf.less(arrayOf(logits), own), 'float32'));
    return total(tf.cast(tf.equal(beaten, logits.shape[1] - 1), 'float32'));
  });
}

export function ctcLoss(
  graph: Graph,
  logits: Tensor,
  frames: readonly number[],
  targets: readonly Int32Array[],
): Tensor {
  const [, padded, classes] = logits.shape;
  const values = valuesOf(arrayOf(logits));
  const slopes = new Float32Array(values.length);
  let loss = 0;
  for (const [b, target] of targets.entries()) {
    const [start, end] = [b * padded * classes, (b * padded + frames[b]) * classes];
    loss += ctcOfRow(values.subarray(start, end), classes, target, slopes.subarray(start, end));
  }
  return graph.apply({
    inputs: [logits],
    forward: () => tf.scalar(loss),
    backward: (gradient) => [() => tf.mul(fromValues(slopes, logits.shape), gradient)],
  });
}

export function sumOfSquares(graph: Graph, x: Tensor): Tensor {
  if (arrayOf(x).size === 0) return graph.zeros([]);
  return graph.apply({
    inputs: [x],
    saved: [x],
    forward: () => total(tf.square(arrayOf(x))),
    backward: (gradient) => [() => tf.mul(arrayOf(x), tf.mul(gradient, 2))],
  });
}

export function weightedSum(graph: Graph, terms: readonly (readonly [number, Tensor])[]): Tensor {
  const counted = terms.filter(([weight]) => weight !== 0);
  return graph.apply({
    inputs: counted.map(([, scalar]) => scalar),
    forward: () => counted.reduce<NDArray>((sum, [weight, x]) => tf.add(sum, tf.mul(arrayOf(x), weight)), tf.scalar(0)),
    backward: (gradient) =>
      counted.map(
        ([weight]) =>
          () =>
            tf.mul(gradient, weight),
      ),
  });
}

export function nearest({ kernels }: Graph, points: Tensor, centroids: Tensor): ReturnType<Engine['nearest']> {
  const [classes, width] = centroids.shape;
  const count = arrayOf(points).size / width;
  const found = { indices: new Int32Array(count), squaredDistances: new Float32Array(count) };
  const step = Math.ceil(DISTANCES_AT_ONCE / classes);
  for (let start = 0; start < count; start += step) {
    tidy((): undefined => {
      const part = tf.slice(asRows(arrayOf(points)), start, Math.min(step, count - start));
      const centres = arrayOf(centroids);
      // ‖x − c‖² = ‖x‖² − 2 (x·c − ‖c‖² / 2), and only the bracket depends on c.
      const closeness = tf.sub(
        kernels.product(part, centres, { transposeB: true }),
        tf.mul(tf.sum(tf.square(centres), 1), 0.5),
      );
      const indices = tf.argMax(closeness, 1);
      found.indices.set(indices.dataSync(), start);
      found.squaredDistances.set(rowSums(tf.square(tf.sub(part, tf.gather(centres, indices)))).dataSync(), start);
    });
  }
  return found;
}
