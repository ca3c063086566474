// The table of short transcribed stretches that `finetune` takes, cut from aligned recordings.

import { dirname, relative, resolve } from 'node:path';
import type { Alignment } from '../../decode/align.js';
import { textOf, type Word } from '../../decode/index.js';
import { durationOf, phrasesOf } from '../../decode/phrases.js';
import { meanConfidence } from '../../decode/words.js';
import { pathCell, tsvLine } from '../../formats/tsv.js';
import { ALIGN_SETTINGS, type AlignOptions } from '../../settings/inference.js';
import { withDefaults } from '../../settings/table.js';
import { UsageError } from '../../support/errors.js';
import type { AtomicFile } from '../../support/files.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { beginsWith, type Inputs, type Kind, openNamedOutput } from '../../support/outputs.js';
import type { AudioInput } from './audio-inputs.js';

/** A CTC model marks a sound somewhere inside it, so a segment takes in some of the pause at each end. */
const MARGIN_SECONDS = 0.25;
const SEGMENTS: Kind = {
  name: 'a table of segments that align wrote',
  is: beginsWith(/^path\tstart\tend\ttext\tconfidence\b/),
  isDraft: true,
};

export interface SegmentCounts {
  written: number;
  seconds: number;
  /** For low confidence, or for a word that the model cannot spell. */
  leftOut: number;
}

export class SegmentTable {
  readonly counts: SegmentCounts = { written: 0, seconds: 0, leftOut: 0 };
  readonly file: AtomicFile;
  private readonly hasChannels: boolean;

  /** `sources` are the files that the command reads, beside the audio. */
  constructor(
    private readonly path: string,
    private readonly options: AlignOptions,
    audio: readonly AudioInput[],
    sources: Inputs,
  ) {
    const packed = audio.find(({ member }) => member);
    if (packed) throw new UsageError(`A table of segments cannot name ${packed.path}. Unpack ${packed.file} first.`);
    const inputs = [...sources, ...audio.map(({ file }) => file)];
    this.file = openNamedOutput(path, SEGMENTS, { flag: '--segments-output', overwrite: options.overwrite, inputs });
    this.hasChannels = audio.some(({ channel }) => channel !== undefined);
    this.file.write(tsvLine(['path', 'start', 'end', 'text', 'confidence', ...(this.hasChannels ? ['channel'] : [])]));
  }

  add(input: AudioInput, { words, unwritten, disputed }: Alignment, samples: number): void {
    const { maxSeconds, minConfidence } = withDefaults(ALIGN_SETTINGS, this.options);
    const untrue = new Set(disputed.filter(({ confidence }) => confidence < minConfidence));
    const others = [...unwritten, ...untrue].sort((a, b) => a.start - b.start);
    const phrases = runsBetween(
      words.filter((word) => !untrue.has(word)),
      others,
    ).flatMap((run) => phrasesOf(run, (phrase) => durationOf(phrase) + 2 * MARGIN_SECONDS <= maxSeconds));
    const audio = pathCell(relative(dirname(resolve(this.path)), resolve(input.file)));
    // As a letter, since a column of numbers may be taken to count from 1.
    const channel = input.channel === undefined ? '' : ('ABCDEFGH'[input.channel] ?? input.channel);
    const offset = (input.segment?.start ?? 0) / SAMPLE_RATE;
    const speech: (Alignment['unwritten'][number] & { phrase?: Word[] })[] = [
      ...phrases.map((phrase) => ({ start: phrase[0].start, end: phrase[phrase.length - 1].end, phrase })),
      ...others,
    ];
    speech.sort((a, b) => a.start - b.start || a.end - b.end);
    for (const [i, { start: first, end: last, phrase }] of speech.entries()) {
      if (!phrase) continue;
      const confidence = meanConfidence(phrase);
      if (confidence < minConfidence || phrase.some((word) => word.confidence === 0)) {
        this.counts.leftOut++;
        continue;
      }
      const [before, after] = [speech[i - 1]?.end, speech[i + 1]?.start];
      const start = Math.max(first - MARGIN_SECONDS, before === undefined ? 0 : (before + first) / 2);
      const end = Math.min(last + MARGIN_SECONDS, after === undefined ? samples / SAMPLE_RATE : (last + after) / 2);
      const times = [start, end].map((time) => (Math.floor((offset + time) * 1000 + 1e-6) / 1000).toFixed(3));
      this.file.write(
        tsvLine([audio, ...times, textOf(phrase), confidence.toFixed(3), ...(this.hasChannels ? [channel] : [])]),
      );
      this.counts.written++;
      this.counts.seconds += end - start;
    }
  }
}

/** Parts the words wherever other speech lies between two. Both are in order. */
function runsBetween(words: readonly Word[], others: Alignment['unwritten']): Word[][] {
  const runs: Word[][] = [];
  let passed = 0;
  for (const word of words) {
    const before = passed;
    while (others[passed]?.start < word.start) passed++;
    if (runs.length === 0 || passed > before) runs.push([]);
    runs[runs.length - 1].push(word);
  }
  return runs;
}
