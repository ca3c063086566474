// The operators of native/kernels: only on a CPU, in float32. Given a gradient, each runs backwards.

import { fftTables, type Spectrum } from '../../filterbank.js';
import { type Dropout, NORM_EPSILON } from '../../layers.js';
import type { NewtonSchulz } from '../../parameters.js';
import { DType, type TorchTensor as T } from '../aten.js';
import type { Graph } from '../graph.js';
import { constant } from '../ops/constants.js';
import type { HostLengths } from '../ops/padding.js';
import { AtenKernels } from './aten.js';
import { newtonSchulz } from './cpu-newton-schulz.js';
import { convolveByProducts, weightNorm } from './cpu-positions.js';
import { lanczos } from './resample.js';
import { turnsFor } from './rotation.js';

export class CpuKernels extends AtenKernels {
  override readonly rowAlignment = 1;
  override readonly readsOverlappingRows = true;

  constructor(
    graph: Graph,
    private readonly trainsInInt16 = false,
  ) {
    super(graph);
  }

  /** Only gradients bear the rounding. Features, labels and scores do not. */
  private get inInt16(): boolean {
    return this.trainsInInt16 && this.graph.isDifferentiating;
  }

  override product(a: T, b: T, bias?: T, inInt16 = this.inInt16): T {
    const output = this.graph.aten.create('empty.memory_format', [a.shape[0], b.shape[1]], DType.fp32);
    this.graph.aten.ops('hubert::product', output, a, b, bias, false, inInt16);
    return output;
  }

  override exactProduct(a: T, b: T): T {
    return this.product(a, b, undefined, false);
  }

  override productInto(output: T, a: T, b: T, accumulate: boolean): void {
    this.graph.aten.ops('hubert::product', output, a, b, null, accumulate, this.inInt16);
  }

  override newtonSchulz(x: T, method: NewtonSchulz): T {
    return newtonSchulz(this.graph.aten, x, method, this.trainsInInt16);
  }

  override bandPowers(windows: T, spectrum: Spectrum): T {
    const { aten } = this.graph;
    const tables = fftTables(spectrum);
    if (!tables) return super.bandPowers(windows, spectrum);
    const windowed = aten.op('mul.Tensor', windows, constant(this.graph, tables.window));
    const parts = aten.op('view_as_real', aten.op('fft_rfft', windowed, spectrum.fftSize));
    return this.timesTable(aten.op('reshape', aten.op('square_', parts), [-1, spectrum.fftSize + 2]), tables.filters);
  }

  override resample(source: T, speeds: T, samples: number): T {
    return this.graph.aten.op('hubert::resample', source, speeds, lanczos(this.graph), samples);
  }

  override rotate(projected: T, heads: number, base: number, direction: number): T {
    const { aten } = this.graph;
    const turns = aten.op('flatten.using_ints', turnsFor(this.graph, projected, heads, base), 2, 4);
    // The angles of Q's second half have their own signs.
    const [cos, sin] = aten.ops('unbind.int', aten.op('select.int', turns, 2, 1)); // [T, pairs]
    return aten.op('hubert::rotate', projected, cos, sin, direction);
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

  override dropout(x: T, noise: Dropout): T {
    return this.graph.tape.record(this.drop(x, noise), [x], [], (gradient) => [this.drop(gradient, noise)]);
  }

  override residual(x: T, branch: T, noise: Dropout | undefined): T {
    if (!noise) return super.residual(x, branch, noise);
    const output = this.drop(branch, noise, x);
    return this.graph.tape.record(output, [x, branch], [], (gradient) => [gradient, this.drop(gradient, noise)]);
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
    const { aten } = this.graph;
    const [rate, seed] = noise ? [noise.rate, aten.offsetOf(noise.seed)] : [0, 0];
    const attend = (gradient?: T): T =>
      aten.op('hubert::attention', projected, heads, keys, rate, seed, gradient, aten.key.tensor, this.inInt16);
    return this.graph.tape.record(attend(), [projected], [projected], (gradient) => [attend(gradient)]);
  }

  override gatedConv(x: T, weight: T, before: number): T {
    const apply = (gradient?: T): T[] => this.graph.aten.ops('hubert::gated_conv', x, weight, before, gradient);
    return this.graph.tape.record(apply()[0], [x, weight], [x, weight], apply);
  }

  override positionalConv(x: T, magnitude: T, direction: T, bias: T): T {
    return convolveByProducts(this.graph, x, weightNorm(this.graph, magnitude, direction), bias);
  }

  private drop(x: T, { rate, seed }: Dropout, addend?: T): T {
    const { aten } = this.graph;
    return aten.op('hubert::dropout', x, rate, aten.offsetOf(seed), addend, aten.key.tensor);
  }

  protected override windowGelu(windows: T, filters: T): T {
    const { graph } = this;
    const columns = this.transposed(filters);
    const apply = (gradient?: T): T => graph.aten.op('hubert::window_gelu', windows, columns, gradient);
    return graph.recordRepeatable(apply, [filters], [windows, columns], (dy) => [graph.aten.op('mT', apply(dy))]);
  }
}
