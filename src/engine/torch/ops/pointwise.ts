// Operations on each element alone.
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

export function scaleGradient({ aten, tape }: Graph, x: TorchTensor, factor: number): TorchTensor {
  if (factor === 1) return x;
  return tape.record(aten.op('alias', x), [x], [], (gradient) => [aten.op('mul.Scalar', gradient, factor)]);
}
