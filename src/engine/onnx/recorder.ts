// The encoder's layers, written down as ONNX operators instead of computed. Only standard operators are used.
import { ELEMENT_TYPES } from '../../formats/onnx-file.js';
import type { LazyTensor } from '../../formats/tensor-file.js';
import {
  type Affine,
  type Attention,
  type ConvBlock,
  type Layers,
  type Lengths,
  NORM_EPSILON,
  type Norm,
  type PositionalConv,
  type Tensor,
} from '../layers.js';
import { asMatrix, cosineBasis, inCosineBasis, nearnessBias, scaled, weightNormed } from './folding.js';
import { GraphBuilder } from './graph.js';

/** Added to the scores of padded keys. Finite, so that a row with no frames at all gives no NaN. */
const MASKED_SCORE = -1e9;

/** A value in the graph: waveforms [B, N], or [B, T, channels]. Weights are LazyTensors. */
interface Value extends Tensor {
  name: string;
}

class RecordedLengths implements Lengths {
  constructor(
    private readonly graph: GraphBuilder,
    /** int64 [B, 1]. It may be negative, for a row that is shorter than a kernel. */
    readonly name: string,
  ) {}

  afterConvolution(kernel: number, stride: number): Lengths {
    const { graph } = this;
    const reach = graph.op('Sub', [this.name, graph.int(kernel - stride)]);
    return new RecordedLengths(graph, graph.op('Div', [reach, graph.int(stride)]));
  }
}

const nameOf = (x: Tensor): string => (x as Value).name;
const stored = (weight: Tensor): LazyTensor => weight as LazyTensor;
const frames = (name: string, channels: number): Value => ({ name, shape: [Number.NaN, Number.NaN, channels] });
const like = (x: Tensor, name: string): Value => ({ name, shape: x.shape });

export class OnnxRecorder implements Layers {
  readonly graph = new GraphBuilder();

  /** Adds a float32 input [batch, samples]. */
  waveformInput(name: string): Tensor {
    const input = this.graph.input({ name, type: 'float32', axes: ['batch', 'samples'] });
    return like({ shape: [Number.NaN, Number.NaN] }, input);
  }

  /** Adds an int64 input [batch, samples], each row of which is 1s and then 0s. */
  maskInput(name: string): Lengths {
    const { graph } = this;
    const mask = graph.input({ name, type: 'int64', axes: ['batch', 'samples'] });
    return new RecordedLengths(graph, graph.op('ReduceSum', [mask, graph.int([1])]));
  }

  framesOutput(name: string, x: Tensor): void {
    this.graph.output({ name, type: 'float32', axes: ['batch', 'frames', x.shape[2]] }, nameOf(x));
  }

  /** Adds an int64 output [batch, frames]: for each frame, the nearest row of `centroids` [K, D]. */
  nearestOutput(name: string, x: Tensor, centroids: LazyTensor): void {
    const nearness = this.linear(x, { weight: centroids, bias: nearnessBias(centroids) });
    const nearest = this.graph.op('ArgMax', [nameOf(nearness)], { axis: 2, keepdims: 0 });
    this.graph.output({ name, type: 'int64', axes: ['batch', 'frames'] }, nearest);
  }

  scope<T>(compute: () => T): T {
    return compute();
  }

  chain<Item>(x: Tensor, items: readonly Item[], step: (x: Tensor, item: Item, index: number) => Tensor): Tensor {
    return items.reduce(step, x);
  }

  block(x: Tensor, compute: (x: Tensor) => Tensor): Tensor {
    return compute(x);
  }

  standardize(waveforms: Tensor, lengths: Lengths | undefined, epsilon: number): Tensor {
    const { graph } = this;
    const { centred, count } = this.centre(waveforms, lengths);
    const squares = graph.op('ReduceSum', [graph.op('Mul', [centred, centred]), graph.int([1])]);
    return like(waveforms, graph.op('Div', [centred, this.deviation(squares, count, epsilon)]));
  }

