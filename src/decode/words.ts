// Where words begin and end, in text and in a path of classes.
import { FRAME_HOP, SAMPLE_RATE } from '../support/frames.js';
import type { Word } from './decoder.js';

/** The letters of scripts that put no space between words. Each counts as a word, with its marks. */
const UNSPACED =
  /(?=[\p{L}\p{M}\p{Nl}])(?![\u02b0-\u036f])[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]/u;
/** Unicode's graphemes end after a Thai or Lao vowel that precedes its consonant, and inside Khmer and Burmese stacks. */
const NEEDS_NEXT_LETTER = /[\p{Logical_Order_Exception}\u17d2\u1039]$/u;

const graphemes = new Intl.Segmenter('und', { granularity: 'grapheme' });
/** The segmenter takes microseconds, which tells over the text of a language model. */
const joined = new Map<string, boolean>();
const MAX_JOINS_KEPT = 100_000;

/** Whether a code point, with no space before it, is a part of the word so far. */
function continues(word: string, character: string): boolean {
  if (/\p{M}/u.test(character) || !UNSPACED.test(word + character)) return true;
  if (/\p{sc=Han}/u.test(character)) return false;
  if (NEEDS_NEXT_LETTER.test(word) && UNSPACED.test(character)) return true;
  const both = word + character;
  if (joined.size === MAX_JOINS_KEPT) joined.clear();
  if (!joined.has(both)) joined.set(both, graphemes.segment(both).containing(word.length)?.index !== word.length);
  return joined.get(both) as boolean;
}

/** Parts a text at its spaces, and between the graphemes of a script that has none. */
export function splitWords(text: string): string[] {
  const chunks = text.match(/\S+/g) ?? [];
  if (!UNSPACED.test(text)) return chunks;
  const words: string[] = [];
  for (const [first, ...rest] of chunks) {
    words.push(first);
    for (const character of rest) {
      if (continues(words[words.length - 1], character)) words[words.length - 1] += character;
      else words.push(character);
    }
  }
  return words;
}

/** The code points of a text, with a space wherever a language model's word may begin or end. */
export function charactersOf(text: string): string[] {
  return [...text.replace(/\s/g, ' ')].flatMap((one) => (UNSPACED.test(one) ? [' ', one, ' '] : one));
}

/** The same as one text, with single spaces and none at the ends. */
export function spacedOut(text: string): string {
  return UNSPACED.test(text)
    ? charactersOf(text).join('').replace(/ +/g, ' ').trim()
    : text.replace(/\s+/g, ' ').trim();
}

export function textOf(words: readonly Pick<Word, 'text' | 'attached'>[]): string {
  return words.map(({ text, attached }, i) => (i === 0 || attached ? text : ` ${text}`)).join('');
}

export function secondsAt(frame: number): number {
  return (frame * FRAME_HOP) / SAMPLE_RATE;
}

/** A frame of a path through the classes. */
export interface PathFrame {
  id: number;
  logProbability: number;
}

/** Turns a path into words as it comes: repeats are merged, then blanks removed. */
export class WordWriter {
  private frame = 0;
  /** The run of frames with one class that has not ended yet, with the best of their log-probabilities. */
  private run = { id: 0, start: 0, logProbability: 0 };
  private word: Word | undefined;
  private afterSpace = true;

  /** `texts` is what each class writes. */
  constructor(private readonly texts: readonly string[]) {}

  /** Gives the words that these frames complete. */
  write(path: Iterable<PathFrame>): Word[] {
    const complete: Word[] = [];
    for (const { id, logProbability } of path) {
      if (id === this.run.id) this.run.logProbability = Math.max(this.run.logProbability, logProbability);
      else {
        this.endRun(complete);
        this.run = { id, start: this.frame, logProbability };
      }
      this.frame++;
    }
    return complete;
  }

  /** The words that are left if the recording ends with `path`. The writer stays as it was. */
  ending(path: Iterable<PathFrame> = []): Word[] {
    const copy = Object.assign(new WordWriter(this.texts), structuredClone(this));
    const words = copy.write(path);
    copy.endRun(words);
    copy.endWord(words);
    return words;
  }

  private endRun(complete: Word[]): void {
    const { id, start, logProbability } = this.run;
    const [end, confidence] = [secondsAt(this.frame), Math.exp(logProbability)];
    for (const character of this.texts[id]) {
      const isSpace = /\s/.test(character);
      if (isSpace || (this.word && !continues(this.word.text, character))) this.endWord(complete);
      if (!isSpace) {
        this.word ??= {
          text: '',
          start: secondsAt(start),
          end,
          confidence,
          ...(!this.afterSpace && { attached: true }),
        };
        this.word.text += character;
        this.word.end = end;
        this.word.confidence = Math.min(this.word.confidence, confidence);
      }
      this.afterSpace = isSpace;
    }
  }

  private endWord(complete: Word[]): void {
    // Some heads write a letter in parts, such as a Korean syllable by its jamo.
    if (this.word) complete.push({ ...this.word, text: this.word.text.normalize('NFC') });
    this.word = undefined;
  }
}

/** 0 for no words. */
export function meanConfidence(words: readonly Word[]): number {
  return words.reduce((sum, word) => sum + word.confidence, 0) / Math.max(1, words.length);
}
