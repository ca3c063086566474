// What every source gives, whichever command reads it.

/** A start and an end, in samples at 16 kHz. */
export interface Segment {
  start: number;
  end: number;
  /** Where a user gave it, should it not fit its recording. */
  origin?: { file: string; line: number };
}

export interface Utterance {
  /** Its recording, as a path from the listing's root. */
  name: string;
  /** Absent for a whole recording. */
  segment?: Segment;
  /** As it was written. */
  text?: string;
}

export interface LeftOut {
  name: string;
  reason: string;
}

export interface Listing {
  root: string;
  utterances: Utterance[];
  leftOut: LeftOut[];
}
