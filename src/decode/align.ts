// Forced alignment: times for the words of a known transcript, as they were written.

import { tokenTexts, type Vocabulary } from '../model/vocabulary.js';
import { addTo } from '../support/collections.js';
import { editDistance } from '../support/edit-distance.js';
import { logSoftmaxRows, type Word } from './decoder.js';
import { burstsOf, Heard, type Span } from './heard.js';
import { scriptOf, type Written } from './script.js';
import { type Script, type Spans, Trellis } from './trellis.js';
import { secondsAt } from './words.js';

/** In frames for each letter of a word that cannot be spelt: what it gets unheard, and the most that it can take. */
const [USUAL_FRAMES, MOST_FRAMES] = [4, 14];
/** A digit, or a sign such as %, takes as long to say as this many letters. */
const LETTERS_OF_A_DIGIT = 3;
/** A word below this confidence, half of whose letters the model hears otherwise, is not what was said. */
const DISPUTED_CONFIDENCE = 0.01;
/** A model that disputes more of the words than this is the likelier one to be wrong. */
const MAX_DISPUTED_SHARE = 0.25;

export interface Alignment {
  /** A word that the model cannot spell, such as a number in digits, has confidence 0 and the time of what is heard. */
  words: Word[];
  /** The lines that nobody says, by index. Their words are left out. */
  unsaid: number[];
  /** The speech between the words, which the transcript lacks, in seconds. */
  unwritten: Pick<Word, 'start' | 'end'>[];
  /** Those of `words` in whose place something else is said, or nothing. */
  disputed: Word[];
}

interface Placed extends Written, Span {
  confidence: number;
}

export class Aligner {
  /** The fewest frames that hold the transcript. */
  readonly framesNeeded: number;
  readonly script: Script;
  /** The words that the model cannot spell. */
  readonly unspelt: string[];
  private readonly written: Written[];
  private readonly texts: string[];
  private readonly trellis: Trellis;
  private readonly heard: Heard;

  constructor(vocabulary: Vocabulary, lines: readonly string[]) {
    ({ script: this.script, written: this.written } = scriptOf(lines, vocabulary));
    this.unspelt = this.written.flatMap(({ text, tokens }) => (tokens.length > 0 ? [] : text));
    this.framesNeeded = this.script.tokens.reduce((sum, id, i, all) => sum + (id === all[i - 1] ? 2 : 1), 0);
    this.texts = tokenTexts(vocabulary);
    this.trellis = new Trellis(this.script, this.texts.length);
    this.heard = new Heard(this.texts);
  }

  /** Takes the next frames' logits, [frames, classes]. */
  push(logits: Float32Array): void {
    for (const row of logSoftmaxRows(logits, this.texts.length)) this.heard.push(row);
    this.trellis.push(logits);
  }

  /** Undefined if the recording ends before the transcript can. */
  finish(): Alignment | undefined {
    const spans = this.trellis.finish();
    if (!spans) return undefined;
    const { placed, unwritten } = this.place(spans);
    const words = placed.map(
      ({ text, attached, confidence, ...span }): Word => ({
        text,
        ...inSeconds(span),
        confidence,
        ...(attached && { attached }),
      }),
    );
    const disputed = words.filter((_, i) => this.isDisputed(placed[i]));
    const said = new Set(placed.map(({ line }) => line));
    return {
      words,
      unsaid: [...new Set(this.written.map(({ line }) => line))].filter((line) => !said.has(line)),
      unwritten: unwritten.map(inSeconds),
      disputed: disputed.length > Math.max(1, MAX_DISPUTED_SHARE * words.length) ? [] : disputed,
    };
  }

  private place({ starts, ends, peaks }: Spans): { placed: Placed[]; unwritten: Span[] } {
    const passedOver = new Set(this.written.flatMap(({ line, tokens }) => (ends[tokens[0]] === 0 ? line : [])));
    const [placed, unwritten]: [Placed[], Span[]] = [[], []];
    let waiting: Written[] = [];
    let before: Placed | undefined;
    const fillPauseUpTo = (after?: Placed): void => {
      const letters = this.heard.lettersBetween(before, after);
      const pause = { start: before?.end ?? 0, end: after?.start ?? this.heard.frames };
      // A line of such words alone, such as a page's number, is unsaid if a model that hears speech hears none here.
      if (letters.length === 0 && waiting.length > 0 && this.heard.isSureOfAny)
        waiting = waiting.filter(({ line }) => line === before?.line || line === after?.line);
      const unspelt = placeUnspelt(waiting, before?.line, burstsOf(letters), pause);
      const rest = letters.filter(({ start, end }) => !unspelt.some((word) => word.start < end && start < word.end));
      for (const burst of burstsOf(rest)) if (burst.sure) unwritten.push(burst);
      for (const word of after ? [...unspelt, after] : unspelt) placed.push(word);
      [waiting, before] = [[], after];
    };
    for (const word of this.written) {
      const { line, tokens } = word;
      if (passedOver.has(line)) continue;
      if (tokens.length === 0) waiting.push(word);
      else {
        const confidence = Math.exp(tokens.reduce((least, token) => Math.min(least, peaks[token]), 0));
        fillPauseUpTo({ ...word, start: starts[tokens[0]], end: ends[tokens[tokens.length - 1]], confidence });
      }
    }
    fillPauseUpTo();
    return { placed, unwritten };
  }

  private isDisputed(word: Placed): boolean {
    if (word.tokens.length === 0 || word.confidence >= DISPUTED_CONFIDENCE) return false;
    const written = word.tokens.map((token) => this.texts[this.script.tokens[token]]);
    const heard = this.heard.lettersIn(word).map(({ text }) => text);
    return 2 * editDistance(written, heard) >= Math.max(written.length, heard.length);
  }
}

function inSeconds({ start, end }: Span): Span {
  return { start: secondsAt(start), end: secondsAt(end) };
}

/**
 * Shares the speech in a pause among the words that cannot be spelt. Those of `lineBefore` keep close to the word
 * before them, and the others to the word after, so that none takes the silence or the speech further off.
 */
function placeUnspelt(
  words: readonly Written[],
  lineBefore: number | undefined,
  bursts: Span[],
  pause: Span,
): Placed[] {
  const stretches = bursts.length > 0 ? bursts : [pause];
  const spare = stretches.length - words.length;
  const groups = new Map<Span, Written[]>();
  for (const [i, word] of words.entries()) {
    const nearest = word.line === lineBefore ? i : i + spare;
    const stretch = stretches[spare >= 0 ? nearest : Math.floor((i * stretches.length) / words.length)];
    addTo(groups, stretch, word);
  }
  return [...groups].flatMap(([{ start, end }, group]) => {
    const sizes = group.map(({ text }) => text.replace(/[\p{N}\p{S}%&#@]/gu, '_'.repeat(LETTERS_OF_A_DIGIT)).length);
    const size = sizes.reduce((sum, own) => sum + own);
    const perLetter = Math.min((end - start) / size, bursts.length > 0 ? MOST_FRAMES : USUAL_FRAMES);
    let done = 0;
    return group.map((word, i) => {
      const origin = word.line === lineBefore ? start : end - size * perLetter;
      const [from, to] = [done, done + sizes[i]].map((letters) => Math.round(origin + letters * perLetter));
      done += sizes[i];
      return { ...word, start: from, end: to, confidence: 0 };
    });
  });
}
