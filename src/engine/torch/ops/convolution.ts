// The extractor's convolutions as matrix products. Time-major, the `stride` neighbouring frames under a kernel are
// one contiguous row, so a convolution is one or two products on strided views, and nothing is unfolded or copied.
import { convolvedLength } from '../../../support/frames.js';
import { type ConvBlock, NORM_EPSILON } from '../../layers.js';
import { DType, type TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import { productInto, sumRows, transposed } from './matrices.js';
import { layerNormGelu } from './norm.js';
import { centreOverTime, type HostLengths } from './padding.js';
import { gelu } from './pointwise.js';

export function convBlock(
  graph: Graph,
  input: TorchTensor,
  { conv, stride, norm }: ConvBlock,
  lengths: HostLengths | undefined,
): TorchTensor {
  const weight = conv.weight as TorchTensor;
  const [normWeight, normBias] = [norm?.weight, norm?.bias] as TorchTensor[];
  // The mean that group norm subtracts takes any convolution bias with it.
  if (norm?.kind === 'group') return groupNormBlock(graph, input, weight, stride, normWeight, normBias, lengths);
  const x = convolve(graph, input, weight, conv.bias as TorchTensor | undefined, stride);
  return norm ? layerNormGelu(graph, x, normWeight, normBias) : gelu(graph, x);
}

/** Neighbouring taps of a kernel. */
interface Taps {
  first: number;
  count: number;
}

function convolve(
  graph: Graph,
  input: TorchTensor,
  weight: TorchTensor,
  bias: TorchTensor | undefined,
  stride: number,
): TorchTensor {
  const { aten, tape, computeType } = graph;
  const [outputs, channels, kernel] = weight.shape;
  const [rows, steps] = input.shape;
  const frames = convolvedLength(steps, kernel, stride);
  const x = aten.op('contiguous', aten.cast(input, computeType));
  const taps = transposed(graph, graph.forCompute(weight)); // [out, kernel, in]

  // No more than `stride` taps at once give windows that do not overlap. Our own product reads any that do.
  const disjoint: Taps[] = Array.from({ length: Math.ceil(kernel / stride) }, (_, g) => ({
    first: g * stride,
    count: Math.min(stride, kernel - g * stride),
  }));
  const readable = graph.kernels ? [{ first: 0, count: kernel }] : disjoint;
  /** [B, frames, count·in] */
  const windows = (of: TorchTensor, { first, count }: Taps): TorchTensor =>
    aten.op(
      'as_strided',
      aten.op('narrow', of, 1, first, steps - first),
      [rows, frames, count * channels],
      [steps * channels, stride * channels, 1],
    );
  /** [out, count·in] */
  const filters = (of: TorchTensor, { first, count }: Taps): TorchTensor =>
    aten.op('view', aten.op('narrow', of, 1, first, count), [outputs, count * channels]);

  const output = aten.create('empty.memory_format', [rows, frames, outputs], computeType);
  if (bias) aten.op('copy_', output, graph.forCompute(bias));
  for (const part of readable) {
    productInto(
      graph,
      output,
      windows(x, part),
      aten.op('t', filters(taps, part)),
      bias !== undefined || part.first > 0,
    );
  }

  return tape.record(output, [input, weight, bias], [x, taps], (gradient, [wantsInput, wantsWeight, wantsBias]) => {
    const dy = aten.cast(gradient, computeType);
    const inputGradient = (): TorchTensor => {
      const dx = aten.create('empty.memory_format', x.shape, computeType);
      const written = kernel < stride ? 0 : frames * stride; // by the first taps
      aten.op('zero_', aten.op('narrow', dx, 1, written, steps - written));
      for (const part of disjoint) productInto(graph, windows(dx, part), dy, filters(taps, part), part.first > 0);
      return dx;
    };
    const weightGradient = (): TorchTensor => {
      const sums = aten.create('empty.memory_format', taps.shape, DType.fp32);
      for (const part of readable) productInto(graph, filters(sums, part), aten.op('mT', dy), windows(x, part), false);
      return transposed(graph, sums);
    };
    return [
      wantsInput ? inputGradient() : undefined,
      wantsWeight ? weightGradient() : undefined,
      wantsBias ? sumRows(graph, dy) : undefined,
    ];
  });
}

/**
 * The first convolution and its group norm as one product. Over centred input windows with covariance Σ, a channel
 * with filter w has mean 0 and variance wᵀΣw, so the norm folds into the filters. Its output, the model's largest
 * tensor, is then written once, and computed again for the backward pass rather than kept.
 */
function groupNormBlock(
  graph: Graph,
  waveforms: TorchTensor,
  weight: TorchTensor,
  stride: number,
  normWeight: TorchTensor,
  normBias: TorchTensor,
  lengths: HostLengths | undefined,
): TorchTensor {
  const { aten, tape, computeType } = graph;
  const [channels, , kernel] = weight.shape;
  const [rows, samples] = waveforms.shape;
  // Columns of ones carry the norm's bias, and fill the row to a length that tensor cores take.
  const width = graph.kernels ? kernel + 1 : Math.ceil((kernel + 1) / 8) * 8;

  const unfolded = aten.op('unfold', aten.op('reshape', waveforms, [rows, samples]), 1, kernel, stride);
  const { shifted, centred, counts } = centreOverTime(graph, unfolded, lengths?.afterConvolution(kernel, stride));
  // In float64: for a high-pass filter on speech, wᵀΣw is a small difference of large terms.
  const precise = aten.cast(centred, DType.fp64);
  const covariance = aten.op('div.Tensor', aten.op('bmm', aten.op('mT', precise), precise), counts); // [B, k, k]
  const windows = aten.op('constant_pad_nd', aten.cast(shifted, computeType), [0, width - kernel], 1);

  const filters = graph.withAutograd([weight, normWeight, normBias], (raw, gain, shift) => {
    const w = aten.cast(aten.op('view', raw, [channels, kernel]), DType.fp64);
    const spread = aten.op('mul.Tensor', aten.op('matmul', w, covariance), w);
    const variance = aten.op('add.Scalar', aten.op('sum.dim_IntList', spread, [2], true), NORM_EPSILON); // [B, C, 1]
    const scale = aten.op('mul.Tensor', aten.op('rsqrt', variance), aten.op('unsqueeze', gain, 1));
    const shifts = aten.op('expand', aten.op('unsqueeze', shift, 1), [rows, channels, 1]);
    const joined = aten.op('cat', [graph.float(aten.op('mul.Tensor', w, scale)), shifts], 2);
    return aten.cast(aten.op('constant_pad_nd', joined, [0, width - kernel - 1]), computeType); // [B, C, width]
  });

  if (graph.kernels) {
    const columns = transposed(graph, filters);
    const apply = (gradient?: TorchTensor): TorchTensor => aten.op('hubert::window_gelu', windows, columns, gradient);
    return tape.record(apply(), [filters], [windows, columns], (gradient) => [aten.op('mT', apply(gradient))]);
  }
  const normalized = (): TorchTensor => aten.op('bmm', windows, aten.op('mT', filters)); // [B, T, C]
  return tape.record(aten.op('gelu_', normalized()), [filters], [windows, filters], (gradient) => {
    const x = normalized();
    const dx = aten.op('gelu_backward.grad_input', aten.cast(gradient, computeType), x, { grad_input: x });
    return [aten.op('bmm', aten.op('mT', dx), windows)];
  });
}
