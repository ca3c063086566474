import type { Attention, Dropout } from '../../layers.js';
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import { linear } from './linear.js';
import type { HostLengths } from './padding.js';

export function selfAttention(
  graph: Graph,
  x: TorchTensor,
  { query, key, value, heads }: Attention,
  lengths: HostLengths | undefined,
  dropout: Dropout | undefined,
): TorchTensor {
  const { aten, tape } = graph;
  const [rows, frames] = x.shape;
  const weights = [query.weight, key.weight, value.weight] as TorchTensor[];
  const biases = [query.bias, key.bias, value.bias] as TorchTensor[];
  const projected = linear(graph, x, weights, biases); // [B, T, 3·D]

  if (graph.kernels) {
    const keys = Array.from({ length: rows }, (_, b) => Math.min(frames, lengths?.values[b] ?? frames));
    const attend = (gradient?: TorchTensor): TorchTensor =>
      aten.op('hubert::attention', projected, heads, keys, dropout?.rate ?? 0, dropout?.seed ?? 0, gradient);
    return tape.record(attend(), [projected], [projected], (gradient) => [attend(gradient)]);
  }

  // Any mask turns flash attention off, so an unpadded batch passes none.
  const unpadded = lengths?.unpadded(graph, frames);
  const mask = unpadded && aten.op('view', unpadded, [rows, 1, 1, frames]);
  if (dropout) aten.seed(dropout.seed);
  return graph.withAutograd([projected], (qkv) => {
    const parts = aten.ops('unbind.int', aten.op('view', qkv, [rows, frames, 3, heads, -1]), 2);
    const [q, k, v] = parts.map((part) => aten.op('transpose.int', part, 1, 2)); // [B, heads, T, D / heads]
    const context = aten.op('scaled_dot_product_attention', q, k, v, mask, dropout?.rate ?? 0);
    return aten.op('reshape', aten.op('transpose.int', context, 1, 2), [rows, frames, -1]);
  });
}