  /** Time stays before channels, so a convolution is one product of its windows, and layer norm needs no transpose. */
  convBlock(x: Tensor, { conv, stride, norm }: ConvBlock, lengths: Lengths | undefined): Tensor {
    const kernel = conv.weight.shape[2];
    const windows = this.windows(x, kernel, stride);
    if (norm?.kind === 'group') {
      return this.gelu(this.groupNormed(windows, conv.weight, norm, lengths?.afterConvolution(kernel, stride)));
    }
    const convolved = this.linear(windows, conv);
    return this.gelu(norm ? this.layerNorm(convolved, norm) : convolved);
  }

  positionalConv(x: Tensor, { magnitude, direction, bias }: PositionalConv): Tensor {
    const { graph } = this;
    const [width, groupWidth, kernel] = direction.shape;
    const before = Math.floor(kernel / 2);
    const weights = [weightNormed(stored(magnitude), stored(direction)), stored(bias)].map((w) => graph.weight(w));
    const attributes = { group: width / groupWidth, kernel_shape: [kernel], pads: [before, kernel - 1 - before] };
    const convolved = graph.op('Conv', [this.transpose(nameOf(x), [0, 2, 1]), ...weights], attributes); // [B, D, T]
    return like(x, this.transpose(convolved, [0, 2, 1]));
  }

  selfAttention(x: Tensor, { query, key, value, heads }: Attention, lengths: Lengths | undefined): Tensor {
    const { graph } = this;
    const width = x.shape[2];
    const project = (affine: Affine, axes: number[]): string =>
      this.transpose(this.reshape(nameOf(this.linear(x, affine)), [heads, width / heads]), axes);
    const [weight, bias] = [query.weight, query.bias].map((w) => scaled(stored(w), Math.sqrt(heads / width)));

    let scores = graph.op('MatMul', [project({ weight, bias }, [0, 2, 1, 3]), project(key, [0, 2, 3, 1])]); // [B, H, T, T]
    if (lengths) {
      const penalty = graph.op('Where', [this.isUnpadded(x, lengths), graph.float(0), graph.float(MASKED_SCORE)]);
      scores = graph.op('Add', [scores, graph.op('Unsqueeze', [penalty, graph.int([1, 2])])]);
    }
    const attended = graph.op('MatMul', [graph.op('Softmax', [scores], { axis: -1 }), project(value, [0, 2, 1, 3])]);
    return like(x, this.reshape(this.transpose(attended, [0, 2, 1, 3]), [width]));
  }

  linear(x: Tensor, { weight, bias }: Affine): Tensor {
    const { graph } = this;
    const product = graph.op('MatMul', [nameOf(x), graph.weight(asMatrix(stored(weight)))]);
    return frames(bias ? graph.op('Add', [product, graph.weight(stored(bias))]) : product, weight.shape[0]);
  }

  layerNorm(x: Tensor, { weight, bias }: Norm): Tensor {
    const inputs = [nameOf(x), this.graph.weight(stored(weight)), this.graph.weight(stored(bias))];
    return like(x, this.graph.op('LayerNormalization', inputs, { axis: -1, epsilon: { float: NORM_EPSILON } }));
  }

  /** In the order of operators that runtimes recognise, and fuse into one kernel. */
  gelu(x: Tensor): Tensor {
    const { graph } = this;
    const erf = graph.op('Erf', [graph.op('Div', [nameOf(x), graph.float(Math.SQRT2)])]);
    const doubled = graph.op('Mul', [nameOf(x), graph.op('Add', [erf, graph.float(1)])]);
    return like(x, graph.op('Mul', [doubled, graph.float(0.5)]));
  }

  dropout(x: Tensor): Tensor {
    return x;
  }

  residual(x: Tensor, branch: Tensor): Tensor {
    return like(x, this.graph.op('Add', [nameOf(x), nameOf(branch)]));
  }

  /** Takes waveforms too. It selects rather than multiplies, so the padding may hold anything. */
  zeroPadding(x: Tensor, lengths: Lengths | undefined): Tensor {
    if (!lengths) return x;
    const keep = this.alongChannels(x, this.isUnpadded(x, lengths));
    return like(x, this.graph.op('Where', [keep, nameOf(x), this.graph.float(0)]));
  }

