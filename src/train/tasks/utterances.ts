// What the tasks on whole utterances share: SpecAugment's masks, and the pieces of a padded batch.

import type { Engine } from '../../engine/engine.js';
import type { HostArray } from '../../engine/tensor.js';
import { drawSpanMask, type SpanMasking } from '../../loss/masking.js';
import { frameCount, paddedLength } from '../../support/frames.js';
import type { TargetBatch } from '../feeds/feed.js';
import type { Learner } from '../learner.js';
import { splitRows } from '../pieces.js';
import type { FrozenFeatures } from './frozen-features.js';

type Spans = Omit<SpanMasking, 'minSpans'>;

export interface UtteranceOptions {
  timeMasking: Spans;
  channelMasking: Spans;
  /** Stands for the frozen layers, where only the top trains. */
  frozen?: FrozenFeatures;
}

/** [B, T] and [B, D] */
type Masks = Partial<Record<'mask' | 'channelMask', Uint8Array>>;
export type Utterances = Pick<TargetBatch, 'waveforms' | 'lengths' | 'texts'> & Masks;

/** Each row gets at least `minSpans` masked spans of time. */
export function withMasks(
  batch: TargetBatch,
  learner: Learner,
  options: UtteranceOptions,
  minSpans: number,
): Utterances {
  const { waveforms, lengths, plan } = batch;
  const { timeMasking, channelMasking } = options;
  const { width } = learner.options.description.encoder;
  const random = learner.random('mask', plan);
  const [frames, widths] = [lengths.map((length) => frameCount(length)), lengths.map(() => width)];
  const inTime = { ...timeMasking, minSpans };
  // One count of channel spans holds for the whole batch.
  const spans = Math.floor((channelMasking.probability * width) / channelMasking.spanLength + random.uniform());
  const inChannels = { ...channelMasking, probability: 0, minSpans: spans };
  const padded = frameCount(waveforms.length / lengths.length);
  return {
    ...batch,
    mask: inTime.probability > 0 ? drawSpanMask(frames, padded, inTime, random) : undefined,
    channelMask: spans > 0 ? drawSpanMask(widths, width, inChannels, random) : undefined,
  };
}

/** Padding changes no output, so each piece sheds what its own longest row does not need. A GPU keeps to a few shapes. */
export function splitAndTrim(
  { waveforms, lengths, texts, mask, channelMask }: Utterances,
  maxSamples: number,
  { info }: Engine,
): Utterances[] {
  return splitRows(lengths.length, waveforms.length / lengths.length, maxSamples).map(({ of }) => {
    const own = of([...lengths]);
    const longest = own.reduce((most, length) => Math.max(most, length));
    const samples = info.device === 'cuda' ? paddedLength(longest) : longest;
    return {
      waveforms: withColumns(of(waveforms), own.length, samples),
      lengths: own,
      texts: of(texts),
      mask: mask && withColumns(of(mask), own.length, frameCount(samples)),
      channelMask: channelMask && of(channelMask),
    };
  });
}

/** Cut, or padded with 0. */
function withColumns<T extends HostArray>(matrix: T, rows: number, columns: number): T {
  const width = matrix.length / rows;
  const kept = new (matrix.constructor as new (length: number) => T)(rows * columns);
  for (let b = 0; b < rows; b++)
    kept.set(matrix.subarray(b * width, b * width + Math.min(width, columns)), b * columns);
  return kept;
}
