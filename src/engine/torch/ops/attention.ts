import type { Attention, Dropout } from '../../layers.js';
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import type { HostLengths } from './padding.js';

export function selfAttention(
  graph: Graph,
  x: TorchTensor,
  { query, key, value, heads, rotaryBase }: Attention,
  lengths: HostLengths | undefined,
  dropout: Dropout | undefined,
): TorchTensor {
  const weights = [query.weight, key.weight, value.weight] as TorchTensor[];
  const biases = [query.bias, key.bias, value.bias] as TorchTensor[];
  const projected = graph.kernels.linear(x, weights, biases);
  const turned = rotaryBase ? rotate(graph, projected, heads, rotaryBase) : projected;
  return graph.kernels.attention(turned, heads, lengths, dropout);
}

/** The gradient is the same turn backwards, so nothing is kept. */
function rotate({ kernels, tape }: Graph, projected: TorchTensor, heads: number, base: number): TorchTensor {
  const turn = (x: TorchTensor, direction: number): TorchTensor => kernels.rotate(x, heads, base, direction);
  return tape.record(turn(projected, 1), [projected], [], (gradient) => [turn(gradient, -1)]);
}
