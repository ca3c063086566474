// In float32 at any precision: a weak band is a small difference of large terms.
import { FRAME_HOP, FRAME_WINDOW, frameCount } from '../../../support/frames.js';
import { BAND_EPSILON, MEL, SPECTRUM_HOP, type Spectrum } from '../../filterbank.js';
import { DType, type TorchTensor } from '../aten.js';
import type { Graph } from '../graph.js';
import { centreOverTime, type HostLengths } from './padding.js';

export function logMel(
  graph: Graph,
  waveforms: TorchTensor,
  lengths: HostLengths | undefined,
  spectrum: Spectrum = MEL,
): TorchTensor {
  const { aten, kernels } = graph;
  const { lead, bands, floor, floorIsAdded, scale, normalization } = spectrum;
  const [rows, samples] = waveforms.shape;
  const frames = frameCount(samples);
  const unpadded = lengths?.unpadded(graph, samples);
  const cleared = unpadded ? aten.op('where.ScalarOther', unpadded, waveforms, 0) : waveforms;
  const padded = aten.op('constant_pad_nd', cleared, [lead, SPECTRUM_HOP - lead]);
  const windows = aten.op('narrow', aten.op('unfold', padded, 1, FRAME_WINDOW, SPECTRUM_HOP), 1, 0, 2 * frames); // [B, 2T, 400]
  const powers = kernels.bandPowers(windows, spectrum); // [B·2T, bands]
  const floored = aten.op(floorIsAdded ? 'add_.Scalar' : 'clamp_min_', powers, floor);
  const logs = aten.op('mul_.Scalar', aten.op('log_', floored), scale);
  const stacked = (x: TorchTensor): TorchTensor => aten.op('view', x, [rows, frames, 2 * bands]);
  if (normalization === 'mean') {
    return centreOverTime(graph, stacked(logs), lengths?.afterConvolution(FRAME_WINDOW, FRAME_HOP)).centred;
  }
  const whole = lengths?.afterConvolution(FRAME_WINDOW, SPECTRUM_HOP);
  const { centred, counts } = centreOverTime(graph, aten.op('view', logs, [rows, 2 * frames, bands]), whole);
  const squares = graph.float(aten.op('sum.dim_IntList', aten.op('square', centred), [1], true, { dtype: DType.fp64 }));
  const variance = aten.op('div.Tensor', squares, aten.op('clamp_min', aten.op('sub.Scalar', counts, 1), 1));
  return stacked(aten.op('mul.Tensor', centred, aten.op('rsqrt', aten.op('add.Scalar', variance, BAND_EPSILON))));
}
