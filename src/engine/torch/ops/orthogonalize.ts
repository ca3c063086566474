import type { NewtonSchulz } from '../../parameters.js';
import { DType, type TorchTensor } from '../aten.js';
import type { GraphParts } from '../kernels/set.js';

/** In place, for matrices of one shape or its transpose: as one batch, in the compute type. `factor` is a scalar. */
export function orthogonalize(
  { aten, kernels, computeType }: GraphParts,
  matrices: TorchTensor[],
  method: NewtonSchulz,
  factor: TorchTensor,
): void {
  // The products are of the shorter side.
  const wide = matrices.filter(({ shape }) => shape[0] <= shape[1]);
  const tall = matrices.filter(({ shape }) => shape[0] > shape[1]);
  const parts = [
    ...(wide.length > 0 ? [aten.op('stack', wide)] : []),
    ...(tall.length > 0 ? [kernels.transposed(aten.op('stack', tall))] : []),
  ];
  const stacked = parts.length > 1 ? aten.op('cat', parts) : parts[0]; // [n, short, long]
  const norms = aten.op('clamp_min', aten.op('linalg_vector_norm', stacked, 2, [1, 2], true), method.epsilon);
  const start = aten.cast(aten.op('div_.Tensor', stacked, norms), computeType);
  const result = kernels.newtonSchulz(start, method);

  const scaled = aten.op('mul_.Tensor', aten.cast(result, DType.fp32), factor);
  const [ofWide, ofTall] = aten.ops('split_with_sizes', scaled, [wide.length, tall.length]);
  const turned = tall.length > 0 ? aten.ops('unbind.int', kernels.transposed(ofTall)) : [];
  aten.ops('_foreach_copy_', [...wide, ...tall], [...aten.ops('unbind.int', ofWide), ...turned]);
}
