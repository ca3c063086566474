// How a corpus is cut up. Nothing here depends on the number of ranks or on where an earlier call stopped, so a
// recording always has the same neighbours in its batch, and so the same rounding.
import { type BatchLimits, GPU_BATCH_SECONDS, GROUP_BATCHES } from '../../model/batches.js';

export interface Limits extends BatchLimits {
  /** Of a round, which all ranks share, and which becomes one shard. */
  roundRecordings: number;
}

const ROUND_SECONDS = 50 * 3600;
const GROUP_RECORDINGS = 256;
/** Each row has a file open for each layer. */
const BATCH_ROWS = 32;

export function limitsFor(device: 'cpu' | 'cuda', secondsPerPiece?: number): Limits {
  const onGpu = device === 'cuda';
  return {
    roundRecordings: 20_000,
    batchSeconds: secondsPerPiece ?? (onGpu ? GPU_BATCH_SECONDS : 16),
    // A CPU is as busy with one row as with many, and saves only a pass over the weights.
    paddingSeconds: onGpu ? Number.POSITIVE_INFINITY : 0.3,
    rows: BATCH_ROWS,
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
