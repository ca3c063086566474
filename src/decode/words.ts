// Where words begin and end, in text and in a path of classes.
import { FRAME_HOP, SAMPLE_RATE } from '../support/frames.js';
import type { Word } from './decoder.js';

/** The letters of scripts that put no space between words. Each counts as a word. */
const UNSPACED =
  '(?=[\\p{L}\\p{M}\\p{Nl}])(?![\\u02b0-\\u036f])' +
  '[\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}\\p{sc=Tibetan}]';
const IS_UNSPACED = new RegExp(UNSPACED, 'u');
const WORD = new RegExp(`${UNSPACED}|(?:(?!${UNSPACED})\\S)+`, 'gu');

export function splitWords(text: string): string[] {
  return text.match(WORD) ?? [];
}

/** The code points of a text, with a space wherever a word begins or ends. */
export function charactersOf(text: string): string[] {
  return [...text.replace(/\s/g, ' ')].flatMap((one) => (IS_UNSPACED.test(one) ? [' ', one, ' '] : one));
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
      const [isSpace, standsAlone] = [/\s/.test(character), IS_UNSPACED.test(character)];
      if (isSpace || standsAlone) this.endWord(complete);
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
      if (standsAlone) this.endWord(complete);
      this.afterSpace = isSpace;
    }
  }

  private endWord(complete: Word[]): void {
    if (this.word) complete.push(this.word);
    this.word = undefined;
  }
}
