import type { PositionalConv } from '../../layers.js';
import type { TorchTensor as T } from '../aten.js';
import type { Graph } from '../graph.js';

export function positionalConv({ kernels }: Graph, x: T, { magnitude, direction, bias }: PositionalConv): T {
  return kernels.positionalConv(x, magnitude as T, direction as T, bias as T);
}
