import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

/** ‖x − c‖² = ‖x‖² + ‖c‖² − 2 x·c, of which the first term does not bear on the choice. */
export function nearest(
  graph: Graph,
  points: TorchTensor,
  centroids: TorchTensor,
): { indices: Int32Array; squaredDistances: Float32Array } {
  const { aten, kernels } = graph;
  const squaredNorms = (rows: TorchTensor): TorchTensor => aten.op('sum.dim_IntList', aten.op('square', rows), [1]);
  const x = aten.op('reshape', graph.float(points), [-1, centroids.shape[1]]);
  const scores = kernels.product(x, aten.op('t', aten.op('mul.Scalar', centroids, -2)), squaredNorms(centroids));
  const [least, indices] = aten.ops('min.dim', scores, 1);
  const distances = aten.op('clamp_min', aten.op('add.Tensor', least, squaredNorms(x)), 0);
  return { indices: aten.read(indices, Int32Array), squaredDistances: aten.read(distances, Float32Array) };
}
