// The engine interface on libtorch. Each operation runs in a scope of its own, and is written in ops/.

import type { Arithmetic, Operand } from '../arithmetic.js';
import type { Engine, EngineInfo } from '../engine.js';
import type { Affine, Dropout, Norm, PositionalConv, Tensor } from '../layers.js';
import type { ParameterShape } from '../parameters.js';
import type { Recorder } from '../recording.js';
import type { HostArray } from '../tensor.js';
import { type Aten, DType, type TorchTensor } from './aten.js';
import { Graph, type MakeKernels } from './graph.js';
import { arithmeticOn, asFloat } from './ops/arithmetic.js';
import { selfAttention } from './ops/attention.js';
import { mixIn, playAt, spanMask } from './ops/augmentation.js';
import { compose, wholeRows } from './ops/compose.js';
import { convBlock } from './ops/convolution.js';
import { replaceFrames, selectFrames, zeroChannels } from './ops/frames.js';
import { logMel } from './ops/log-mel.js';
import { cosineLogits, crossEntropy, ctcLoss, isCorrect, sum, sumOfSquares, weightedSum } from './ops/losses.js';
import { nearest } from './ops/nearest.js';
import { HostLengths, standardize, zeroPadding } from './ops/padding.js';
import { scaleGradient } from './ops/pointwise.js';
import { TorchParameters } from './parameters.js';

type T = TorchTensor;
type Lengths = HostLengths | undefined;

export class TorchEngine implements Engine {
  readonly math: Arithmetic<Operand>;
  private readonly graph: Graph;

  constructor(
    readonly aten: Aten,
    readonly info: EngineInfo,
    private readonly activationCheckpointing: boolean,
    kernels: MakeKernels,
    readonly recorder?: Recorder,
  ) {
    this.math = arithmeticOn(aten);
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

  isIdle(): boolean {
    return !this.aten.onCuda || this.aten.addon.isIdle(this.aten.device);
  }

  upload(values: HostArray, shape: readonly number[]): T {
    return this.aten.upload(values, shape);
  }

  read(tensor: T): Float32Array {
    return this.aten.read(tensor, Float32Array);
  }

  lengths(values: readonly number[], padded: number): Lengths {
    return values.every((length) => length === padded) ? undefined : new HostLengths(values);
  }

  parameters(shapes: readonly ParameterShape[]): TorchParameters {
    return new TorchParameters(this.graph, shapes);
  }

  differentiate<R extends { loss: Tensor }>(forward: () => R, onFinished?: (parameter: Tensor) => void): R {
    const one = (): T => this.aten.create('ones', [], DType.fp32);
    const { tape, kernels } = this.graph;
    const finished = onFinished && ((parameter: T): void => kernels.afterGradients(() => onFinished(parameter)));
    this.graph.isDifferentiating = true;
    try {
      return tape.differentiate(forward as () => R & { loss: T }, one, finished);
    } finally {
      this.graph.isDifferentiating = false;
      kernels.flushGradients();
    }
  }

  readonly compose = this.scoped(compose);
  readonly wholeRows = wholeRows;
  readonly standardize = this.scoped(standardize);
  readonly logMel = this.scoped(logMel);
  readonly convBlock = this.scoped(convBlock);
  readonly selfAttention = this.scoped(selfAttention);
  readonly zeroPadding = this.scoped(zeroPadding);
  readonly scaleGradient = this.scoped(scaleGradient);
  readonly replaceFrames = this.scoped(replaceFrames);
  readonly zeroChannels = this.scoped(zeroChannels);
  readonly selectFrames = this.scoped(selectFrames);
  readonly cosineLogits = this.scoped(cosineLogits);
  readonly crossEntropy = this.scoped(crossEntropy);
  readonly isCorrect = this.scoped(isCorrect);
  readonly sum = this.scoped(sum);
  readonly ctcLoss = this.scoped(ctcLoss);
  readonly sumOfSquares = this.scoped(sumOfSquares);
  readonly weightedSum = this.scoped(weightedSum);
  readonly nearest = this.scoped(nearest);
  readonly playAt = this.scoped(playAt);
  readonly mixIn = this.scoped(mixIn);
  readonly spanMask = this.scoped(spanMask);
  readonly stack = this.scoped(({ aten }, scalars: readonly Operand[]) =>
    aten.op(
      'stack',
      scalars.map((scalar) => asFloat(aten, scalar)),
    ),
  );
  readonly element = this.scoped(({ aten }, vector: T, index: number) => aten.op('select.int', vector, 0, index));
  readonly rows = this.scoped(({ aten }, x: T, first: number, end: number) =>
    end - first === x.shape[0] ? x : aten.op('narrow', x, 0, first, end - first),
  );
  readonly linear = this.scoped(({ kernels }, x: T, { weight, bias }: Affine) =>
    kernels.linear(x, [weight as T], bias ? [bias as T] : []),
  );

  readonly gelu = this.scoped(({ kernels }, x: T) => kernels.gelu(x));
  readonly dropout = this.scoped(({ kernels }, x: T, noise?: Dropout) => (noise ? kernels.dropout(x, noise) : x));
  readonly residual = this.scoped(({ kernels }, x: T, branch: T, noise?: Dropout) =>
    kernels.residual(x, branch, noise),
  );
  readonly layerNorm = this.scoped(({ kernels }, x: T, { weight, bias }: Norm) =>
    kernels.layerNorm(x, weight as T, bias as T, false),
  );
  readonly gatedConv = this.scoped(({ kernels }, x: T, weight: T, before: number) =>
    kernels.gatedConv(x, weight, before),
  );
  readonly positionalConv = this.scoped(({ kernels }, x: T, { magnitude, direction, bias }: PositionalConv) =>
    kernels.positionalConv(x, magnitude as T, direction as T, bias as T),
  );

  private scoped<Values extends unknown[], R>(
    operation: (graph: Graph, ...values: Values) => R,
  ): (...values: Values) => R {
    return (...values) => this.scope(() => operation(this.graph, ...values));
  }
}
