// The plain set, on ATen's own operators. It runs anywhere, and is the twin that the others are held to.
import type { LazyTensor } from '../../../formats/tensor-file.js';
import { FRAME_WINDOW } from '../../../support/frames.js';
import { gatedConvOver } from '../../composed.js';
import { melMatrices, type Spectrum } from '../../filterbank.js';
import { type Dropout, NORM_EPSILON } from '../../layers.js';
import type { NewtonSchulz } from '../../parameters.js';
import { DType, type TorchTensor as T } from '../aten.js';
import type { Graph } from '../graph.js';
import { compose } from '../ops/compose.js';
import { constant } from '../ops/constants.js';
import type { HostLengths } from '../ops/padding.js';
import { foldGroupNorm } from './first-block.js';
import { linear } from './linear.js';
import { resample } from './resample.js';
import { rotate } from './rotation.js';
import { type AdamArrays, type AdamRun, type AdamSettings, type KernelSet, UNIT_FLOOR } from './set.js';

export class AtenKernels implements KernelSet {
  /** What tensor cores take. */
  readonly rowAlignment: number = 8;
  readonly readsOverlappingRows: boolean = false;

  constructor(protected readonly graph: Graph) {}

  product(a: T, b: T, bias?: T): T {
    return bias ? this.graph.aten.op('addmm', bias, a, b) : this.graph.aten.op('mm', a, b);
  }

  exactProduct(a: T, b: T): T {
    return this.product(a, b);
  }

  productInto(output: T, a: T, b: T, accumulate: boolean): void {
    const { aten } = this.graph;
    const beta = accumulate ? 1 : 0;
    if (a.shape.length === 2) aten.op('addmm_', output, a, b, { beta });
    else if (output.shape.length === 3)
      aten.op('baddbmm_', output, a, aten.op('expand', b, [a.shape[0], -1, -1]), { beta });
    else {
      const sum = aten.op('sum.dim_IntList', aten.op('bmm', a, b), [0], { dtype: output.dtype });
      aten.op(accumulate ? 'add_.Tensor' : 'copy_', output, sum);
    }
  }

  newtonSchulz(start: T, { coefficients: [a, b, c], steps }: NewtonSchulz): T {
    const { aten } = this.graph;
    return aten.scopes.chain(start, Array.from({ length: steps }), (x) => {
      const gram = aten.op('bmm', x, aten.op('mT', x));
      return aten.op('baddbmm', x, aten.op('baddbmm', gram, gram, gram, { beta: b, alpha: c }), x, { beta: a });
    });
  }

  transposed(x: T): T {
    return this.graph.aten.op('contiguous', this.graph.aten.op('mT', x));
  }

  sumRows(x: T): T {
    return this.graph.aten.op('sum.dim_IntList', x, [...x.shape.slice(0, -1).keys()], { dtype: DType.fp32 });
  }

  add(a: T, b: T): T {
    return this.graph.aten.op('add.Tensor', a, b);
  }

  bandPowers(windows: T, spectrum: Spectrum): T {
    const { aten } = this.graph;
    const { transform, filters } = melMatrices(spectrum);
    const rows = aten.op('contiguous', aten.op('reshape', windows, [-1, FRAME_WINDOW]));
    return this.timesTable(aten.op('square_', this.timesTable(rows, transform)), filters);
  }

  /** x · tableᵀ */
  protected timesTable(x: T, table: LazyTensor): T {
    return this.exactProduct(x, this.graph.aten.op('t', constant(this.graph, table)));
  }

  resample(source: T, speeds: T, samples: number): T {
    return resample(this.graph, source, speeds, samples);
  }

  rotate(projected: T, heads: number, base: number, direction: number): T {
    return rotate(this.graph, projected, heads, base, direction);
  }

  linear(x: T, weights: T[], biases: T[]): T {
    return linear(this.graph, x, weights, biases);
  }

  gelu(x: T): T {
    const { aten, tape } = this.graph;
    return tape.record(aten.op('gelu', x), [x], [x], (dy) => [aten.op('gelu_backward', aten.cast(dy, x.dtype), x)]);
  }

  dropout(x: T, { rate, seed }: Dropout): T {
    const { aten, tape } = this.graph;
    aten.seed(seed);
    const [output, kept] = aten.ops('native_dropout', x, rate, true);
    const { dtype } = x;
    return tape.record(output, [x], [kept], (gradient) => [
      aten.op('native_dropout_backward', aten.cast(gradient, dtype), kept, 1 / (1 - rate)),
    ]);
  }

  residual(x: T, branch: T, noise: Dropout | undefined): T {
    const dropped = noise ? this.dropout(branch, noise) : branch;
    return this.graph.tape.record(this.add(x, dropped), [x, dropped], [], (gradient) => [gradient, gradient]);
  }

  layerNorm(x: T, weight: T, bias: T, thenGelu: boolean): T {
    const { graph } = this;
    const { aten, tape, computeType } = graph;
    const axis = x.shape.slice(-1);
    const normalize = (input: T): T[] => aten.ops('native_layer_norm', input, axis, weight, bias, NORM_EPSILON);
    const [normalized, mean, scale] = normalize(graph.float(x));
    const output = thenGelu ? aten.op('gelu_', aten.cast(normalized, computeType)) : normalized;
    return tape.record(output, [x, weight, bias], [x, mean, scale, weight, bias], (gradient, wanted) => {
      const input = graph.float(x);
      const beforeGelu = (): T => {
        const [y] = normalize(input);
        return aten.op('gelu_backward.grad_input', graph.float(gradient), y, { grad_input: y });
      };
      const dy = thenGelu ? aten.scopes.run(beforeGelu) : graph.float(gradient);
      return aten.ops('native_layer_norm_backward', dy, input, axis, mean, scale, weight, bias, wanted);
    });
  }

