// What the model hears when no transcript binds it, to set against what the transcript says.
import { firstWhere } from '../support/collections.js';
import { indexOfLargest } from './decoder.js';

/** In frames: the first, and the one after the last. */
export interface Span {
  start: number;
  end: number;
}

/** A run of frames with one likeliest class. */
export interface Sound extends Span {
  text: string;
  /** Whether the class was likelier than all others together. An untrained model is sure of nothing. */
  sure: boolean;
}

/** So few letters, with no separator between them and a word, are that word as the model would spell it. */
const MAX_STRAY_LETTERS = 2;
const SYLLABLE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}가-힣]/u;
/** Half a second. */
const MAX_PAUSE_IN_A_BURST = 25;

const isLetter = ({ text }: Sound): boolean => text !== ' ';

export class Heard {
  frames = 0;
  private readonly sounds: Sound[] = [];
  private lastId = 0;

  /** `texts` is what each class writes. */
  constructor(private readonly texts: readonly string[]) {}

  /** Takes the next frame's log-probabilities. */
  push(row: Float32Array): void {
    const id = indexOfLargest(row);
    const [text, start] = [this.texts[id], this.frames++];
    if (text) {
      if (id !== this.lastId) this.sounds.push({ text, start, end: start, sure: false });
      const sound = this.sounds[this.sounds.length - 1];
      sound.end++;
      sound.sure ||= row[id] > -Math.LN2;
    }
    this.lastId = id;
  }

  get isSureOfAny(): boolean {
    return this.sounds.some((sound) => sound.sure && isLetter(sound));
  }

  lettersIn(span: Span): Sound[] {
    return this.overlapping(span).filter(isLetter);
  }

  /** The letters in the pause between two words, or before the first or after the last, that belong to neither. */
  lettersBetween(before: Span | undefined, after: Span | undefined): Sound[] {
    const [start, end] = [before?.end ?? 0, after?.start ?? this.frames];
    const sounds = this.overlapping({ start, end }).filter(
      (one) => !isLetter(one) || (one.start >= start && one.end <= end),
    );
    const strays = (fromWord: Sound[]): number => {
      const separator = fromWord.findIndex((sound) => !isLetter(sound));
      const letters = separator < 0 ? fromWord : fromWord.slice(0, separator);
      return letters.length > MAX_STRAY_LETTERS || letters.some(({ text }) => SYLLABLE.test(text)) ? 0 : letters.length;
    };
    const [head, tail] = [before ? strays(sounds) : 0, after ? strays([...sounds].reverse()) : 0];
    return sounds.slice(head, sounds.length - tail).filter(isLetter);
  }

  private overlapping({ start, end }: Span): Sound[] {
    const { sounds } = this;
    const first = firstWhere(0, sounds.length, (i) => sounds[i].end > start);
    const after = firstWhere(first, sounds.length, (i) => sounds[i].start >= end);
    return sounds.slice(first, after);
  }
}

/** The stretches of speech that letters make up. It is `sure` if any of its letters is. */
export function burstsOf(letters: readonly Sound[]): Omit<Sound, 'text'>[] {
  const bursts: Omit<Sound, 'text'>[] = [];
  for (const { start, end, sure } of letters) {
    const last = bursts.at(-1);
    if (last && start - last.end <= MAX_PAUSE_IN_A_BURST) Object.assign(last, { end, sure: last.sure || sure });
    else bursts.push({ start, end, sure });
  }
  return bursts;
}
