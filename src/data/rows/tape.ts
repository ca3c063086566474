// A split's utterances laid end to end, in the order of the manifest. Neighbours there are mostly of one speaker.
// Each starts on a frame of the model, so its labels keep their places. Positions on the tape are in frames.
import { firstWhere } from '../../support/collections.js';
import { FRAME_HOP, FRAME_WINDOW } from '../../support/frames.js';

/** The part of one utterance that lies in a range of the tape. */
export interface Stretch {
  utterance: number;
  /** Counted from the utterance's start. */
  firstFrame: number;
  frames: number;
}

export class Tape {
  readonly frames: number;
  /** How many are not left out. */
  readonly utterances: number = 0;
  /** Utterance i lies from starts[i] to before starts[i + 1], and silence fills its last frame. */
  readonly starts: Float64Array;

  constructor(
    readonly lengths: ArrayLike<number>,
    readonly minSamples: number,
  ) {
    this.starts = new Float64Array(lengths.length + 1);
    for (let i = 0; i < lengths.length; i++) {
      const isKept = lengths[i] >= Math.max(minSamples, FRAME_WINDOW);
      if (isKept) this.utterances++;
      this.starts[i + 1] = this.starts[i] + (isKept ? Math.ceil(lengths[i] / FRAME_HOP) : 0);
    }
    this.frames = this.starts[lengths.length];
  }

  /** What lies from frame `first` to before `end`, in order. */
  *stretches(first: number, end: number): Generator<Stretch> {
    const { starts } = this;
    let utterance = firstWhere(1, starts.length - 1, (i) => starts[i] > first) - 1;
    for (let at = first; at < end; utterance++) {
      const frames = Math.min(end, starts[utterance + 1]) - at;
      if (frames > 0) yield { utterance, firstFrame: at - starts[utterance], frames };
      at += frames;
    }
  }
}
