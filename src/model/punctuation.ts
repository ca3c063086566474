// Which marks of a transcript are silent, and which are spoken or spell a word, in any script.

/** Is told of what was removed though it may have been spoken or spelt. */
export type OnLoss = (removed: string) => void;

const LETTER = '[\\p{L}\\p{M}]';
const anyOf = (...patterns: string[]): RegExp => new RegExp(patterns.join('|'), 'gu');
const runsExcept = (...kept: string[]): RegExp => anyOf(`(?:(?!${kept.join('|')})\\p{P})+`);

/** An apostrophe that touches a word, and inside one Catalan's dot and Hebrew's geresh and gershayim. */
const SPELLING = `(?<=${LETTER})(?:['׳]|[·״](?=${LETTER}))|'(?=${LETTER})`;
/** Unicode counts these as punctuation. U+104C to U+104F are words of Burmese. */
const SIGNS = '[#%&@§‰‱٪؉؊＃％＆＠⁊\u104c-\u104f]';
/** As in 3.5, 10:30, 5′, -4 and .5. */
const IN_NUMBER = `(?<=\\p{Nd})(?:[-–.,:/*٫٬．：](?=\\p{Nd})|[′″])|(?<![\\p{L}\\p{M}\\p{N}.-])[-.](?=\\p{Nd})`;
/** Tibetan ends each syllable with one. */
const TSHEG = `(?<=${LETTER})[\u0f0b\u0f0c]`;

const REMOVED = { first: runsExcept(SPELLING), now: runsExcept(SPELLING, SIGNS, IN_NUMBER, TSHEG) };

const INNER_APOSTROPHE = anyOf(`(?<=${LETTER})[‘’](?=${LETTER})`);
const QUOTATION = anyOf(`(?<!${LETTER})[‘‚]([^‘’‚]*)[‘’](?!${LETTER})`);
const OUTER_APOSTROPHE = anyOf(`(?<=${LETTER})[‘’՚]`, `[‘’](?=${LETTER})`);
const TYPED_GERSHAYIM = /(?<=\p{sc=Hebrew})["”](?=\p{sc=Hebrew})/gu;
/** Armenian writes its marks of stress, exclamation and question inside the word. */
const INTONATION = /[՛՜՞]/gu;

/** Up to three words in brackets, such as [cough], <unk> or {door slams}, and markup such as </i>. */
const NOTE = '(?!\\d)[^\\s<>[\\]{}]+(?: [^\\s<>[\\]{}]+){0,2}';
const TAG = anyOf(`\\[${NOTE}\\]`, `<${NOTE}>`, `\\{${NOTE}\\}`);

const NOT_SURELY_SILENT = /[^\p{Term}\p{QMark}\p{Dash}\p{Ps}\p{Pe}\p{Pi}\p{Pf}…¿¡・•՝]/gu;
/** Keyboards lack the letters for clicks, glottal stops and long vowels, so these stand in. The dot is an address's. */
const STAND_IN = /[!?:](?=\p{LC})|(?<=\p{Ll}{2})\.(?=\p{Ll}{2})/gu;
const ENDS_UNSPACED = /[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]$/u;

export function withoutTags(text: string, onLoss?: OnLoss): string {
  return text.replace(TAG, (tag, at) => {
    onLoss?.(tag);
    return gapAt(text, at);
  });
}

export function withoutPunctuation(text: string, firstEdition: boolean, onLoss?: OnLoss): string {
  const straight = text.replace(INNER_APOSTROPHE, "'");
  const spelt = firstEdition ? straight : respelt(straight);
  if (onLoss) for (const [mark] of spelt.matchAll(STAND_IN)) onLoss(mark);
  return spelt.replace(firstEdition ? REMOVED.first : REMOVED.now, (marks, at) => {
    if (onLoss) for (const [mark] of marks.matchAll(NOT_SURELY_SILENT)) onLoss(mark);
    return gapAt(spelt, at);
  });
}

/** A curly mark that has no partner is no quotation mark: ’tis, po’, and the glottal stop of ‘ōlelo. */
function respelt(text: string): string {
  return text
    .replace(INTONATION, '')
    .replace(TYPED_GERSHAYIM, '״')
    .replace(QUOTATION, '“$1”')
    .replace(OUTER_APOSTROPHE, "'");
}

/** A mark parts two words, but Chinese and Japanese are written with no spaces. */
function gapAt(text: string, at: number): string {
  return ENDS_UNSPACED.test(text.slice(Math.max(0, at - 2), at)) ? '' : ' ';
}
