// Forced alignment: times for the words of a known transcript, as they were written.
import { withoutTags } from '../model/punctuation.js';
import { normalizeText, speller, tokenTexts, unknownTokens, type Vocabulary } from '../model/vocabulary.js';
import type { Word } from './decoder.js';
import { type Script, type Spans, Trellis } from './trellis.js';
import { secondsAt, splitWords } from './words.js';

export interface Alignment {
  /** A word that the model cannot spell, such as a number in digits, has confidence 0 and fills the time it finds. */
  words: Word[];
  /** The lines that nobody says, by index. Their words are left out. */
  unsaid: number[];
}

interface Written extends Pick<Word, 'text' | 'attached'> {
  /** Where its tokens lie in the script, separators apart. */
  tokens: number[];
}

export class Aligner {
  /** The fewest frames that hold the transcript. */
  readonly framesNeeded: number;
  readonly script: Script;
  /** The words that the model cannot spell. */
  readonly unspelt: string[];
  private readonly lines: Written[][];
  private readonly trellis: Trellis;
  private frames = 0;

  constructor(
    private readonly vocabulary: Vocabulary,
    lines: readonly string[],
  ) {
    this.lines = lines.map((line) => wordsOf(line, vocabulary));
    this.script = scriptOf(this.lines, vocabulary);
    this.unspelt = this.lines.flat().flatMap(({ text, tokens }) => (tokens.length > 0 ? [] : text));
    this.framesNeeded = this.script.tokens.reduce((sum, id, i, all) => sum + (id === all[i - 1] ? 2 : 1), 0);
    this.trellis = new Trellis(this.script, vocabulary.tokens.length);
  }

  /** Takes the next frames' logits, [frames, classes]. */
  push(logits: Float32Array): void {
    this.frames += logits.length / this.vocabulary.tokens.length;
    this.trellis.push(logits);
  }

  /** Undefined if the recording ends before the transcript can. */
  finish(): Alignment | undefined {
    const spans = this.trellis.finish();
    if (!spans) return undefined;
    const isSaid = this.lines.map((line) => line.some(({ tokens }) => spans.ends[tokens[0]] > 0));
    const written = this.lines.filter((_, i) => isSaid[i]).flat();
    return {
      words: timed(written, spans, this.frames),
      unsaid: this.lines.flatMap((line, i) => (isSaid[i] || line.length === 0 ? [] : i)),
    };
  }
}

/** Punctuation stays with the word that it follows, and is dropped where it stands alone. */
function wordsOf(line: string, vocabulary: Vocabulary): Written[] {
  return (vocabulary.edition ? withoutTags(line) : line).split(/\s+/).flatMap((chunk) => {
    const words: Written[] = [];
    for (const text of splitWords(chunk)) {
      if (normalizeText(text, vocabulary))
        words.push({ text, tokens: [], ...(words.length > 0 && { attached: true }) });
      else if (words.length > 0) words[words.length - 1].text += text;
    }
    return words;
  });
}

/** Also fills in the words' `tokens`. */
function scriptOf(lines: readonly Written[][], vocabulary: Vocabulary): Script {
  const [spell, texts] = [speller(vocabulary), tokenTexts(vocabulary)];
  const isLetter = (id: number): boolean => texts[id] !== ' ';
  const tokens: number[] = [];
  const [gaps, breaks] = [[0], [0]];
  for (const line of lines) {
    for (const [i, word] of line.entries()) {
      const text = normalizeText(word.text, vocabulary);
      const ids = line[i + 1]?.attached ? spell(text).filter(isLetter) : spell(text);
      // A missing accent is passed over, but "19th" is not said as "th".
      if (!ids.some(isLetter) || /\p{N}/u.test(unknownTokens([text], vocabulary).join(''))) {
        gaps.push(tokens.length);
        continue;
      }
      for (const id of ids) {
        if (isLetter(id)) word.tokens.push(tokens.length);
        tokens.push(id);
      }
    }
    if (tokens.length > breaks[breaks.length - 1]) breaks.push(tokens.length);
  }
  return { tokens: Int32Array.from(tokens), gaps: [...gaps, ...breaks], breaks };
}

function timed(written: readonly Written[], { starts, ends, peaks }: Spans, frames: number): Word[] {
  const words: Word[] = [];
  let waiting: Written[] = [];
  let lastEnd = 0;
  const add = ({ text, attached }: Written, start: number, end: number, confidence: number): void => {
    words.push({ text, start: secondsAt(start), end: secondsAt(end), confidence, ...(attached && { attached }) });
  };
  const shareTimeUpTo = (frame: number): void => {
    const at = (i: number): number => lastEnd + Math.round((i * (frame - lastEnd)) / waiting.length);
    for (const [i, word] of waiting.entries()) add(word, at(i), at(i + 1), 0);
    waiting = [];
  };
  for (const word of written) {
    const { tokens } = word;
    if (tokens.length === 0) {
      waiting.push(word);
      continue;
    }
    shareTimeUpTo(starts[tokens[0]]);
    lastEnd = ends[tokens[tokens.length - 1]];
    add(word, starts[tokens[0]], lastEnd, Math.exp(tokens.reduce((least, token) => Math.min(least, peaks[token]), 0)));
  }
  shareTimeUpTo(frames);
  return words;
}
