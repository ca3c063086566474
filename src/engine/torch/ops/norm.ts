// Layer norm, in float32.
import { NORM_EPSILON } from '../../layers.js';
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import { deliver } from './linear.js';

export function layerNorm(graph: Graph, x: TorchTensor, weight: TorchTensor, bias: TorchTensor): TorchTensor {
  return (graph.kernels ? byKernel : byAten)(graph, x, weight, bias, false);
}

/** GELU(layerNorm(x)) in the compute type. Only x is kept for the backward pass: the extractor's tensors are large. */
export function layerNormGelu(graph: Graph, x: TorchTensor, weight: TorchTensor, bias: TorchTensor): TorchTensor {
  return (graph.kernels ? byKernel : byAten)(graph, x, weight, bias, true);
}

function byKernel(graph: Graph, x: TorchTensor, weight: TorchTensor, bias: TorchTensor, gelu: boolean): TorchTensor {
  const apply = (gradient?: TorchTensor): TorchTensor[] =>
    graph.aten.ops('hubert::layer_norm', x, weight, bias, NORM_EPSILON, gelu, gradient);
  return graph.recordRepeatable(
    () => apply()[0],
    [x, weight, bias],
    [x, weight, bias],
    (gradient) => {
      const [dx, weightAndBias] = apply(gradient);
      return [dx, ...deliver(graph, [weight, bias], weightAndBias)];
    },
  );
}

function byAten(graph: Graph, x: TorchTensor, weight: TorchTensor, bias: TorchTensor, gelu: boolean): TorchTensor {
  const { aten, tape, computeType } = graph;
  const axis = x.shape.slice(-1);
  const normalize = (input: TorchTensor): TorchTensor[] =>
    aten.ops('native_layer_norm', input, axis, weight, bias, NORM_EPSILON);
  const [normalized, mean, scale] = normalize(graph.float(x));
  const output = gelu ? aten.op('gelu_', aten.cast(normalized, computeType)) : normalized;
  return tape.record(output, [x, weight, bias], [x, mean, scale, weight, bias], (gradient, wanted) => {
    const input = graph.float(x);
    const beforeGelu = (): TorchTensor => {
      const [y] = normalize(input);
      return aten.op('gelu_backward.grad_input', graph.float(gradient), y, { grad_input: y });
    };
    const dy = gelu ? aten.scopes.run(beforeGelu) : graph.float(gradient);
    return aten.ops('native_layer_norm_backward', dy, input, axis, mean, scale, weight, bias, wanted);
  });
}
