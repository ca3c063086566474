// Rotary positions on ATen's operators, and their table.
import type { LazyTensor } from '../../../formats/tensor-file.js';
import { rotaryAngles } from '../../rotation.js';
import type { TorchTensor as T } from '../aten.js';
import type { Graph } from '../graph.js';
import { constant } from '../ops/constants.js';

export function rotate(graph: Graph, projected: T, heads: number, base: number, direction: number): T {
  const { aten, computeType } = graph;
  const [rows, frames] = projected.shape;
  const [cos, sin] = aten.ops('unbind.int', aten.cast(turnsFor(graph, projected, heads, base), computeType));
  const halves = aten.op('reshape', aten.cast(projected, computeType), [rows, frames, 3, heads, 2, -1]);
  const swapped = aten.op('flip', halves, [4]);
  const turned = aten.op('addcmul_', aten.op('mul.Tensor', halves, cos), swapped, sin, { value: direction });
  return aten.op('view', turned, projected.shape);
}

/** The part of `turnsTable` for these frames. Lengths share tables, each twice as long as the last. */
export function turnsFor(graph: Graph, { shape: [, frames, channels] }: T, heads: number, base: number): T {
  const table = turnsTable(base, channels / (3 * heads * 2), 2 ** Math.ceil(Math.log2(Math.max(frames, 256))));
  return graph.aten.op('narrow', constant(graph, table), 1, 0, frames);
}

/** [cosines and sines, T, Q K and V, 1, halves, pairs]. V's angles are 0, and the sines of the first half are negated. */
function turnsTable(base: number, pairs: number, frames: number): LazyTensor {
  const read = (): Float32Array => {
    const angles = rotaryAngles(base, pairs, frames);
    const perFrame = 3 * 2 * pairs;
    const table = new Float32Array(2 * frames * perFrame);
    for (let i = 0; i < frames * perFrame; i++) {
      const half = Math.floor((i % perFrame) / pairs);
      const angle = half < 4 ? angles[Math.floor(i / perFrame) * pairs + (i % pairs)] : 0;
      table[i] = Math.cos(angle);
      table[frames * perFrame + i] = half % 2 === 0 ? -Math.sin(angle) : Math.sin(angle);
    }
    return table;
  };
  return { name: `turns(${base},${pairs},${frames})`, shape: [2, frames, 3, 1, 2, pairs], read };
}
