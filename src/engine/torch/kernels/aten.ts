// The plain set, on ATen's own operators. It runs anywhere, and is the twin that the others are held to.
import { type Dropout, NORM_EPSILON } from '../../layers.js';
import { DType, type TorchTensor as T } from '../aten.js';
import type { Graph } from '../graph.js';
import type { HostLengths } from '../ops/padding.js';
import type { KernelSet } from './set.js';

export class AtenKernels implements KernelSet {
  /** What tensor cores take. */
  readonly rowAlignment: number = 8;
  readonly readsOverlappingRows: boolean = false;

  constructor(protected readonly graph: Graph) {}

  product(a: T, b: T, bias?: T): T {
    return bias ? this.graph.aten.op('addmm', bias, a, b) : this.graph.aten.op('mm', a, b);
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

  transposed(x: T): T {
    return this.graph.aten.op('contiguous', this.graph.aten.op('mT', x));
  }

  sumRows(x: T): T {
    return this.graph.aten.op('sum.dim_IntList', x, [...x.shape.slice(0, -1).keys()], { dtype: DType.fp32 });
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
    const { aten, tape } = this.graph;
    const dropped = noise ? this.dropout(branch, noise) : branch;
    return tape.record(aten.op('add.Tensor', x, dropped), [x, dropped], [], (gradient) => [gradient, gradient]);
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
    // Any mask turns flash attention off, so an unpadded batch passes none.
    const unpadded = lengths?.unpadded(this.graph, frames);
    const mask = unpadded && aten.op('view', unpadded, [rows, 1, 1, frames]);
    if (noise) aten.seed(noise.seed);
    return this.graph.withAutograd([projected], (qkv) => {
      const parts = aten.ops('unbind.int', aten.op('view', qkv, [rows, frames, 3, heads, -1]), 2);
      const [q, k, v] = parts.map((part) => aten.op('transpose.int', part, 1, 2)); // [B, heads, T, D / heads]
      const context = aten.op('scaled_dot_product_attention', q, k, v, mask, noise?.rate ?? 0);
      return aten.op('reshape', aten.op('transpose.int', context, 1, 2), [rows, frames, -1]);
    });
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

  windowGelu(windows: T, filters: T): T {
    const { aten, tape, computeType } = this.graph;
    const normalized = (): T => aten.op('bmm', windows, aten.op('mT', filters)); // [B, T, C]
    return tape.record(aten.op('gelu_', normalized()), [filters], [windows, filters], (gradient) => {
      const x = normalized();
      const dx = aten.op('gelu_backward.grad_input', aten.cast(gradient, computeType), x, { grad_input: x });
      return [aten.op('bmm', aten.op('mT', dx), windows)];
    });
  }
}
