import type { NewtonSchulz } from '../../parameters.js';
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

/** In place, for matrices of one shape: as one batch, in the compute type. */
export function orthogonalize(
  { aten, kernels, computeType }: Graph,
  matrices: TorchTensor[],
  { coefficients: [a, b, c], steps, epsilon }: NewtonSchulz,
): void {
  // The products are of the shorter side.
  const [rows, columns] = matrices[0].shape;
  const wide = (x: TorchTensor): TorchTensor => (rows > columns ? aten.op('mT', x) : x);
  const product = (left: TorchTensor, right: TorchTensor): TorchTensor => {
    const output = aten.create('empty.memory_format', [...left.shape.slice(0, 2), right.shape[2]], computeType);
    kernels.productInto(output, left, right, false);
    return output;
  };
  const stacked = aten.op('stack', matrices);
  const norms = aten.op('clamp_min', aten.op('linalg_vector_norm', stacked, 2, [1, 2], true), epsilon);
  const start = aten.op('contiguous', wide(aten.cast(aten.op('div_.Tensor', stacked, norms), computeType)));
  const result = aten.scopes.chain(start, Array.from({ length: steps }), (x) => {
    const gram = product(x, aten.op('mT', x));
    const factor = aten.op('add_.Tensor', aten.op('mul_.Scalar', product(gram, gram), c), gram, { alpha: b });
    aten.op('add_.Scalar', aten.op('diagonal', factor, 0, 1, 2), a);
    return product(factor, x);
  });
  aten.ops('_foreach_copy_', matrices, aten.ops('unbind.int', wide(result)));
}
