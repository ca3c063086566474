// The waveform's convolution, its group norm and GELU, in float32 up to the output, which is not kept.
import { convolvedLength } from '../../../../support/frames.js';
import { NORM_EPSILON } from '../../../layers.js';
import { DType, type TorchTensor as T } from '../../aten.js';
import type { HostLengths } from '../../ops/padding.js';
import type { Device } from './device.js';
import { type Dimensions, lanesFor, PACK, WARP } from './launcher.js';

/** As in first-block.cuh. */
export const TAPS = 10;
const [DEPTH, THREADS] = [TAPS + 1, 128];

export function groupNormBlock(
  device: Device,
  input: T,
  [weight, gain, shift]: T[],
  stride: number,
  lengths: HostLengths | undefined,
): T {
  const { graph, launch, partialSums } = device;
  const waveforms = graph.float(input);
  const [[rows, samples], [channels]] = [input.shape, weight.shape];
  const frames = convolvedLength(samples, TAPS, stride);
  const windows = [samples, stride, frames];
  const integers = [...windows, rows * frames, channels];
  const floats = [NORM_EPSILON];
  /** Runs of frames in each row, for about so many blocks in all. A block should have more than its filters to read. */
  const runs = (blocks: number): number => Math.max(1, Math.min(Math.ceil(frames / 64), Math.ceil(blocks / rows)));
  const lanes = Math.min(THREADS, lanesFor(channels));
  const overOutput = (blocks: number): Dimensions => [runs(blocks), Math.ceil(channels / PACK / lanes), rows, lanes, 1];

  const unpadded = lengths && graph.aten.upload(Int32Array.from(lengths.afterConvolution(TAPS, stride).values), [rows]);
  const [moments] = launch('WindowMoments', [runs(512), 1, rows, THREADS, 1], {
    reads: [waveforms, unpadded],
    makes: [[DType.fp64, rows, runs(512), DEPTH, DEPTH]],
    integers: windows,
  });
  const [filters] = launch('FoldNorm', [Math.ceil(channels / THREADS), 1, rows, THREADS, 1], {
    reads: [moments, weight, gain, shift],
    makes: [[DType.fp32, rows, DEPTH, channels]],
    floats,
  });

  const apply = (): T =>
    launch('WindowGelu', overOutput(4096), {
      reads: [waveforms, filters],
      makes: [[graph.computeType, rows, frames, channels]],
      integers,
    })[0];
  const parameters = [weight, gain, shift];
  return graph.recordRepeatable(apply, parameters, [waveforms, filters, moments, weight, gain], (gradient, wanted) => {
    const dimensions = overOutput(512);
    const [filterSums] = launch('WindowGeluBackward', dimensions, {
      reads: [waveforms, filters, gradient],
      makes: [[DType.fp32, rows, dimensions[0], DEPTH, channels]],
      integers,
    });
    const sums = launch('FoldNormBackward', [Math.ceil(channels / WARP), 1, rows, WARP, DEPTH], {
      reads: [moments, weight, gain, filterSums],
      makes: [TAPS, 1, 1].map((count) => [DType.fp32, rows, channels * count]),
      floats,
    });
    return parameters.flatMap((parameter, i) => partialSums.add([parameter], wanted[i] ? sums[i] : undefined));
  });
}
