import { elementCount } from '../../../support/shapes.js';
import { DType, type TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import { product, productInto, sumRows } from './matrices.js';

/** x · Wᵀ + b, for one weight or for several stacked into one product. `biases` may be empty. */
export function linear(graph: Graph, x: TorchTensor, weights: TorchTensor[], biases: TorchTensor[]): TorchTensor {
  const { aten, tape, computeType } = graph;
  const shape = x.shape;
  const leading = shape.slice(0, -1);
  const asRows = (y: TorchTensor): TorchTensor =>
    aten.op('reshape', aten.cast(y, computeType), [elementCount(leading), y.shape.at(-1)]);

  const rows = asRows(x);
  const weight = graph.forCompute(...weights);
  const bias = biases.length > 0 ? graph.forCompute(...biases) : undefined;
  const output = aten.op('view', product(graph, rows, aten.op('t', weight), bias), [...leading, weight.shape[0]]);

  const input = tape.wants(...weights) ? graph.forBackward(x, rows, asRows) : undefined;
  return tape.record(
    output,
    [x, ...weights, ...biases],
    [weight, ...(input?.saved ?? [])],
    (gradient, [wantsInput, ...wanted]) => {
      const dy = asRows(gradient);
      const wantsBias = wanted.slice(weights.length).includes(true);
      return [
        wantsInput ? aten.op('view', product(graph, dy, weight), shape) : undefined,
        ...(input ? weightGradients(graph, weights, dy, input.make()) : weights.map(() => undefined)),
        ...(wantsBias ? deliver(graph, biases, sumRows(graph, dy)) : []),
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
  const { aten } = graph;
  const slot = graph.computeType === DType.fp32 ? graph.gradientSlot(weights) : undefined;
  if (!slot) return deliver(graph, weights, product(graph, aten.op('t', dy), rows));
  productInto(graph, slot, aten.op('t', dy), rows, true);
  return weights.map(() => undefined);
}

/** Adds a stacked gradient to its parameters in one operation if it can, and else splits it for the tape. */
export function deliver(graph: Graph, tensors: TorchTensor[], stacked: TorchTensor): (TorchTensor | undefined)[] {
  const slot = graph.gradientSlot(tensors);
  if (!slot) return graph.aten.ops('chunk', stacked, tensors.length);
  graph.aten.op('add_.Tensor', slot, stacked);
  return tensors.map(() => undefined);
}
