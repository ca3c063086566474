// The engine interface on libtorch. Each operation runs in a scope of its own, and is written in ops/.
import type { Engine, EngineInfo } from '../engine.js';
import type { Affine, Attention, ConvBlock, Dropout, Norm, PositionalConv, Tensor } from '../layers.js';
import type { ParameterShape } from '../parameters.js';
import { type Aten, DType, type TorchTensor } from './aten.js';
import { Graph } from './graph.js';
import { selfAttention } from './ops/attention.js';
import { convBlock } from './ops/convolution.js';
import { replaceFrames, selectFrames, zeroChannels } from './ops/frames.js';
import { linear } from './ops/linear.js';
import { cosineLogits, countCorrect, crossEntropy, ctcLoss, sumOfSquares, weightedSum } from './ops/losses.js';
import { nearest } from './ops/nearest.js';
import { layerNorm } from './ops/norm.js';
import { HostLengths, standardize, zeroPadding } from './ops/padding.js';
import { dropout, gelu, residual, scaleGradient } from './ops/pointwise.js';
import { positionalConv } from './ops/positions.js';
import { TorchParameters } from './parameters.js';

type T = TorchTensor;
type Lengths = HostLengths | undefined;

export class TorchEngine implements Engine {
  private readonly graph: Graph;

  constructor(
    readonly aten: Aten,
    readonly info: EngineInfo,
    private readonly activationCheckpointing: boolean,
    kernels: boolean,
  ) {
    this.graph = new Graph(aten, DType[info.precision], kernels);
  }

  scope<R>(compute: () => R): R {
    return this.aten.scopes.run(compute);
  }

  chain<Item>(x: T, items: readonly Item[], step: (x: Tensor, item: Item, index: number) => Tensor): T {
    return this.aten.scopes.chain(x, items, (input, item, i) => step(input, item, i) as T);
  }

  block(x: T, compute: (x: Tensor) => Tensor): Tensor {
    if (!this.activationCheckpointing) return this.scope(() => compute(x));
    return this.graph.tape.recompute(x, (input) => compute(input) as T);
  }

  keep(tensor: T): T {
    return tensor.retain();
  }

  dispose(tensor: T): void {
    tensor.release();
  }

  memory(): { tensors: number; peakDeviceBytes?: number } {
    const { scopes, addon, device, onCuda } = this.aten;
    return { tensors: scopes.live, peakDeviceBytes: onCuda ? addon.peakDeviceBytes(device) : undefined };
  }

  upload(values: Float32Array, shape: readonly number[]): T {
    return this.aten.upload(values, shape);
  }

  read(tensor: T): Float32Array {
    return this.aten.read(tensor, Float32Array);
  }

  lengths(values: readonly number[], padded: number): Lengths {
    return values.every((length) => length === padded) ? undefined : new HostLengths(values);
  }

  parameters(shapes: readonly ParameterShape[]): TorchParameters {
    return new TorchParameters(this.aten, shapes, this.graph.computeType);
  }

  differentiate<R extends { loss: Tensor }>(forward: () => R, onFinished?: (parameter: Tensor) => void): R {
    const one = (): T => this.aten.create('ones', [], DType.fp32);
    return this.graph.tape.differentiate(forward as () => R & { loss: T }, one, onFinished);
  }

  standardize(waveforms: T, lengths: Lengths, epsilon: number): T {
    return this.run(standardize, waveforms, lengths, epsilon);
  }

  convBlock(x: T, block: ConvBlock, lengths: Lengths): T {
    return this.run(convBlock, x, block, lengths);
  }

  positionalConv(x: T, conv: PositionalConv): T {
    return this.run(positionalConv, x, conv);
  }

  selfAttention(x: T, attention: Attention, lengths: Lengths, noise: Dropout | undefined): T {
    return this.run(selfAttention, x, attention, lengths, noise);
  }

  linear(x: T, { weight, bias }: Affine): T {
    return this.run(linear, x, [weight as T], bias ? [bias as T] : []);
  }

  layerNorm(x: T, { weight, bias }: Norm): T {
    return this.run(layerNorm, x, weight as T, bias as T);
  }

  gelu(x: T): T {
    return this.run(gelu, x);
  }

  dropout(x: T, noise: Dropout | undefined): T {
    return this.run(dropout, x, noise);
  }

  residual(x: T, branch: T, noise: Dropout | undefined): T {
    return this.run(residual, x, branch, noise);
  }

  zeroPadding(x: T, lengths: Lengths): T {
    return this.run(zeroPadding, x, lengths);
  }

  scaleGradient(x: T, factor: number): T {
    return this.run(scaleGradient, x, factor);
  }

  replaceFrames(x: T, mask: Uint8Array, embedding: T): T {
    return this.run(replaceFrames, x, mask, embedding);
  }

  zeroChannels(x: T, mask: Uint8Array): T {
    return this.run(zeroChannels, x, mask);
  }

  selectFrames(x: T, frames: Int32Array): T {
    return this.run(selectFrames, x, frames);
  }

  cosineLogits(x: T, embeddings: T, temperature: number): T {
    return this.run(cosineLogits, x, embeddings, temperature);
  }

  crossEntropy(logits: T, labels: Int32Array): T {
    return this.run(crossEntropy, logits, labels);
  }

  countCorrect(logits: T, labels: Int32Array): T {
    return this.run(countCorrect, logits, labels);
  }

  ctcLoss(logits: T, frames: readonly number[], targets: readonly Int32Array[]): T {
    return this.run(ctcLoss, logits, frames, targets);
  }

  sumOfSquares(x: T): T {
    return this.run(sumOfSquares, x);
  }

  weightedSum(terms: readonly (readonly [number, T])[]): T {
    return this.run(weightedSum, terms);
  }

  stack(scalars: readonly T[]): T {
    return this.aten.op('stack', scalars);
  }

  nearest(points: T, centroids: T): { indices: Int32Array; squaredDistances: Float32Array } {
    return this.run(nearest, points, centroids);
  }

  private run<Values extends unknown[], R>(operation: (graph: Graph, ...values: Values) => R, ...values: Values): R {
    return this.scope(() => operation(this.graph, ...values));
  }
}
