import type { Attention, Dropout } from '../../layers.js';
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import type { HostLengths } from './padding.js';

export function selfAttention(
  graph: Graph,
  x: TorchTensor,
  { query, key, value, heads }: Attention,
  lengths: HostLengths | undefined,
  dropout: Dropout | undefined,
): TorchTensor {
  const weights = [query.weight, key.weight, value.weight] as TorchTensor[];
  const biases = [query.bias, key.bias, value.bias] as TorchTensor[];
  return graph.kernels.attention(graph.kernels.linear(x, weights, biases), heads, lengths, dropout);
}
