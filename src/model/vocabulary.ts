/** The classes of a CTC head, and the rules that turn a transcript into them. It is stored with the model. */
export interface Vocabulary {
  /** By id. Id 0 is the blank. */
  tokens: string[];
  /** The token that stands for a space. */
  wordSeparator: string;
  /** Tokens such as <unk>, which are never printed. */
  special?: string[];
  letterCase: 'upper' | 'lower' | 'keep';
  punctuation: 'remove' | 'keep';
}

export type TextRules = Pick<Vocabulary, 'letterCase' | 'punctuation'>;

export const LETTER_CASES = ['upper', 'lower', 'keep'] as const;
export const PUNCTUATION_RULES = ['remove', 'keep'] as const;

/** The names that transformers' CTC tokenizer expects. */
const [BLANK, WORD_SEPARATOR] = ['<pad>', '|'];

const LETTER = '[\\p{L}\\p{M}]';
const UNSPACED = '[\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}]';
const CURLY_APOSTROPHE = new RegExp(`(?<=${LETTER})[‘’](?=${LETTER})`, 'gu');
/** What spells a word: an apostrophe that touches one, and inside one Catalan's dot and Hebrew's geresh and gershayim. */
const SPELLING = `(?<=${LETTER})(?:['׳]|[·״](?=${LETTER}))|'(?=${LETTER})`;
const PUNCTUATION = new RegExp(`(?:(?!${SPELLING})\\p{P})+`, 'gu');
const ENDS_UNSPACED = new RegExp(`${UNSPACED}$`, 'u');
/** Soft hyphens, direction marks and the like. The two joiners stay: Persian and Indic spelling needs them. */
const INVISIBLE = /(?!\u200c|\u200d)\p{Cf}/gu;

/** A transcript as the model is to write it: in NFC, with every accent and tone mark, and single spaces. */
export function normalizeText(text: string, { letterCase, punctuation }: TextRules): string {
  const visible = text.replace(INVISIBLE, '').normalize('NFC');
  const plain = punctuation === 'keep' ? visible : withoutPunctuation(visible);
  return inCase(plain, letterCase)
    .replace(/[\s\p{Cc}|]+/gu, ' ')
    .trim()
    .normalize('NFC');
}

function withoutPunctuation(text: string): string {
  const straight = text.replace(CURLY_APOSTROPHE, "'");
  // A mark parts two words, but Chinese and Japanese are written with no spaces.
  return straight.replace(PUNCTUATION, (_, at) =>
    ENDS_UNSPACED.test(straight.slice(Math.max(0, at - 2), at)) ? '' : ' ',
  );
}

function inCase(text: string, letterCase: Vocabulary['letterCase']): string {
  if (letterCase === 'upper') return text.toUpperCase();
  // Unicode would make Turkish İ an i with a second dot.
  return letterCase === 'lower' ? text.replaceAll('İ', 'i').toLowerCase() : text;
}

/** How often each code point occurs, spaces apart, the commonest first. */
export function countCharacters(texts: Iterable<string>): Map<string, number> {
  const counts = new Map<string, number>();
  for (const text of texts) for (const character of text) counts.set(character, (counts.get(character) ?? 0) + 1);
  counts.delete(' ');
  return new Map([...counts].sort(([a, m], [b, n]) => n - m || (a < b ? -1 : 1)));
}

/** From normalised transcripts: the blank, the word separator, then a class for each code point. */
export function buildVocabulary(texts: Iterable<string>, { letterCase, punctuation }: TextRules): Vocabulary {
  const tokens = [BLANK, WORD_SEPARATOR, ...countCharacters(texts).keys()];
  return { tokens, wordSeparator: WORD_SEPARATOR, letterCase, punctuation };
}

/** Normalised text → its classes, with a separator after every word. What has no class is passed over. */
export function speller({ tokens, wordSeparator }: Vocabulary): (text: string) => Int32Array {
  const ids = new Map(
    tokens.map((token, id) => [token === wordSeparator ? ' ' : token, id]).slice(1) as [string, number][],
  );
  return (text) => Int32Array.from([...`${text} `].flatMap((character) => ids.get(character) ?? []));
}

/** The fewest frames in which CTC can write a normalised text: a blank must part two equal characters. */
export function framesToSpell(text: string): number {
  const characters = [...`${text} `];
  return characters.length + characters.filter((character, i) => character === characters[i - 1]).length;
}
