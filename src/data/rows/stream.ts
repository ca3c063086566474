// Batches of one shape: rows of one length, cut from the tape. A batch depends on the seed and its place alone.
//
// Each corpus is a loop of tape. A pass over it starts at a new place and cuts all the way round, so every frame is in
// one row of each pass, wherever the cuts fall and however short its utterance.
import { indicesBelow } from '../../support/collections.js';
import { FRAME_HOP, FRAME_WINDOW, frameCount } from '../../support/frames.js';
import { Random } from '../../support/random.js';
import type { Cursor, StreamOptions, Turn } from '../stream.js';
import type { Tape } from './tape.js';

/** The frames of the tape from `first` to before `end`. */
export interface Loop {
  first: number;
  end: number;
}

export interface RowsPlan extends Turn {
  /** Where each row starts. One that reaches the end of its loop goes on from the loop's first frame. */
  rows: { start: number; loop: Loop }[];
}

export class RowStream {
  readonly rows: number;
  readonly frames: number;
  readonly samples: number;
  readonly epochSamples: number;
  private readonly seed: number;
  private readonly draws: { loop: Loop; perPass: number; perEpoch: number }[];

  constructor(tape: Tape, { seed, windowSamples = Infinity, batchSamples, corpora }: StreamOptions) {
    const window = Math.min(windowSamples, batchSamples);
    this.seed = seed;
    this.rows = Math.floor(batchSamples / window);
    this.frames = frameCount(window);
    this.samples = (this.frames - 1) * FRAME_HOP + FRAME_WINDOW;

    const loops = (corpora ?? [{ first: 0, end: tape.lengths.length, share: undefined }])
      .map(({ first, end, share }) => ({ first: tape.starts[first], end: tape.starts[end], share }))
      .filter(({ first, end }) => end > first);
    const batches = Math.ceil(Math.max(tape.frames / this.frames, loops.length) / this.rows);
    const shares = loops.map(({ first, end, share }) => share ?? (end - first) / tape.frames);
    const counts = apportion(batches * this.rows, shares);
    this.draws = loops.map(({ first, end }, i) => ({
      loop: { first, end },
      perPass: Math.ceil((end - first) / this.frames),
      perEpoch: counts[i],
    }));
    this.epochSamples = tape.frames * FRAME_HOP;
  }

  /** The batches from `start` on, without end. */
  *from(start: Cursor): Generator<RowsPlan, never> {
    for (let { epoch, index } = start; ; epoch++, index = 0) {
      const starts = new Random(this.seed, 'epoch', epoch).shuffle(this.startsOf(epoch));
      const batches = starts.length / this.rows;
      for (; index < batches; index++) {
        yield {
          cursor: { epoch, index },
          next: index + 1 < batches ? { epoch, index: index + 1 } : { epoch: epoch + 1, index: 0 },
          rows: Array.from(starts.subarray(index * this.rows, (index + 1) * this.rows), (start) => ({
            start,
            loop: this.draws.findLast(({ loop }) => loop.first <= start)?.loop as Loop,
          })),
        };
      }
    }
  }

  /** A corpus's passes run on across epochs, so none of it is favoured. */
  private startsOf(epoch: number): Float64Array {
    const starts = new Float64Array(this.draws.reduce((sum, { perEpoch }) => sum + perEpoch, 0));
    let filled = 0;
    for (const [corpus, { loop, perPass, perEpoch }] of this.draws.entries()) {
      const [from, to, length] = [epoch * perEpoch, (epoch + 1) * perEpoch, loop.end - loop.first];
      for (let pass = Math.floor(from / perPass); pass * perPass < to; pass++) {
        const random = new Random(this.seed, 'pass', corpus, pass);
        const [shift, order] = [random.below(length), random.shuffle(indicesBelow(perPass))];
        for (const row of order.subarray(Math.max(0, from - pass * perPass), to - pass * perPass)) {
          starts[filled++] = loop.first + ((shift + row * this.frames) % length);
        }
      }
    }
    return starts;
  }
}

/** Whole numbers of at least 1 that add up to `total`, as near as may be to its shares. */
function apportion(total: number, shares: readonly number[]): number[] {
  const counts = shares.map((share) => Math.max(1, Math.floor(share * total)));
  for (let left = total - counts.reduce((sum, count) => sum + count); left !== 0; left -= Math.sign(left)) {
    const needs = counts.map((count, i) =>
      left > 0 || count > 1 ? Math.sign(left) * (shares[i] * total - count) : -Infinity,
    );
    counts[needs.indexOf(Math.max(...needs))] += Math.sign(left);
  }
  return counts;
}
