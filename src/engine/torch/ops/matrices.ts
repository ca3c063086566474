// Products, transposes and sums down columns, for the other operations to build on. None is recorded on the tape.
import { DType, type TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

/** a [M, K] · b [K, N] + bias [N] */
export function product({ aten, kernels }: Graph, a: TorchTensor, b: TorchTensor, bias?: TorchTensor): TorchTensor {
  if (!kernels) return bias ? aten.op('addmm', bias, a, b) : aten.op('mm', a, b);
  const output = aten.create('empty.memory_format', [a.shape[0], b.shape[1]], DType.fp32);
  aten.ops('hubert::product', output, a, b, bias, false);
  return output;
}

/**
 * Writes or adds a · b to `output`, which may be a view. `a` is [M, K] or [B, M, K], and `b` may be one matrix for
 * all B. If only `output` lacks the batch axis, it takes the sum over it.
 */
export function productInto(
  { aten, kernels }: Graph,
  output: TorchTensor,
  a: TorchTensor,
  b: TorchTensor,
  accumulate: boolean,
): void {
  const beta = accumulate ? 1 : 0;
  if (kernels) aten.ops('hubert::product', output, a, b, null, accumulate);
  else if (a.shape.length === 2) aten.op('addmm_', output, a, b, { beta });
  else if (output.shape.length === 3)
    aten.op('baddbmm_', output, a, aten.op('expand', b, [a.shape[0], -1, -1]), { beta });
  else {
    const sum = aten.op('sum.dim_IntList', aten.op('bmm', a, b), [0], { dtype: output.dtype });
    aten.op(accumulate ? 'add_.Tensor' : 'copy_', output, sum);
  }
}

/** [B, M, N] → [B, N, M], contiguous. */
export function transposed({ aten, kernels }: Graph, x: TorchTensor): TorchTensor {
  return kernels ? aten.op('hubert::transpose', x) : aten.op('contiguous', aten.op('mT', x));
}

/** [..., N] → [N], in float32. */
export function sumRows({ aten, kernels }: Graph, x: TorchTensor): TorchTensor {
  if (kernels) return aten.op('hubert::sum_rows', x);
  return aten.op('sum.dim_IntList', x, [...x.shape.slice(0, -1).keys()], { dtype: DType.fp32 });
}
