// Playing rows at other speeds, on ATen's operators.
import { LANCZOS, PHASES, TAPS } from '../../augmentation.js';
import { DType, type TorchTensor as T } from '../aten.js';
import type { Graph } from '../graph.js';
import { constant } from '../ops/constants.js';

export function lanczos(graph: Graph): T {
  return constant(graph, { name: 'Lanczos', shape: [TAPS, PHASES], read: () => LANCZOS });
}

export function resample(graph: Graph, source: T, speeds: T, samples: number): T {
  const { aten } = graph;
  const [rows, length] = source.shape;
  // In float64: float32 cannot tell the phases apart after four seconds.
  const steps = aten.op('mul.Scalar', aten.op('unsqueeze', speeds, 1), PHASES);
  const inPhases = aten.cast(aten.op('mul.Tensor', aten.ramp(samples, DType.fp64), steps), DType.int64); // [B, N]
  const whole = aten.op('bitwise_right_shift.Tensor_Scalar', inPhases, Math.log2(PHASES));
  const phase = aten.op('bitwise_and_.Scalar', inPhases, PHASES - 1);
  const sum = aten.create('zeros', [rows, samples], DType.fp32);
  for (const [tap, weights] of aten.ops('unbind.int', lanczos(graph)).entries()) {
    aten.scopes.run(() => {
      const under = aten.op('gather', aten.op('narrow', source, 1, tap, length - TAPS), 1, whole);
      aten.op('addcmul_', sum, under, aten.op('gather', aten.op('expand', weights, [rows, -1]), 1, phase));
    });
  }
  return sum;
}
