// The positional convolution on the CPU kernels' product.
import { DType, type TorchTensor as T } from '../aten.js';
import type { Graph } from '../graph.js';

/** w = g·v / ‖v‖ for each tap. With s = Σ dw·v / ‖v‖: dg = s, and dv = (dw − s·v / ‖v‖) · g / ‖v‖. */
export function weightNorm({ aten, tape }: Graph, g: T, v: T): T {
  const times = (a: T, b: T): T => aten.op('mul.Tensor', a, b);
  const inverse = aten.op('rsqrt', aten.op('hubert::sum_rows', v, v)); // [kernel]
  const scale = times(g, inverse);
  return tape.record(times(v, scale), [g, v], [v, inverse, scale], (dw) => {
    const s = times(aten.op('hubert::sum_rows', dw, v), inverse);
    const dv = aten.op('mul_.Tensor', aten.op('addcmul', dw, v, times(s, inverse), { value: -1 }), scale);
    return [aten.op('view', s, g.shape), dv];
  });
}

/** With each group's channels laid out apart, a frame's whole window is one row, which overlaps the next frame's. */
export function convolveByProducts(graph: Graph, x: T, weight: T, bias: T): T {
  const { aten, tape, kernels } = graph;
  const [rows, frames, width] = x.shape;
  const [, groupWidth, kernel] = weight.shape;
  const [groups, depth, before] = [width / groupWidth, kernel * groupWidth, kernel >> 1];

  /** [B, T, D] → [B, G, T, D / G] */
  const grouped = (y: T): T =>
    aten.op('transpose.int', aten.op('reshape', y, [rows, frames, groups, groupWidth]), 1, 2);
  /** [B, T, D] → [B, G, T, kernel · D / G] */
  const windowsOf = (y: T, zeros: number): T => {
    const padded = aten.create('zeros', [rows, groups, frames + kernel - 1, groupWidth], DType.fp32);
    aten.op('copy_', aten.op('narrow', padded, 2, zeros, frames), grouped(y));
    return aten.op('unfold', aten.op('view', padded, [rows, groups, -1]), 2, depth, groupWidth);
  };
  const eachRow = (y: T): T[] => aten.ops('unbind.int', y);
  /** Adds the windows' products with filters [G, kernel · D / G, D / G] to `sum` [B, T, D]. */
  const addConvolved = (sum: T, windows: T, filters: T): T => {
    const outputs = eachRow(grouped(sum));
    for (const [b, row] of eachRow(windows).entries()) kernels.productInto(outputs[b], row, filters, true);
    return sum;
  };

  const windows = windowsOf(x, before);
  const taps = aten.op('view', kernels.transposed(weight), [groups, groupWidth, depth]); // [G, out, kernel·in]
  const output = addConvolved(aten.op('repeat', bias, [rows, frames, 1]), windows, aten.op('mT', taps));

  return tape.record(output, [x, weight, bias], [windows, taps], (dy, [wantsInput, wantsWeight, wantsBias]) => {
    const inputGradient = (): T => {
      const reversed = aten.op('flip', aten.op('view', taps, [groups, groupWidth, kernel, groupWidth]), [2]);
      const filters = aten.op('reshape', aten.op('transpose.int', reversed, 1, 2), [groups, depth, groupWidth]);
      return addConvolved(aten.create('zeros', x.shape, DType.fp32), windowsOf(dy, kernel - 1 - before), filters);
    };
    const weightGradient = (): T => {
      const sum = aten.create('empty.memory_format', [groups, depth, groupWidth], DType.fp32);
      const slopes = eachRow(grouped(dy));
      for (const [b, row] of eachRow(windows).entries()) kernels.productInto(sum, aten.op('mT', row), slopes[b], b > 0);
      return kernels.transposed(aten.op('view', kernels.transposed(sum), [width, kernel, groupWidth]));
    };
    return [
      wantsInput ? inputGradient() : undefined,
      wantsWeight ? weightGradient() : undefined,
      wantsBias ? kernels.sumRows(dy) : undefined,
    ];
  });
}
