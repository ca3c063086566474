// Operations on each element alone.
import type { Dropout } from '../../layers.js';
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

export function gelu(graph: Graph, x: TorchTensor): TorchTensor {
  const { aten, tape } = graph;
  if (graph.kernels) {
    const apply = (gradient?: TorchTensor): TorchTensor => aten.op('hubert::gelu', x, gradient);
    return graph.recordRepeatable(apply, [x], [x], (gradient) => [apply(gradient)]);
  }
  return tape.record(aten.op('gelu', x), [x], [x], (gradient) => [
    aten.op('gelu_backward', aten.cast(gradient, x.dtype), x),
  ]);
}

export function dropout({ aten, tape, kernels }: Graph, x: TorchTensor, noise: Dropout | undefined): TorchTensor {
  if (!noise) return x;
  if (kernels) {
    const drop = (y: TorchTensor): TorchTensor => aten.op('hubert::dropout', y, noise.rate, noise.seed);
    return tape.record(drop(x), [x], [], (gradient) => [drop(gradient)]);
  }
  aten.seed(noise.seed);
  const [output, kept] = aten.ops('native_dropout', x, noise.rate, true);
  const { dtype } = x;
  return tape.record(output, [x], [kept], (gradient) => [
    aten.op('native_dropout_backward', aten.cast(gradient, dtype), kept, 1 / (1 - noise.rate)),
  ]);
}

export function residual(graph: Graph, x: TorchTensor, branch: TorchTensor, noise: Dropout | undefined): TorchTensor {
  const { aten, tape, kernels } = graph;
  if (kernels && noise) {
    const drop = (y: TorchTensor, addend?: TorchTensor): TorchTensor =>
      aten.op('hubert::dropout', y, noise.rate, noise.seed, addend);
    return tape.record(drop(branch, x), [x, branch], [], (gradient) => [gradient, drop(gradient)]);
  }
  const dropped = dropout(graph, branch, noise);
  return tape.record(aten.op('add.Tensor', x, dropped), [x, dropped], [], (gradient) => [gradient, gradient]);
}

export function scaleGradient({ aten, tape }: Graph, x: TorchTensor, factor: number): TorchTensor {
  if (factor === 1) return x;
  return tape.record(aten.op('alias', x), [x], [], (gradient) => [aten.op('mul.Scalar', gradient, factor)]);
}
