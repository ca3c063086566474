// What a text is worth apart from its sound: the language model, the word score and the hotwords, in natural logs.
import { normalizeText, tokenTexts, type Vocabulary } from '../model/vocabulary.js';
import { UsageError } from '../support/errors.js';
import { type Hotword, Match } from './hotwords.js';
import { lexiconOf, type Spelling, unknownWordScore } from './lexicon.js';
import { END_ID, type History, type LanguageModel, UNKNOWN_ID } from './ngrams/model.js';
import { charactersOf, splitWords } from './words.js';

const HOTWORD_BONUS = 10;

export interface Scoring {
  lm: LanguageModel;
  lmWeight: number;
  wordScore: number;
  hotwords: readonly string[];
}

/** A text so far. */
export interface Prefix {
  score: number;
  /** A hash of its characters. */
  text: number;
  /** All that the score of what follows depends on. */
  history: History;
  spelling: Spelling;
  match: Match;
}

export class Scorer {
  private readonly lexicon: Spelling;
  private readonly noMatch: Match;
  /** What each class writes. */
  private readonly characters: string[][];
  private readonly lm: LanguageModel;
  /** Of a log₁₀. */
  private readonly weight: number;
  private readonly wordScore: number;

  constructor(vocabulary: Vocabulary, { lm, lmWeight, wordScore, hotwords }: Scoring) {
    this.characters = tokenTexts(vocabulary).map(charactersOf);
    [this.lm, this.weight, this.wordScore] = [lm, lmWeight * Math.LN10, wordScore];
    this.lexicon = lexiconOf(lm, vocabulary);
    const alphabet = new Set(hotwords.length > 0 ? this.characters.flat() : []);
    this.noMatch = new Match(hotwords.map((text) => this.hotword(text, vocabulary, alphabet)));
  }

  empty(): Prefix {
    return { score: 0, text: 0, history: this.lm.start, spelling: this.lexicon, match: this.noMatch };
  }

  /** The prefix once a class has been written. */
  extend(prefix: Prefix, id: number): Prefix {
    const characters = this.characters[id];
    for (let i = 0; i < characters.length; i++) prefix = this.append(prefix, characters[i]);
    return prefix;
  }

  /** The prefix as a whole sentence. */
  complete(prefix: Prefix): Prefix {
    const whole = this.append(prefix, ' ');
    const ending = this.weight * this.lm.follow(whole.history, END_ID).score;
    return { ...whole, score: whole.score - whole.match.advance + ending };
  }

  private append(prefix: Prefix, character: string): Prefix {
    let { score, history, spelling } = prefix;
    if (character === ' ' && spelling.characters === 0) return prefix;
    score -= this.weight * spelling.outlook + prefix.match.advance;
    if (character === ' ') {
      const followed = this.lm.follow(history, spelling.word);
      score += this.weight * (followed.score + this.unknownCorrection(spelling));
      history = followed.history;
      spelling = this.lexicon;
    } else {
      if (spelling.characters === 0) score += this.wordScore;
      spelling = spelling.with(character);
    }
    const match = prefix.match.with(character);
    score += this.weight * spelling.outlook + match.advance + match.earned;
    const text = Math.imul(prefix.text ^ (character.codePointAt(0) as number), 0x01000193) >> 1;
    return { score, text, history, spelling, match };
  }

  /** Puts our price of an unknown word in the place of the model's, and leaves the cost of backing off to it. */
  private unknownCorrection({ word, characters }: Spelling): number {
    return word === UNKNOWN_ID ? unknownWordScore(characters) - this.lm.levels[0].probabilities[UNKNOWN_ID] : 0;
  }

  private hotword(given: string, vocabulary: Vocabulary, alphabet: Set<string>): Hotword {
    const words = splitWords(normalizeText(given, vocabulary));
    const missing = [...words.join('')].find((character) => !alphabet.has(character));
    if (words.length === 0 || missing) {
      const problem = missing ? `the model cannot write "${missing}"` : 'it has no letters';
      throw new UsageError(`"${given}" cannot be a hotword, since ${problem}. Spell it as the model would.`);
    }
    // A hotword that the language model lacks is not charged for its characters.
    const spelt = words.map((word) =>
      [...word].reduce((spelling, character) => spelling.with(character), this.lexicon),
    );
    const unknown = spelt.filter(({ word }) => word === UNKNOWN_ID);
    const charge = unknown.reduce((sum, { characters }) => sum + unknownWordScore(0) - unknownWordScore(characters), 0);
    return { pattern: ` ${words.join(' ')} `, bonus: HOTWORD_BONUS + this.weight * charge };
  }
}

/** Whether whatever follows will add the same to both. */
export function haveSameFuture(a: Prefix, b: Prefix): boolean {
  const n = a.history.length;
  if (a.spelling !== b.spelling || a.match !== b.match || n !== b.history.length) return false;
  return n === 0 || a.history[n - 1] === b.history[n - 1];
}

/** The same for prefixes that have the same future. */
export function hashOfFuture({ history, spelling }: Prefix): number {
  const node = history.length === 0 ? 0 : history[history.length - 1];
  return (Math.imul(node + 1, 0x9e3779b1) >> 2) ^ spelling.hash;
}