  attention(projected: T, heads: number, lengths: HostLengths | undefined, noise: Dropout | undefined): T {
    const { aten } = this.graph;
    const [rows, frames] = projected.shape;
    return this.graph.withAutograd([projected], (qkv) => {
      const parts = aten.ops('unbind.int', aten.op('view', qkv, [rows, frames, 3, heads, -1]), 2);
      const qkvHeads = parts.map((part) => aten.op('transpose.int', part, 1, 2));
      const context = this.attend(qkvHeads, lengths, noise);
      return aten.op('reshape', aten.op('transpose.int', context, 1, 2), [rows, frames, -1]);
    });
  }

  gatedConv(x: T, weight: T, before: number): T {
    return compose(this.graph, [x, weight], (p, x, weight) => gatedConvOver(p, x, weight, before));
  }

  positionalConv(...inputs: [x: T, magnitude: T, direction: T, bias: T]): T {
    const { aten, computeType } = this.graph;
    return this.graph.withAutograd(inputs, (x, magnitude, direction, bias) => {
      const [width, groupWidth, kernel] = direction.shape;
      const weight = aten.op('_weight_norm', direction, magnitude, 2);
      const operands = [aten.op('mT', x), weight, bias].map((tensor) => aten.cast(tensor, computeType));
      const y = aten.op('conv1d', ...operands, [1], [kernel >> 1], [1], width / groupWidth); // [B, D, T or T + 1]
      return aten.op('contiguous', aten.op('mT', aten.op('narrow', y, 2, 0, x.shape[1])));
    });
  }

  groupNormBlock(waveforms: T, weight: T, stride: number, gain: T, shift: T, lengths: HostLengths | undefined): T {
    const { windows, filters } = foldGroupNorm(this.graph, waveforms, weight, stride, gain, shift, lengths);
    return this.windowGelu(windows, filters);
  }

  unitRows(x: T, divisor: number): T {
    const { graph } = this;
    const { aten } = graph;
    return graph.withAutograd([x], (input) => {
      const rows = graph.float(input);
      const norms = aten.op('clamp_min', aten.op('linalg_vector_norm', rows, 2, [1], true), UNIT_FLOOR);
      const unit = aten.op('div.Tensor', rows, norms);
      return divisor === 1 ? unit : aten.op('div.Scalar', unit, divisor);
    });
  }

  filterGradient(weight: T, gradient: T, windows: T[]): T | undefined {
    const { aten } = this.graph;
    const [outputs, inputs, kernel] = weight.shape;
    const sums = aten.create('empty.memory_format', [outputs, kernel * inputs], DType.fp32);
    const widths = windows.map(({ shape }) => shape[2]);
    for (const [i, sum] of aten.ops('split_with_sizes', sums, widths, 1).entries()) {
      this.productInto(sum, aten.op('mT', gradient), windows[i], false);
    }
    return this.transposed(aten.op('view', sums, [outputs, kernel, inputs]));
  }

  afterGradients(work: () => void): void {
    work();
  }

  flushGradients(): void {}

  adam({ weights, gradients, means, squares }: AdamArrays, runs: readonly AdamRun[], step: AdamSettings): boolean {
    const { aten } = this.graph;
    // The kernel reads the step counts on the device and does not advance them. It divides by grad_scale.
    const [rate, scale, skipped, ...counts] = aten.ops('unbind.int', step.scalars);
    const slices = [weights, gradients, means, squares].map((flat) =>
      runs.map(({ start, end }) => aten.op('narrow', flat, 0, start, end - start)),
    );
    aten.ops(step.decoupled ? '_fused_adamw_.tensor_lr' : '_fused_adam_.tensor_lr', ...slices, [], counts, {
      lr: rate,
      beta1: step.betas[0],
      beta2: step.betas[1],
      weight_decay: step.weightDecay,
      eps: step.epsilon,
      amsgrad: false,
      maximize: false,
      grad_scale: aten.op('reciprocal', scale),
      found_inf: skipped,
    });
    return false;
  }

  /** Q, K and V, and the result, are each [B, heads, T, D / heads]. */
  protected attend([q, k, v]: T[], lengths: HostLengths | undefined, noise: Dropout | undefined): T {
    const { aten } = this.graph;
    // Any mask turns flash attention off, so an unpadded batch passes none.
    const unpadded = lengths?.unpadded(this.graph, q.shape[2]);
    const mask = unpadded && aten.op('view', unpadded, [q.shape[0], 1, 1, -1]);
    if (noise) aten.seed(noise.seed);
    return aten.op('scaled_dot_product_attention', q, k, v, mask, noise?.rate ?? 0);
  }

  /** GELU(windows [B, T, K] · filters [B, C, K]ᵀ), computed again for the backward pass rather than kept. */
  protected windowGelu(windows: T, filters: T): T {
    const { aten, tape, computeType } = this.graph;
    const normalized = (): T => aten.op('bmm', windows, aten.op('mT', filters)); // [B, T, C]
    return tape.record(aten.op('gelu_', normalized()), [filters], [windows, filters], (gradient) => {
      const x = normalized();
      const dx = aten.op('gelu_backward.grad_input', aten.cast(gradient, computeType), x, { grad_input: x });
      return [aten.op('bmm', aten.op('mT', dx), windows)];
    });
  }
}
