// The encoder's layers, written down as ONNX operators instead of computed. Only standard operators are used.

import { type Attribute, ELEMENT_TYPES } from '../../formats/onnx-file.js';
import type { LazyTensor } from '../../formats/tensor-file.js';
import { FRAME_HOP, FRAME_WINDOW } from '../../support/frames.js';
import { MEL, melMatrices } from '../filterbank.js';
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
import { cosineBasis, inCosineBasis, nearnessBias, scaled, transposed, weightNormed } from './folding.js';
import { GraphBuilder } from './graph.js';

/** Added to the scores of padded keys. Finite, so that a row with no frames at all gives no NaN. */
const MASKED_SCORE = -1e9;

/** A value in the graph: waveforms [B, N], or [B, T, channels]. Weights are LazyTensors. */
interface Value extends Tensor {
  name: string;
  /** The same as [B, channels, T], where it was computed so. Convolutions then follow each other untransposed. */
  channelsFirst?: string;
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
    const { centred, count } = this.centre(this.channelsFirst(waveforms), lengths);
    const squares = graph.op('ReduceSum', [graph.op('Mul', [centred, centred]), graph.int([2])]);
    const standard = graph.op('Div', [centred, this.deviation(squares, count, epsilon)]);
    return { ...like(waveforms, graph.op('Squeeze', [standard, graph.int([1])])), channelsFirst: standard } as Value;
  }

  logMel(waveforms: Tensor, lengths: Lengths | undefined): Tensor {
    const { graph } = this;
    const { bins, bands, hop, padding } = MEL;
    const transform = graph.weight({
      name: 'mel.transform',
      shape: [2 * bins, 1, FRAME_WINDOW],
      read: () => melMatrices().transform,
    });
    const filters = graph.weight({ name: 'mel.filters', shape: [bands, 2 * bins], read: () => melMatrices().filters });
    const audio = this.channelsFirst(waveforms); // [B, 1, N]
    const keep = lengths && this.unsqueeze(this.isUnpadded(this.size(audio, 2), lengths), [1]);
    const cleared = keep ? graph.op('Where', [keep, audio, graph.float(0)]) : audio;
    const padded = graph.op('Pad', [cleared, graph.int([0, 0, padding, 0, 0, padding])]);
    // A frame's earlier and later spectrum, each from N samples, so that each has exactly T.
    const halves = [
      [0, -hop],
      [hop, Number.MAX_SAFE_INTEGER],
    ].map(([start, end]) => {
      const shifted = graph.op('Slice', [padded, graph.int([start]), graph.int([end]), graph.int([2])]);
      const spectra = graph.op('Conv', [shifted, transform], { kernel_shape: [FRAME_WINDOW], strides: [FRAME_HOP] });
      return graph.op('MatMul', [filters, graph.op('Mul', [spectra, spectra])]); // [B, bands, T]
    });
    const logs = graph.op('Log', [graph.op('Add', [graph.op('Concat', halves, { axis: 1 }), graph.float(MEL.floor)])]);
    const { centred } = this.centre(
      graph.op('Mul', [logs, graph.float(MEL.scale)]),
      lengths?.afterConvolution(FRAME_WINDOW, FRAME_HOP),
    );
    return this.fromChannelsFirst(centred, 2 * bands);
  }

  convBlock(x: Tensor, { conv, stride, norm }: ConvBlock, lengths: Lengths | undefined): Tensor {
    const [channels, , kernel] = conv.weight.shape;
    const convolved =
      norm?.kind === 'group'
        ? this.groupNormed(x, conv.weight, stride, norm, lengths?.afterConvolution(kernel, stride))
        : this.convolve(x, conv, { strides: [stride] });
    if (norm?.kind === 'layer') return this.gelu(this.layerNorm(this.fromChannelsFirst(convolved, channels), norm));
    return this.fromChannelsFirst(this.geluOf(convolved), channels);
  }

  positionalConv(x: Tensor, { magnitude, direction, bias }: PositionalConv): Tensor {
    const [width, groupWidth, kernel] = direction.shape;
    const before = Math.floor(kernel / 2);
    const weight = weightNormed(stored(magnitude), stored(direction));
    const attributes = { group: width / groupWidth, pads: [before, kernel - 1 - before] };
    return this.fromChannelsFirst(this.convolve(x, { weight, bias }, attributes), width);
  }

  selfAttention(x: Tensor, { query, key, value, heads }: Attention, lengths: Lengths | undefined): Tensor {
    const { graph } = this;
    const width = x.shape[2];
    const project = (affine: Affine, axes: number[]): string =>
      this.transpose(this.reshape(nameOf(this.linear(x, affine)), [heads, width / heads]), axes);
    const [weight, bias] = [query.weight, query.bias].map((w) => scaled(stored(w), Math.sqrt(heads / width)));

    let scores = graph.op('MatMul', [project({ weight, bias }, [0, 2, 1, 3]), project(key, [0, 2, 3, 1])]); // [B, H, T, T]
    if (lengths) {
      const isKey = this.isUnpadded(this.size(nameOf(x), 1), lengths);
      const penalty = graph.op('Where', [isKey, graph.float(0), graph.float(MASKED_SCORE)]);
      scores = graph.op('Add', [scores, this.unsqueeze(penalty, [1, 2])]);
    }
    const attended = graph.op('MatMul', [graph.op('Softmax', [scores], { axis: -1 }), project(value, [0, 2, 1, 3])]);
    return like(x, this.reshape(this.transpose(attended, [0, 2, 1, 3]), [width]));
  }

  linear(x: Tensor, { weight, bias }: Affine): Tensor {
    const { graph } = this;
    const product = graph.op('MatMul', [nameOf(x), graph.weight(transposed(stored(weight)))]);
    return frames(bias ? graph.op('Add', [product, graph.weight(stored(bias))]) : product, weight.shape[0]);
  }

  layerNorm(x: Tensor, { weight, bias }: Norm): Tensor {
    const inputs = [nameOf(x), this.graph.weight(stored(weight)), this.graph.weight(stored(bias))];
    return like(x, this.graph.op('LayerNormalization', inputs, { axis: -1, epsilon: { float: NORM_EPSILON } }));
  }

  gelu(x: Tensor): Tensor {
    return like(x, this.geluOf(nameOf(x)));
  }

  dropout(x: Tensor): Tensor {
    return x;
  }

  residual(x: Tensor, branch: Tensor): Tensor {
    return like(x, this.graph.op('Add', [nameOf(x), nameOf(branch)]));
  }

  /** It selects rather than multiplies, so the padding may hold anything. */
  zeroPadding(x: Tensor, lengths: Lengths | undefined): Tensor {
    if (!lengths) return x;
    const keep = this.unsqueeze(this.isUnpadded(this.size(nameOf(x), 1), lengths), [2]);
    return like(x, this.graph.op('Where', [keep, nameOf(x), this.graph.float(0)]));
  }

  /** In the order of operators that runtimes recognise, and fuse into one kernel. */
  private geluOf(x: string): string {
    const { graph } = this;
    const erf = graph.op('Erf', [graph.op('Div', [x, graph.float(Math.SQRT2)])]);
    return graph.op('Mul', [graph.op('Mul', [x, graph.op('Add', [erf, graph.float(1)])]), graph.float(0.5)]);
  }

  /** Gives [B, channels, T′]. */
  private convolve(x: Tensor, { weight, bias }: Affine, attributes: Record<string, Attribute>): string {
    const weights = (bias ? [weight, bias] : [weight]).map((tensor) => this.graph.weight(stored(tensor)));
    return this.graph.op('Conv', [this.channelsFirst(x), ...weights], {
      kernel_shape: [weight.shape[2]],
      ...attributes,
    });
  }

  /**
   * The convolution of waveforms and its group norm, as one product: [B, channels, T]. With Σ the covariance of an
   * utterance's windows, the channel with weights w has variance wᵀΣw, and centring removes the convolution's bias.
   * Neighbouring samples are so alike that in float32 this sum loses four digits of a high-pass channel, so windows
   * and weights are both turned into the cosine basis first, where Σ is nearly diagonal.
   */
  private groupNormed(x: Tensor, weight: Tensor, stride: number, norm: Norm, lengths: Lengths | undefined): string {
    const { graph } = this;
    const windows = this.convolve(x, { weight: cosineBasis(weight.shape[2]) }, { strides: [stride] });
    const { centred, count } = this.centre(windows, lengths); // [B, kernel, T]
    const matrix = graph.weight(inCosineBasis(stored(weight))); // [C, kernel]
    const scatter = graph.op('MatMul', [centred, this.transpose(centred, [0, 2, 1])]); // [B, kernel, kernel]
    const terms = graph.op('Mul', [graph.op('MatMul', [matrix, scatter]), matrix]); // [B, C, kernel]
    // Rounding may take the sum of a silent channel below zero.
    const squares = graph.op('Relu', [graph.op('ReduceSum', [terms, graph.int([2])])]); // [B, C, 1]
    const [scale, shift] = [norm.weight, norm.bias].map((tensor) => this.unsqueeze(graph.weight(stored(tensor)), [1]));
    const gain = graph.op('Div', [scale, this.deviation(squares, count, NORM_EPSILON)]);

    // The shift goes in as one more column, against a row of 1s: the result is the largest tensor of all.
    const columns = [graph.op('Mul', [matrix, gain]), graph.op('Expand', [shift, graph.op('Shape', [gain])])];
    const withOnes = graph.op('Pad', [centred, graph.int([0, 0, 0, 0, 1, 0]), graph.float(1)]);
    return graph.op('MatMul', [graph.op('Concat', columns, { axis: 2 }), withOnes]);
  }

  /** [B, channels, T] less its mean over the unpadded time, with padding at 0; and those times' count, [B, 1, 1]. */
  private centre(x: string, lengths: Lengths | undefined): { centred: string; count: string } {
    const { graph } = this;
    const padded = this.size(x, 2);
    const keep = lengths && this.unsqueeze(this.isUnpadded(padded, lengths), [1]);
    const cleared = (value: string): string => (keep ? graph.op('Where', [keep, value, graph.float(0)]) : value);
    const steps = lengths ? this.unsqueeze((lengths as RecordedLengths).name, [2]) : padded;
    const count = graph.op('Max', [graph.op('Cast', [steps], { to: ELEMENT_TYPES.float32 }), graph.float(1)]);
    const mean = graph.op('Div', [graph.op('ReduceSum', [cleared(x), graph.int([2])]), count]);
    return { centred: cleared(graph.op('Sub', [x, mean])), count };
  }

  private deviation(sumOfSquares: string, count: string, epsilon: number): string {
    const { graph } = this;
    return graph.op('Sqrt', [graph.op('Add', [graph.op('Div', [sumOfSquares, count]), graph.float(epsilon)])]);
  }

  /** The length of an axis, as a scalar. */
  private size(x: string, axis: number): string {
    return this.graph.op('Gather', [this.graph.op('Shape', [x]), this.graph.int(axis)]);
  }

  /** bool [B, padded] */
  private isUnpadded(padded: string, lengths: Lengths): string {
    const { graph } = this;
    const times = graph.op('Range', [graph.int(0), padded, graph.int(1)]);
    return graph.op('Less', [times, (lengths as RecordedLengths).name]);
  }

  private channelsFirst(x: Tensor): string {
    const { name, channelsFirst } = x as Value;
    return channelsFirst ?? (x.shape.length === 2 ? this.unsqueeze(name, [1]) : this.transpose(name, [0, 2, 1]));
  }

  /** The transpose stays in the graph only if something uses it. */
  private fromChannelsFirst(channelsFirst: string, channels: number): Value {
    return { ...frames(this.transpose(channelsFirst, [0, 2, 1]), channels), channelsFirst };
  }

  private unsqueeze(value: string, axes: number[]): string {
    return this.graph.op('Unsqueeze', [value, this.graph.int(axes)]);
  }

  /** Keeps the first two axes. */
  private reshape(value: string, rest: number[]): string {
    return this.graph.op('Reshape', [value, this.graph.int([0, 0, ...rest])]);
  }

  private transpose(value: string, perm: number[]): string {
    return this.graph.op('Transpose', [value], { perm });
  }
}
