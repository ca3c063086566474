// Operations on each element alone.
import type { Dropout } from '../../layers.js';
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

export function gelu({ kernels }: Graph, x: TorchTensor): TorchTensor {
  return kernels.gelu(x);
}

export function dropout({ kernels }: Graph, x: TorchTensor, noise: Dropout | undefined): TorchTensor {
  return noise ? kernels.dropout(x, noise) : x;
}

export function residual(graph: Graph, x: TorchTensor, branch: TorchTensor, noise: Dropout | undefined): TorchTensor {
  return graph.kernels.residual(x, branch, noise);
}

export function scaleGradient({ aten, tape }: Graph, x: TorchTensor, factor: number): TorchTensor {
  if (factor === 1) return x;
  return tape.record(aten.op('alias', x), [x], [], (gradient) => [aten.op('mul.Scalar', gradient, factor)]);
}
