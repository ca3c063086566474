// The words of a language model as an acoustic model spells them, in a trie that grows where a search goes.

import { normalizeText, textWriter, tokenTexts, type Vocabulary } from '../model/vocabulary.js';
import { firstWhere } from '../support/collections.js';
import { PretrainError } from '../support/errors.js';
import { END_ID, type LanguageModel, UNKNOWN_ID } from './ngrams/model.js';
import { spacedOut } from './words.js';

/**
 * log₁₀ P of an unknown word: that of meeting one at all, and then of each character. A model's own <unk> does not
 * serve, since tools mean different things by it, and at a flat price one unknown word would swallow its neighbours.
 */
const UNKNOWN_WORD = -6;
const UNKNOWN_CHARACTER = -0.5;
/** A model with a smaller share of words that can be spelt is for another script. */
const MIN_SPELT_SHARE = 0.1;

export function unknownWordScore(characters: number): number {
  return UNKNOWN_WORD + UNKNOWN_CHARACTER * characters;
}

interface Entry {
  /** With a space wherever another word could end, as in "今 天", or "well known" for a head with no hyphen. */
  text: string;
  id: number;
  /** log₁₀ P with no history. */
  score: number;
}

/** The first characters of a word. */
export class Spelling {
  /** The word that they are, or UNKNOWN_ID. */
  readonly word: number;
  /** The best score, with no history, of any word that they begin. The search pays it in advance. */
  readonly outlook: number;
  /** Differs between most spellings. */
  readonly hash: number;
  /** Whether any known word begins so. */
  readonly isKnown: boolean;
  /** Whether it is empty or ends in a space, so that a space changes nothing. */
  readonly isAtSpace: boolean;
  private readonly longer = new Map<string, Spelling>();

  /** The sorted `entries` from `from` up to `to` are the words that begin with `text`. */
  constructor(
    private readonly entries: readonly Entry[],
    private readonly from = 0,
    private readonly to = entries.length,
    private readonly text = '',
    readonly characters = 0,
  ) {
    this.word = from < to && entries[from].text === text ? entries[from].id : UNKNOWN_ID;
    this.hash = from * 64 + (text.length || characters);
    this.isKnown = from < to;
    this.isAtSpace = characters === 0 || text.endsWith(' ');
    let best = unknownWordScore(characters);
    for (let i = from; i < to; i++) best = Math.max(best, entries[i].score);
    this.outlook = characters === 0 ? 0 : best;
  }

  with(character: string): Spelling {
    let spelling = this.longer.get(character);
    if (spelling) return spelling;
    const { entries } = this;
    const characters = this.characters + (character === ' ' ? 0 : 1);
    const text = this.text + character;
    const from = firstWhere(this.from, this.to, (i) => entries[i].text >= text);
    const to = firstWhere(from, this.to, (i) => !entries[i].text.startsWith(text));
    if (from < to) spelling = new Spelling(entries, from, to, text, characters);
    else spelling = unknownOf(characters);
    this.longer.set(character, spelling);
    return spelling;
  }
}

const unknowns: Spelling[] = [];

/** All spellings of one length that begin no known word are one, so that a search can merge them. */
function unknownOf(characters: number): Spelling {
  unknowns[characters] ??= new Spelling([], 0, 0, '', characters);
  return unknowns[characters];
}

const lexicons = new WeakMap<LanguageModel, { vocabulary: Vocabulary; root: Spelling }>();

/** The empty spelling. The words are put in the acoustic model's case, and through its other rules for text. */
export function lexiconOf(model: LanguageModel, vocabulary: Vocabulary): Spelling {
  const kept = lexicons.get(model);
  if (kept?.vocabulary === vocabulary) return kept.root;

  const alphabet = new Set(tokenTexts(vocabulary).join(''));
  const isSpelt = (text: string): boolean => [...text].every((one) => alphabet.has(one));
  const write = textWriter(vocabulary);
  const words = model.words.slice(END_ID + 1);
  const entries: Entry[] = [];
  let example: string | undefined;
  for (const [i, word] of words.entries()) {
    const id = END_ID + 1 + i;
    const plain = isSpelt(word) ? word : normalizeText(word, vocabulary);
    const text = spacedOut(isSpelt(plain) ? plain : (write(plain) ?? ''));
    if (text) entries.push({ text, id, score: model.levels[0].probabilities[id] });
    else example ??= word;
  }
  if (entries.length < MIN_SPELT_SHARE * words.length) {
    throw new PretrainError(
      `The acoustic model cannot write most words of ${model.name}, such as "${example}". Build a model from text ` +
        'in its alphabet, with `hubert-pretrain lm`.',
    );
  }
  // Of words that come to be spelt alike, such as "The" and "the", the likeliest is first and so is found.
  entries.sort((a, b) => (a.text === b.text ? b.score - a.score : a.text < b.text ? -1 : 1));
  const root = new Spelling(entries);
  lexicons.set(model, { vocabulary, root });
  return root;
}
