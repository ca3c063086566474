// In float32 at any precision: a weak band is a small difference of large terms.
import { FRAME_HOP, FRAME_WINDOW, frameCount } from '../../../support/frames.js';
import { MEL, melMatrices } from '../../filterbank.js';
import type { TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import { centreOverTime, type HostLengths } from './padding.js';

export function logMel(graph: Graph, waveforms: TorchTensor, lengths: HostLengths | undefined): TorchTensor {
  const { aten, kernels } = graph;
  const [rows, samples] = waveforms.shape;
  const frames = frameCount(samples);
  const { transform, filters } = melMatrices();
  const unpadded = lengths?.unpadded(graph, samples);
  const cleared = unpadded ? aten.op('where.ScalarOther', unpadded, waveforms, 0) : waveforms;
  const padded = aten.op('constant_pad_nd', cleared, [MEL.padding, MEL.padding]);
  const windows = aten.op('narrow', aten.op('unfold', padded, 1, FRAME_WINDOW, MEL.hop), 1, 0, 2 * frames); // [B, 2T, 400]
  const times = (x: TorchTensor, matrix: Float32Array): TorchTensor =>
    kernels.product(x, aten.op('t', aten.upload(matrix, [matrix.length / x.shape[1], x.shape[1]])));

  const spectra = times(aten.op('contiguous', aten.op('reshape', windows, [-1, FRAME_WINDOW])), transform);
  const powers = times(aten.op('square_', spectra), filters); // [B·2T, bands]
  const logs = aten.op('mul_.Scalar', aten.op('log_', aten.op('add_.Scalar', powers, MEL.floor)), MEL.scale);
  const stacked = aten.op('view', logs, [rows, frames, 2 * MEL.bands]);
  return centreOverTime(graph, stacked, lengths?.afterConvolution(FRAME_WINDOW, FRAME_HOP)).centred;
}
