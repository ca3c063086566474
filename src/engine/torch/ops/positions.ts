import type { PositionalConv } from '../../layers.js';
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

export function positionalConv(graph: Graph, input: TorchTensor, conv: PositionalConv): TorchTensor {
  const { aten, computeType } = graph;
  const [width, groupWidth, kernel] = conv.direction.shape;
  const inputs = [input, conv.magnitude, conv.direction, conv.bias] as TorchTensor[];
  return graph.withAutograd(inputs, (x, magnitude, direction, bias) => {
    const weight = aten.op('_weight_norm', direction, magnitude, 2);
    const operands = [aten.op('mT', x), weight, bias].map((tensor) => aten.cast(tensor, computeType));
    const y = aten.op('conv1d', ...operands, [1], [kernel >> 1], [1], width / groupWidth); // [B, D, T or T + 1]
    return aten.op('contiguous', aten.op('mT', aten.op('narrow', y, 2, 0, x.shape[1])));
  });
}
