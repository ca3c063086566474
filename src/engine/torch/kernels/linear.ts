import { elementCount } from '../../../support/shapes.js';
import { DType, type TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';

export function linear(graph: Graph, x: TorchTensor, weights: TorchTensor[], biases: TorchTensor[]): TorchTensor {
  const { aten, tape, computeType, kernels } = graph;
  const shape = x.shape;
  const leading = shape.slice(0, -1);
  const asRows = (y: TorchTensor): TorchTensor =>
    aten.op('reshape', aten.cast(y, computeType), [elementCount(leading), y.shape.at(-1)]);

  const rows = asRows(x);
  const weight = graph.forCompute(...weights);
  const bias = biases.length > 0 ? graph.forCompute(...biases) : undefined;
  const output = aten.op('view', kernels.product(rows, aten.op('t', weight), bias), [...leading, weight.shape[0]]);

  const input = tape.wants(...weights) ? graph.forBackward(x, rows, asRows) : undefined;
  return tape.record(
    output,
    [x, ...weights, ...biases],
    [weight, ...(input?.saved ?? [])],
    (gradient, [wantsInput, ...wanted]) => {
      const dy = asRows(gradient);
      const wantsBias = wanted.slice(weights.length).includes(true);
      return [
        wantsInput ? aten.op('view', kernels.product(dy, weight), shape) : undefined,
        ...(input ? weightGradients(graph, weights, dy, input.make()) : weights.map(() => undefined)),
        ...(wantsBias ? graph.deliver(biases, kernels.sumRows(dy)) : []),
      ];
    },
  );
}

function weightGradients(
  graph: Graph,
  weights: TorchTensor[],
  dy: TorchTensor,
  rows: TorchTensor,
): (TorchTensor | undefined)[] {
  const { aten, kernels } = graph;
  const slot = graph.computeType === DType.fp32 ? graph.gradientSlot(weights) : undefined;
  if (!slot) return graph.deliver(weights, kernels.product(aten.op('t', dy), rows));
  kernels.productInto(slot, aten.op('t', dy), rows, true);
  return weights.map(() => undefined);
}
