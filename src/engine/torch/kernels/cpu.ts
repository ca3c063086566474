// The operators of native/kernels: only on a CPU, in float32. Given a gradient, each runs backwards.
import { type Dropout, NORM_EPSILON } from '../../layers.js';
import { DType, type TorchTensor as T } from '../aten.js';
import type { HostLengths } from '../ops/padding.js';
import { AtenKernels } from './aten.js';
import { convolveByProducts, weightNorm } from './cpu-positions.js';

export class CpuKernels extends AtenKernels {
  override readonly rowAlignment = 1;
  override readonly readsOverlappingRows = true;

  override product(a: T, b: T, bias?: T): T {
    const output = this.graph.aten.create('empty.memory_format', [a.shape[0], b.shape[1]], DType.fp32);
    this.graph.aten.ops('hubert::product', output, a, b, bias, false);
    return output;
  }

  override productInto(output: T, a: T, b: T, accumulate: boolean): void {
    this.graph.aten.ops('hubert::product', output, a, b, null, accumulate);
  }

  override transposed(x: T): T {
    return this.graph.aten.op('hubert::transpose', x);
  }

  override sumRows(x: T): T {
    return this.graph.aten.op('hubert::sum_rows', x);
  }

  override gelu(x: T): T {
    const apply = (gradient?: T): T => this.graph.aten.op('hubert::gelu', x, gradient);
    return this.graph.recordRepeatable(apply, [x], [x], (gradient) => [apply(gradient)]);
  }

  override dropout(x: T, { rate, seed }: Dropout): T {
    const drop = (y: T): T => this.graph.aten.op('hubert::dropout', y, rate, seed);
    return this.graph.tape.record(drop(x), [x], [], (gradient) => [drop(gradient)]);
  }

  override residual(x: T, branch: T, noise: Dropout | undefined): T {
    if (!noise) return super.residual(x, branch, noise);
    const drop = (y: T, addend?: T): T => this.graph.aten.op('hubert::dropout', y, noise.rate, noise.seed, addend);
    return this.graph.tape.record(drop(branch, x), [x, branch], [], (gradient) => [gradient, drop(gradient)]);
  }

  override layerNorm(x: T, weight: T, bias: T, thenGelu: boolean): T {
    const inputs = [x, weight, bias];
    const apply = (dy?: T): T[] => this.graph.aten.ops('hubert::layer_norm', ...inputs, NORM_EPSILON, thenGelu, dy);
    const make = (): T => apply()[0];
    return this.graph.recordRepeatable(make, inputs, inputs, (gradient) => {
      const [dx, weightAndBias] = apply(gradient);
      return [dx, ...this.graph.deliver([weight, bias], weightAndBias)];
    });
  }

  override attention(projected: T, heads: number, lengths: HostLengths | undefined, noise: Dropout | undefined): T {
    const [rows, frames] = projected.shape;
    const keys = Array.from({ length: rows }, (_, b) => Math.min(frames, lengths?.values[b] ?? frames));
    const attend = (gradient?: T): T =>
      this.graph.aten.op('hubert::attention', projected, heads, keys, noise?.rate ?? 0, noise?.seed ?? 0, gradient);
    return this.graph.tape.record(attend(), [projected], [projected], (gradient) => [attend(gradient)]);
  }

  override positionalConv(x: T, magnitude: T, direction: T, bias: T): T {
    return convolveByProducts(this.graph, x, weightNorm(this.graph, magnitude, direction), bias);
  }

  protected override windowGelu(windows: T, filters: T): T {
    const { graph } = this;
    const columns = this.transposed(filters);
    const apply = (gradient?: T): T => graph.aten.op('hubert::window_gelu', windows, columns, gradient);
    return graph.recordRepeatable(apply, [filters], [windows, columns], (dy) => [graph.aten.op('mT', apply(dy))]);
  }
}