  /** [B, T, C] or [B, N] → [B, T′, kernel · C] */
  private windows(x: Tensor, kernel: number, stride: number): Value {
    const { graph } = this;
    const end = graph.op('Sub', [this.steps(x), graph.int(kernel - 1)]);
    const starts = graph.op('Unsqueeze', [graph.op('Range', [graph.int(0), end, graph.int(stride)]), graph.int([1])]);
    const indices = graph.op('Add', [starts, graph.int([...Array(kernel).keys()])]); // [T′, kernel]
    const channels = kernel * (x.shape[2] ?? 1);
    return frames(this.reshape(graph.op('Gather', [nameOf(x), indices], { axis: 1 }), [channels]), channels);
  }

  /**
   * A convolution of one channel and its group norm, as one product. With Σ the covariance of an utterance's windows,
   * the channel with weights w has variance wᵀΣw, and centring removes the convolution's bias. Neighbouring samples are
   * so alike that in float32 this sum loses four digits of a high-pass channel, so windows and weights are both
   * turned into the cosine basis first, where Σ is nearly diagonal.
   */
  private groupNormed(windows: Tensor, weight: Tensor, norm: Norm, lengths: Lengths | undefined): Tensor {
    const { graph } = this;
    const basis = graph.weight(cosineBasis(weight.shape[2]));
    const matrix = graph.weight(asMatrix(inCosineBasis(stored(weight)))); // [kernel, C]
    const { centred: plain, count } = this.centre(windows, lengths);
    const centred = graph.op('MatMul', [plain, basis]); // [B, T, kernel]
    const scatter = graph.op('MatMul', [this.transpose(centred, [0, 2, 1]), centred]); // [B, kernel, kernel]
    const terms = graph.op('Mul', [graph.op('MatMul', [scatter, matrix]), matrix]); // [B, kernel, C]
    // Rounding may take the sum of a silent channel below zero.
    const squares = graph.op('Relu', [graph.op('ReduceSum', [terms, graph.int([1])])]); // [B, 1, C]
    const gain = graph.op('Div', [graph.weight(stored(norm.weight)), this.deviation(squares, count, NORM_EPSILON)]);
    const normed = graph.op('MatMul', [centred, graph.op('Mul', [matrix, gain])]);
    return frames(graph.op('Add', [normed, graph.weight(stored(norm.bias))]), weight.shape[0]);
  }

  /** x less its mean over the unpadded time, with padding at 0; and each row's unpadded steps, shaped to divide by. */
  private centre(x: Tensor, lengths: Lengths | undefined): { centred: string; count: string } {
    const { graph } = this;
    const steps = lengths ? this.alongChannels(x, (lengths as RecordedLengths).name) : this.steps(x);
    const count = graph.op('Max', [graph.op('Cast', [steps], { to: ELEMENT_TYPES.float32 }), graph.float(1)]);
    const mean = graph.op('Div', [
      graph.op('ReduceSum', [nameOf(this.zeroPadding(x, lengths)), graph.int([1])]),
      count,
    ]);
    return { centred: nameOf(this.zeroPadding(like(x, graph.op('Sub', [nameOf(x), mean])), lengths)), count };
  }

  private deviation(sumOfSquares: string, count: string, epsilon: number): string {
    const { graph } = this;
    return graph.op('Sqrt', [graph.op('Add', [graph.op('Div', [sumOfSquares, count]), graph.float(epsilon)])]);
  }

  /** The length of the time axis, as a scalar. */
  private steps(x: Tensor): string {
    return this.graph.op('Gather', [this.graph.op('Shape', [nameOf(x)]), this.graph.int(1)]);
  }

  /** bool [B, T] */
  private isUnpadded(x: Tensor, lengths: Lengths): string {
    const { graph } = this;
    const times = graph.op('Range', [graph.int(0), this.steps(x), graph.int(1)]);
    return graph.op('Less', [times, (lengths as RecordedLengths).name]);
  }

  /** A value with two axes, made to broadcast over the channels of x if it has any. */
  private alongChannels(x: Tensor, value: string): string {
    return x.shape.length === 3 ? this.graph.op('Unsqueeze', [value, this.graph.int([2])]) : value;
  }

  /** Keeps the first two axes. */
  private reshape(value: string, rest: number[]): string {
    return this.graph.op('Reshape', [value, this.graph.int([0, 0, ...rest])]);
  }

  private transpose(value: string, perm: number[]): string {
    return this.graph.op('Transpose', [value], { perm });
  }
}
