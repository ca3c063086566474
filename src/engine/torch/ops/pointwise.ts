// Operations on each element or each frame alone.
import { type Dropout, NORM_EPSILON } from '../../layers.js';
import type { DType, TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

export function cast({ aten, tape }: Graph, x: TorchTensor, dtype: DType): TorchTensor {
  return x.dtype === dtype ? x : tape.record(aten.cast(x, dtype), [x], [], (gradient) => [gradient]);
}

export function gelu({ aten, tape }: Graph, x: TorchTensor): TorchTensor {
  return tape.record(aten.op('gelu', x), [x], [x], (gradient) => [
    aten.op('gelu_backward', aten.cast(gradient, x.dtype), x),
  ]);
}

export function dropout({ aten, tape }: Graph, x: TorchTensor, noise: Dropout | undefined): TorchTensor {
  if (!noise) return x;
  aten.seed(noise.seed);
  const [output, kept] = aten.ops('native_dropout', x, noise.rate, true);
  return tape.record(output, [x], [kept], (gradient) => [
    aten.op('native_dropout_backward', gradient, kept, 1 / (1 - noise.rate)),
  ]);
}

export function residual(graph: Graph, x: TorchTensor, branch: TorchTensor, noise: Dropout | undefined): TorchTensor {
  const dropped = dropout(graph, branch, noise);
  const sum = graph.aten.op('add.Tensor', x, dropped);
  return graph.tape.record(sum, [x, dropped], [], (gradient) => [gradient, gradient]);
}

export function layerNorm(graph: Graph, x: TorchTensor, weight: TorchTensor, bias: TorchTensor): TorchTensor {
  const { aten, tape } = graph;
  const axis = x.shape.slice(-1);
  const [output, mean, scale] = aten.ops('native_layer_norm', graph.float(x), axis, weight, bias, NORM_EPSILON);
  return tape.record(output, [x, weight, bias], [x, mean, scale, weight, bias], (gradient, wanted) =>
    aten.ops(
      'native_layer_norm_backward',
      graph.float(gradient),
      graph.float(x),
      axis,
      mean,
      scale,
      weight,
      bias,
      wanted,
    ),
  );
}

export function scaleGradient({ aten, tape }: Graph, x: TorchTensor, factor: number): TorchTensor {
  if (factor === 1) return x;
  return tape.record(aten.op('alias', x), [x], [], (gradient) => [aten.op('mul.Scalar', gradient, factor)]);
}
