// The convolution of the waveform, whose output is the model's largest tensor.
import { NORM_EPSILON } from '../../layers.js';
import { cosineBasis } from '../../onnx/folding.js';
import { DType, type TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import { constant } from '../ops/constants.js';
import { centreOverTime, type HostLengths } from '../ops/padding.js';

function aligned({ kernels }: Graph, width: number): number {
  return Math.ceil(width / kernels.rowAlignment) * kernels.rowAlignment;
}

/** One channel's windows are small enough to copy out, for one aligned product that writes the output once. */
export function convolveUnfolded(
  graph: Graph,
  input: TorchTensor,
  weight: TorchTensor,
  bias: TorchTensor | undefined,
  stride: number,
): TorchTensor {
  const { aten, computeType } = graph;
  const kernel = weight.shape[2];
  const padded = (y: TorchTensor): TorchTensor =>
    aten.op('constant_pad_nd', aten.cast(y, computeType), [0, aligned(graph, kernel) - kernel]);
  return graph.withAutograd(bias ? [input, weight, bias] : [input, weight], (x, w, b?: TorchTensor) => {
    const windows = aten.op('unfold', aten.op('flatten.using_ints', x, 1), 1, kernel, stride);
    return aten.op('linear', padded(windows), padded(aten.op('squeeze.dim', w, 1)), b && aten.cast(b, computeType));
  });
}

/**
 * The first convolution and its group norm as one product. Over centred input windows with covariance Σ, a channel
 * with filter w has mean 0 and variance wᵀΣw, so the norm folds into the filters. Its output, the model's largest
 * tensor, is then written once.
 *
 * Windows and filters are both turned into frequencies first. A high-pass filter's output on speech would otherwise
 * be a small difference of large terms, each rounded to the compute type.
 */
export function foldGroupNorm(
  graph: Graph,
  waveforms: TorchTensor,
  weight: TorchTensor,
  stride: number,
  normWeight: TorchTensor,
  normBias: TorchTensor,
  lengths: HostLengths | undefined,
): { windows: TorchTensor; filters: TorchTensor } {
  const { aten, kernels, computeType } = graph;
  const [channels, , kernel] = weight.shape;
  const [rows, samples] = waveforms.shape;
  // Columns of ones carry the norm's bias, and fill the row.
  const width = aligned(graph, kernel + 1);

  const unfolded = aten.op('unfold', aten.op('reshape', graph.float(waveforms), [rows, samples]), 1, kernel, stride);
  const basis = aten.op(
    't',
    constant(graph, { ...cosineBasis(kernel), name: `cosines of ${kernel}`, shape: [kernel, kernel] }),
  ); // [sample, frequency]
  const spectra = aten.op(
    'view',
    kernels.exactProduct(aten.op('reshape', unfolded, [-1, kernel]), basis),
    unfolded.shape,
  );
  const { shifted, centred, counts } = centreOverTime(graph, spectra, lengths?.afterConvolution(kernel, stride));
  const covariance = aten.op('div.Tensor', outerProducts(graph, centred), counts); // [B, k, k]
  const windows = aten.op('constant_pad_nd', aten.cast(shifted, computeType), [0, width - kernel], 1);

  const filters = graph.withAutograd([weight, normWeight, normBias], (raw, gain, shift) => {
    const w = aten.op(
      'mm',
      aten.cast(aten.op('view', raw, [channels, kernel]), DType.fp64),
      aten.cast(basis, DType.fp64),
    );
    const spread = aten.op('mul.Tensor', aten.op('matmul', w, covariance), w);
    const variance = aten.op('add.Scalar', aten.op('sum.dim_IntList', spread, [2], true), NORM_EPSILON); // [B, C, 1]
    const scale = aten.op('mul.Tensor', aten.op('rsqrt', variance), aten.op('unsqueeze', gain, 1));
    const shifts = aten.op('expand', aten.op('unsqueeze', shift, 1), [rows, channels, 1]);
    const joined = aten.op('cat', [graph.float(aten.op('mul.Tensor', w, scale)), shifts], 2);
    return aten.cast(aten.op('constant_pad_nd', joined, [0, width - kernel - 1]), computeType); // [B, C, width]
  });
  return { windows, filters };
}

/** xᵀx of each [T, k] in a batch, in float64. */
function outerProducts({ aten }: Graph, x: TorchTensor): TorchTensor {
  // One product for each run of steps: a whole utterance's would be left to one of a GPU's processors.
  const run = 256;
  const [rows, steps, width] = x.shape;
  const padded = aten.op('constant_pad_nd', aten.cast(x, DType.fp64), [0, 0, 0, Math.ceil(steps / run) * run - steps]);
  const runs = aten.op('reshape', padded, [rows, -1, run, width]);
  return aten.op('sum.dim_IntList', aten.op('matmul', aten.op('mT', runs), runs), [1]);
}
