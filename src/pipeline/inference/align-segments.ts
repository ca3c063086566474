// The table of short transcribed stretches that `finetune` takes, cut from aligned recordings.
import { dirname, relative, resolve } from 'node:path';
import { textOf, type Word } from '../../decode/index.js';
import { durationOf, phrasesOf } from '../../decode/phrases.js';
import { tsvLine } from '../../formats/tsv.js';
import { AtomicFile } from '../../support/files.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import type { AudioInput } from './audio-inputs.js';

export const SEGMENT_DEFAULTS = { maxSeconds: 20, minConfidence: 0.3 };
/** A CTC model marks a sound somewhere inside it, so a segment takes in some of the pause at each end. */
const MARGIN_SECONDS = 0.25;

export interface SegmentOptions {
  maxSeconds?: number;
  /** The least that the mean confidence of a segment's words may be. */
  minConfidence?: number;
}

export interface SegmentCounts {
  written: number;
  seconds: number;
  /** For low confidence, or for a word that the model cannot spell. */
  leftOut: number;
}

export class SegmentTable {
  readonly counts: SegmentCounts = { written: 0, seconds: 0, leftOut: 0 };
  readonly file: AtomicFile;

  constructor(
    private readonly path: string,
    private readonly options: SegmentOptions,
  ) {
    this.file = new AtomicFile(path);
    this.file.write(tsvLine(['path', 'start', 'end', 'text', 'confidence']));
  }

  add(input: AudioInput, words: readonly Word[], samples: number): void {
    const { maxSeconds = SEGMENT_DEFAULTS.maxSeconds, minConfidence = SEGMENT_DEFAULTS.minConfidence } = this.options;
    const phrases = phrasesOf(words, (phrase) => durationOf(phrase) + 2 * MARGIN_SECONDS <= maxSeconds);
    const audio = relative(dirname(resolve(this.path)), resolve(input.file));
    const offset = (input.segment?.start ?? 0) / SAMPLE_RATE;
    for (const [i, phrase] of phrases.entries()) {
      const confidence = phrase.reduce((sum, word) => sum + word.confidence, 0) / phrase.length;
      if (confidence < minConfidence || phrase.some((word) => word.confidence === 0)) {
        this.counts.leftOut++;
        continue;
      }
      const [first, last] = [phrase[0].start, phrase[phrase.length - 1].end];
      const [before, after] = [phrases[i - 1]?.at(-1)?.end, phrases[i + 1]?.[0].start];
      const start = Math.max(first - MARGIN_SECONDS, before === undefined ? 0 : (before + first) / 2);
      const end = Math.min(last + MARGIN_SECONDS, after === undefined ? samples / SAMPLE_RATE : (last + after) / 2);
      const times = [start, end].map((time) => (Math.floor((offset + time) * 1000 + 1e-6) / 1000).toFixed(3));
      this.file.write(tsvLine([audio, ...times, textOf(phrase), confidence.toFixed(3)]));
      this.counts.written++;
      this.counts.seconds += end - start;
    }
  }
}
