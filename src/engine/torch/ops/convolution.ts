// The extractor's convolutions as matrix products. Time-major, the `stride` neighbouring frames under a kernel are
// one contiguous row, so a convolution is one or two products on strided views, and nothing is unfolded or copied.
import { convolvedLength } from '../../../support/frames.js';
import type { ConvBlock } from '../../layers.js';
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import { convolveUnfolded } from '../kernels/first-block.js';
import type { HostLengths } from './padding.js';

export function convBlock(
  graph: Graph,
  input: TorchTensor,
  { conv, stride, norm }: ConvBlock,
  lengths: HostLengths | undefined,
): TorchTensor {
  const { kernels } = graph;
  const weight = conv.weight as TorchTensor;
  const [normWeight, normBias] = [norm?.weight, norm?.bias] as TorchTensor[];
  // The mean that group norm subtracts takes any convolution bias with it.
  if (norm?.kind === 'group') return kernels.groupNormBlock(input, weight, stride, normWeight, normBias, lengths);
  const unfolds = weight.shape[1] === 1 && !kernels.readsOverlappingRows;
  const x = (unfolds ? convolveUnfolded : convolve)(graph, input, weight, conv.bias as TorchTensor | undefined, stride);
  return norm ? kernels.layerNorm(x, normWeight, normBias, true) : kernels.gelu(x);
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
  const { aten, tape, computeType, kernels } = graph;
  const [outputs, channels, kernel] = weight.shape;
  const [rows, steps] = input.shape;
  const frames = convolvedLength(steps, kernel, stride);
  const prepare = (y: TorchTensor): TorchTensor => aten.op('contiguous', aten.cast(y, computeType));
  const x = prepare(input);
  const taps = aten.op('view', kernels.transposed(graph.forCompute(weight)), [outputs, kernel * channels]);

  // No more than `stride` taps at once give windows that do not overlap.
  const disjoint: Taps[] = Array.from({ length: Math.ceil(kernel / stride) }, (_, g) => ({
    first: g * stride,
    count: Math.min(stride, kernel - g * stride),
  }));
  const readable = kernels.readsOverlappingRows ? [{ first: 0, count: kernel }] : disjoint;
  /** [B, frames, count·in] */
  const windows = (of: TorchTensor, { first, count }: Taps): TorchTensor =>
    aten.op(
      'as_strided',
      first > 0 ? aten.op('narrow', of, 1, first, steps - first) : of,
      [rows, frames, count * channels],
      [steps * channels, stride * channels, 1],
    );
  /** [out, count·in] */
  const filters = ({ first, count }: Taps): TorchTensor =>
    aten.op('narrow', taps, 1, first * channels, count * channels);

  const output = aten.create('empty.memory_format', [rows, frames, outputs], computeType);
  if (bias) aten.op('copy_', output, graph.forCompute(bias));
  for (const part of readable) {
    kernels.productInto(output, windows(x, part), aten.op('t', filters(part)), bias !== undefined || part.first > 0);
  }

  const { shape } = x;
  const { saved, make } = graph.forBackward(input, x, prepare);
  return tape.record(
    output,
    [input, weight, bias],
    [taps, ...saved],
    (gradient, [wantsInput, wantsWeight, wantsBias]) => {
      const dy = aten.cast(gradient, computeType);
      const inputGradient = (): TorchTensor => {
        const dx = aten.create('empty.memory_format', shape, computeType);
        const written = kernel < stride ? 0 : frames * stride; // by the first taps
        aten.op('zero_', aten.op('narrow', dx, 1, written, steps - written));
        for (const part of disjoint) kernels.productInto(windows(dx, part), dy, filters(part), part.first > 0);
        return dx;
      };
      const weightGradient = (): TorchTensor | undefined => {
        const again = make();
        return kernels.filterGradient(
          weight,
          dy,
          readable.map((part) => windows(again, part)),
        );
      };
      // The weight's first, in a scope, so that the input and its gradient are not in memory together.
      const dWeight = wantsWeight ? aten.scopes.run(weightGradient) : undefined;
      return [wantsInput ? inputGradient() : undefined, dWeight, wantsBias ? kernels.sumRows(dy) : undefined];
    },
  );
}
