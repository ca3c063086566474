import type { PositionalConv } from '../../layers.js';
import { DType, type TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import { productInto, sumRows, transposed } from './matrices.js';

export function positionalConv(graph: Graph, input: TorchTensor, conv: PositionalConv): TorchTensor {
  const { aten, computeType } = graph;
  const [width, groupWidth, kernel] = conv.direction.shape;
  const inputs = [input, conv.magnitude, conv.direction, conv.bias] as TorchTensor[];
  if (graph.kernels) return convolveByProducts(graph, input, weightNorm(graph, inputs[1], inputs[2]), inputs[3]);
  return graph.withAutograd(inputs, (x, magnitude, direction, bias) => {
    const weight = aten.op('_weight_norm', direction, magnitude, 2);
    const operands = [aten.op('mT', x), weight, bias].map((tensor) => aten.cast(tensor, computeType));
    const y = aten.op('conv1d', ...operands, [1], [kernel >> 1], [1], width / groupWidth); // [B, D, T or T + 1]
    return aten.op('contiguous', aten.op('mT', aten.op('narrow', y, 2, 0, x.shape[1])));
  });
}

/** w = g·v / ‖v‖ for each tap. With s = Σ dw·v / ‖v‖: dg = s, and dv = (dw − s·v / ‖v‖) · g / ‖v‖. */
function weightNorm({ aten, tape }: Graph, g: TorchTensor, v: TorchTensor): TorchTensor {
  const times = (a: TorchTensor, b: TorchTensor): TorchTensor => aten.op('mul.Tensor', a, b);
  const inverse = aten.op('rsqrt', aten.op('hubert::sum_rows', v, v)); // [kernel]
  const scale = times(g, inverse);
  return tape.record(times(v, scale), [g, v], [v, inverse, scale], (dw) => {
    const s = times(aten.op('hubert::sum_rows', dw, v), inverse);
    const dv = aten.op('mul_.Tensor', aten.op('addcmul', dw, v, times(s, inverse), { value: -1 }), scale);
    return [aten.op('view', s, g.shape), dv];
  });
}

/** With each group's channels laid out apart, a frame's whole window is one row, which overlaps the next frame's. */
function convolveByProducts(graph: Graph, x: TorchTensor, weight: TorchTensor, bias: TorchTensor): TorchTensor {
  const { aten, tape } = graph;
  const [rows, frames, width] = x.shape;
  const [, groupWidth, kernel] = weight.shape;
  const [groups, depth, before] = [width / groupWidth, kernel * groupWidth, kernel >> 1];

  /** [B, T, D] → [B, G, T, D / G] */
  const grouped = (y: TorchTensor): TorchTensor =>
    aten.op('transpose.int', aten.op('reshape', y, [rows, frames, groups, groupWidth]), 1, 2);
  /** [B, T, D] → [B, G, T, kernel · D / G] */
  const windowsOf = (y: TorchTensor, zeros: number): TorchTensor => {
    const padded = aten.create('zeros', [rows, groups, frames + kernel - 1, groupWidth], DType.fp32);
    aten.op('copy_', aten.op('narrow', padded, 2, zeros, frames), grouped(y));
    return aten.op('unfold', aten.op('view', padded, [rows, groups, -1]), 2, depth, groupWidth);
  };
  const eachRow = (y: TorchTensor): TorchTensor[] => aten.ops('unbind.int', y);
  /** Adds the windows' products with filters [G, kernel · D / G, D / G] to `sum` [B, T, D]. */
  const addConvolved = (sum: TorchTensor, windows: TorchTensor, filters: TorchTensor): TorchTensor => {
    const outputs = eachRow(grouped(sum));
    for (const [b, row] of eachRow(windows).entries()) productInto(graph, outputs[b], row, filters, true);
    return sum;
  };

  const windows = windowsOf(x, before);
  const taps = aten.op('view', transposed(graph, weight), [groups, groupWidth, depth]); // [G, out, kernel·in]
  const output = addConvolved(aten.op('repeat', bias, [rows, frames, 1]), windows, aten.op('mT', taps));

  return tape.record(output, [x, weight, bias], [windows, taps], (dy, [wantsInput, wantsWeight, wantsBias]) => {
    const inputGradient = (): TorchTensor => {
      const reversed = aten.op('flip', aten.op('view', taps, [groups, groupWidth, kernel, groupWidth]), [2]);
      const filters = aten.op('reshape', aten.op('transpose.int', reversed, 1, 2), [groups, depth, groupWidth]);
      return addConvolved(aten.create('zeros', x.shape, DType.fp32), windowsOf(dy, kernel - 1 - before), filters);
    };
    const weightGradient = (): TorchTensor => {
      const sum = aten.create('empty.memory_format', [groups, depth, groupWidth], DType.fp32);
      const slopes = eachRow(grouped(dy));
      for (const [b, row] of eachRow(windows).entries()) productInto(graph, sum, aten.op('mT', row), slopes[b], b > 0);
      return transposed(graph, aten.op('view', transposed(graph, sum), [width, kernel, groupWidth]));
    };
    return [
      wantsInput ? inputGradient() : undefined,
      wantsWeight ? weightGradient() : undefined,
      wantsBias ? sumRows(graph, dy) : undefined,
    ];
  });
}
