// How a corpus is cut up. Nothing here depends on the number of ranks or on where an earlier call stopped, so a
// recording always has the same neighbours in its batch, and so the same rounding.
import { MAX_WINDOW_SAMPLES } from '../../model/windows.js';
import { frameCount, SAMPLE_RATE } from '../../support/frames.js';

export interface Limits {
  /** Of a round, which all ranks share, and which becomes one shard. */
  roundRecordings: number;
  /** With its padding. */
  batchSeconds: number;
  /** The most that one row may be padded by. */
  paddingSeconds: number;
}

const ROUND_SECONDS = 50 * 3600;
/** A group is what one rank decodes at a time, and sorts by length. */
const GROUP_BATCHES = 8;
const GROUP_RECORDINGS = 256;
/** Each row has a file open for each layer. */
const BATCH_ROWS = 32;

export function limitsFor(device: 'cpu' | 'cuda', secondsPerPiece?: number): Limits {
  const onGpu = device === 'cuda';
  return {
    roundRecordings: 20_000,
    batchSeconds: secondsPerPiece ?? (onGpu ? 100 : 16),
    // A CPU is as busy with one row as with many, and saves only a pass over the weights.
    paddingSeconds: onGpu ? Number.POSITIVE_INFINITY : 0.3,
  };
}

/** Rounds of groups of consecutive recordings. `seconds` need only be an estimate. */
export function planRounds<T extends { seconds: number }>(recordings: readonly T[], limits: Limits): T[][][] {
  return cut(recordings, ROUND_SECONDS, limits.roundRecordings).map((round) =>
    cut(round, GROUP_BATCHES * limits.batchSeconds, GROUP_RECORDINGS),
  );
}

function cut<T extends { seconds: number }>(recordings: readonly T[], seconds: number, count: number): T[][] {
  const parts: T[][] = [];
  let filled = Number.POSITIVE_INFINITY;
  for (const recording of recordings) {
    if (filled >= seconds || parts[parts.length - 1].length === count) {
      parts.push([]);
      filled = 0;
    }
    parts[parts.length - 1].push(recording);
    filled += recording.seconds;
  }
  return parts;
}

/**
 * Longest first. Without its first batches, a group gives the remaining ones again. A clip of no frames, or of more
 * than one window, goes alone.
 */
export function planBatches<T extends { samples: number }>(clips: readonly T[], limits: Limits): T[][] {
  const batches: T[][] = [];
  for (const clip of clips.toSorted((a, b) => b.samples - a.samples)) {
    const batch = batches.at(-1) ?? [];
    const longest = batch[0]?.samples ?? Number.POSITIVE_INFINITY;
    const fits =
      longest <= MAX_WINDOW_SAMPLES &&
      frameCount(clip.samples) > 0 &&
      batch.length < BATCH_ROWS &&
      (batch.length + 1) * longest <= limits.batchSeconds * SAMPLE_RATE &&
      longest - clip.samples <= limits.paddingSeconds * SAMPLE_RATE;
    if (fits) batch.push(clip);
    else batches.push([clip]);
  }
  return batches;
}
