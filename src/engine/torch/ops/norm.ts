import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

export function layerNorm({ kernels }: Graph, x: TorchTensor, weight: TorchTensor, bias: TorchTensor): TorchTensor {
  return kernels.layerNorm(x, weight, bias, false);
}
