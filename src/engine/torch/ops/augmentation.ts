import { FRAME_HOP, FRAME_WINDOW } from '../../../support/frames.js';
import { HASH, type LabelledRows, NO_LABEL, TAPS } from '../../augmentation.js';
import { DType, type TorchTensor as T } from '../aten.js';
import type { Graph } from '../graph.js';
import type { HostLengths } from './padding.js';

type Lengths = HostLengths | undefined;

export function playAt(graph: Graph, clean: LabelledRows, speeds: T, fastest: number, lengths: Lengths): LabelledRows {
  const { aten } = graph;
  const [waveforms, labels] = [clean.waveforms, clean.labels] as T[];
  const [[rows, samples], [, frames]] = [waveforms.shape, labels.shape];
  const speed = aten.op('unsqueeze', speeds, 1); // [B, 1]
  const ownFrames = lengths?.afterConvolution(FRAME_WINDOW, FRAME_HOP);
  /** Places [B or 1, n] in a row that starts again after its last frame, where a frame has `steps` of them. */
  const wrapped = (places: T, steps: number): T => {
    if (!ownFrames) return aten.op('remainder.Scalar', places, steps * frames);
    const periods = Int32Array.from(ownFrames.values, (count) => steps * count);
    return aten.op('remainder.Tensor', places, aten.upload(periods, [rows, 1]));
  };
  const take = (from: T, places: T): T => aten.op('gather', from, 1, aten.op('expand', places, [rows, -1]));

  const heard = aten.scopes.run(() => {
    const reach = Math.ceil(fastest * samples);
    const looped = take(waveforms, wrapped(aten.ramp(reach + TAPS, DType.int64), FRAME_HOP));
    return graph.kernels.resample(aten.op('constant_pad_nd', looped, [1, 0]), speeds, samples);
  });

  // In frames, the middle of frame t lies at t + middle.
  const middle = FRAME_WINDOW / 2 / FRAME_HOP;
  const middles = aten.op('mul.Tensor', aten.op('add_.Scalar', aten.ramp(frames, DType.fp64), middle), speed);
  const nearest = aten.cast(aten.op('add_.Scalar', middles, 0.5 - middle), DType.int64);
  return {
    waveforms: padWith(graph, 0, heard, lengths),
    labels: padWith(graph, NO_LABEL, take(labels, wrapped(nearest, 1)), ownFrames),
  };
}

export function mixIn(graph: Graph, waveforms: T, voices: T, choices: T, levels: T, lengths: Lengths): T {
  const { aten } = graph;
  const others = graph.float(aten.op('index_select', voices, 0, choices));
  // ATen cuts a long sum among its threads: in float64 that does not reach the result.
  const normOf = (x: T): T => aten.op('linalg_vector_norm', x, 2, [1], { dtype: DType.fp64 });
  const ratios = aten.op('div.Tensor', normOf(waveforms), aten.op('clamp_min', normOf(others), 1e-20));
  const gains = aten.op('unsqueeze', graph.float(aten.op('mul.Tensor', ratios, levels)), 1);
  return padWith(graph, 0, aten.op('addcmul', waveforms, others, gains), lengths);
}

export function spanMask({ aten }: Graph, seeds: T, spans: T, frames: number, spanLength: number): T {
  const keys = aten.op('add.Tensor', aten.op('unsqueeze', seeds, 1), aten.ramp(frames - spanLength, DType.int64));
  for (const factor of HASH.factors) {
    aten.op('bitwise_xor_.Tensor', keys, aten.op('bitwise_right_shift.Tensor_Scalar', keys, HASH.shift));
    aten.op('bitwise_and_.Scalar', aten.op('mul_.Scalar', keys, factor), 2 ** 32 - 1);
  }
  const last = aten.op('unsqueeze', aten.op('sub.Scalar', aten.cast(spans, DType.int64), 1), 1);
  const starts = aten.op('le.Tensor', keys, aten.op('gather', aten.op('sort', keys, 1), 1, last)); // [B, places]
  const padded = aten.op('constant_pad_nd', aten.cast(starts, DType.uint8), [spanLength - 1, spanLength]);
  return aten.op('amax', aten.op('unfold', padded, 1, spanLength, 1), [2]);
}

function padWith(graph: Graph, value: number, x: T, lengths: Lengths): T {
  const unpadded = lengths?.unpadded(graph, x.shape[1]);
  return unpadded ? graph.aten.op('where.ScalarOther', unpadded, x, value) : x;
}
