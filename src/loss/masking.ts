// Span masking (Hsu et al., 2021, §II-A).
import type { Random } from '../support/random.js';

export interface SpanMasking {
  /** Spans × their length ÷ the row's length. Spans overlap, so less than this is covered. */
  probability: number;
  spanLength: number;
  minSpans: number;
}

export const PRETRAINING_MASK: SpanMasking = { probability: 0.8, spanLength: 10, minSpans: 2 };

/** A mask [rows, padded] of 0 and 1, as torchaudio draws it. Every row gets the same number of 1s, all below its own length. */
export function drawSpanMask(
  lengths: readonly number[],
  padded: number,
  masking: SpanMasking,
  random: Random,
): Uint8Array {
  const rows = lengths.map((length) => coveredBySpans(length, masking, random));
  const kept = rows.reduce((least, row) => Math.min(least, row.length), padded);
  const mask = new Uint8Array(lengths.length * padded);
  rows.forEach((row, b) => {
    for (const t of random.shuffle(row, kept).slice(0, kept)) mask[b * padded + t] = 1;
  });
  return mask;
}

/**
 * What an engine's `spanMask` needs to draw the same spans on the device, for rows with no padding. It does not go on to
 * give every row the same count, which only served to select the masked frames as one matrix.
 */
export function drawSpans(
  rows: number,
  frames: number,
  masking: SpanMasking,
  random: Random,
): { seeds: Int32Array; spans: Int32Array } {
  const places = frames - masking.spanLength;
  return {
    seeds: Int32Array.from({ length: rows }, () => random.uint32() >>> 8),
    spans: Int32Array.from({ length: rows }, () => Math.min(places, spanCount(frames, masking, random))),
  };
}

function spanCount(length: number, { probability, spanLength, minSpans }: SpanMasking, random: Random): number {
  return Math.max(minSpans, Math.floor((probability * length) / spanLength + random.uniform()));
}

function coveredBySpans(length: number, masking: SpanMasking, random: Random): number[] {
  const [{ spanLength }, spans] = [masking, spanCount(length, masking, random)];
  const places = length - spanLength <= spans ? spans + 1 : length - spanLength;
  const starts = random.shuffle(
    Array.from({ length: places }, (_, i) => i),
    spans,
  );
  const covered = new Set<number>();
  for (const start of starts.slice(0, spans)) {
    for (let t = start; t < Math.min(start + spanLength, length); t++) covered.add(t);
  }
  return [...covered];
}
