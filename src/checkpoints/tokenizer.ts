// The vocabulary of a CTC head, from the files of its transformers tokenizer.

import { type TextRules, textRulesOf, type Vocabulary } from '../model/vocabulary.js';
import { formatSome } from '../support/format.js';
import { isCount, isObject, type JsonObject } from '../support/json.js';
import { PHONEMES, vocabularyOf } from './foreign.js';

export const TOKENIZER_CLASSES = { letters: 'Wav2Vec2CTCTokenizer', phonemes: 'Wav2Vec2PhonemeCTCTokenizer' };

/** The key in the settings of a tokenizer that we exported, under which are its text rules. */
export const TEXT_RULES_KEY = 'hubert_pretrain_text';

const DEFAULTS = {
  pad_token: '<pad>',
  unk_token: '<unk>',
  bos_token: '<s>',
  eos_token: '</s>',
  word_delimiter_token: '|',
};

const BLANK_NAMES = ['<blank>', '<ctc_blank>', '<blk>', '[BLANK]'];
/** Classes that are never a target learn the same weights, with a cosine near 1. The blank's is near or below 0. */
const ALIKE = 0.7;

type ReadJson = (name: string) => JsonObject | undefined;

/**
 * With the head's rows in the vocabulary's order. A string says what the model has that cannot be read. `readWeight`
 * gives the head's weight, [classes, width].
 */
export function readTokenizer(
  read: ReadJson,
  config: JsonObject,
  classes: number,
  isOurExport: boolean,
  readWeight?: () => Float32Array,
): { vocabulary: Vocabulary; rows: number[] } | string {
  const settings: JsonObject = { ...DEFAULTS, ...read('tokenizer_config.json'), ...read('special_tokens_map.json') };
  const kind = settings.tokenizer_class ?? config.tokenizer_class ?? TOKENIZER_CLASSES.letters;
  // Wav2Vec2Tokenizer is the former name of the first.
  if (![...Object.values(TOKENIZER_CLASSES), 'Wav2Vec2Tokenizer'].includes(kind as string)) {
    return `a tokenizer that is not implemented, ${JSON.stringify(kind)}`;
  }
  const byId = tokensById(read, settings);
  if (typeof byId === 'string') return byId;

  const idOf = (token: unknown): number | undefined =>
    [...byId].find(([id, text]) => id < classes && text !== undefined && text === textOf(token))?.[0];
  const roles = [settings.pad_token, settings.bos_token, settings.eos_token, settings.unk_token];
  const [pad, begin, end, unknown] = roles.map(idOf);
  // transformers decodes with the tokenizer's padding token as the blank, and trains with the config's.
  const candidates = [
    ...BLANK_NAMES.map(idOf),
    pad,
    config.pad_token_id ?? (pad === undefined ? 0 : pad),
    begin,
  ].filter((id): id is number => isCount(id) && id < classes);
  if (candidates.length === 0) return 'a padding token, the blank, that is not a class';
  const blank = blankAmong([...new Set(candidates)], end ?? unknown, classes, readWeight);
  // Ours is always 0.
  const rows = [blank, ...Array.from({ length: classes }, (_, id) => id).filter((id) => id !== blank)];

  const extra = [settings.additional_special_tokens, settings.extra_special_tokens].filter(Array.isArray).flat();
  const unnamed = rows.filter((id) => byId.get(id) === undefined).map((id) => `<${id}>`);
  const special = [...roles, ...extra, ...unnamed].flatMap((token) => textOf(token) ?? []);
  const phonemes = kind === TOKENIZER_CLASSES.phonemes;
  const lowers = settings.do_lower_case && !phonemes;
  const tokens = rows
    .map((id) => byId.get(id) ?? `<${id}>`)
    .map((token) => (lowers && !special.includes(token) ? token.toLowerCase() : token));
  // An export of release 0.1 has no rules, and is known by giving the blank for unknown letters.
  const isFirstEdition = isOurExport && textOf(settings.unk_token) === textOf(settings.pad_token);
  const vocabulary: Vocabulary = {
    ...vocabularyOf(tokens, textOf(settings.word_delimiter_token) ?? ' ', special),
    ...(phonemes && PHONEMES),
    ...(isFirstEdition && { edition: undefined }),
    ...(isObject(settings[TEXT_RULES_KEY]) && textRulesOf(settings[TEXT_RULES_KEY] as unknown as TextRules)),
  };
  return { vocabulary, rows };
}

/**
 * The first candidate, unless the weights show that it is never written. Conversions from fairseq call <pad> the
 * blank, though the model was trained with <s>, and their files are just like those of a model that was not.
 */
function blankAmong(
  candidates: number[],
  unused: number | undefined,
  classes: number,
  readWeight?: () => Float32Array,
): number {
  if (candidates.length === 1 || unused === undefined || candidates.includes(unused) || !readWeight)
    return candidates[0];
  const weight = readWeight();
  const width = weight.length / classes;
  const dot = (a: number, b: number): number =>
    weight.subarray(a * width, (a + 1) * width).reduce((sum, value, i) => sum + value * weight[b * width + i], 0);
  const isWritten = (id: number): boolean => dot(id, unused) < ALIKE * Math.sqrt(dot(id, id) * dot(unused, unused));
  return candidates.find(isWritten) ?? candidates[0];
}

function tokensById(read: ReadJson, settings: JsonObject): Map<number, string | undefined> | string {
  let table = read('vocab.json');
  if (!table) return 'no vocab.json';
  if (Object.values(table).some(isObject)) {
    const languages = Object.keys(table);
    const chosen = table[String(settings.target_lang ?? (languages.length === 1 ? languages[0] : ''))];
    if (!isObject(chosen)) {
      return `a vocabulary for each language (${formatSome(languages, 5)}), and no target_lang in tokenizer_config.json that names one`;
    }
    table = chosen;
  }
  // The table's own tokens come last and so prevail, since those added may be another language's.
  const ids = [read('added_tokens.json') ?? {}, table].flatMap(Object.entries);
  if (!ids.every(([, id]) => isCount(id))) return 'a vocab.json that is not a table of token ids';
  const added = isObject(settings.added_tokens_decoder) ? Object.entries(settings.added_tokens_decoder) : [];
  return new Map([
    ...added.map(([id, token]) => [Number(id), textOf(token)] as const),
    ...ids.map(([token, id]) => [id as number, token] as const),
  ]);
}

/** A token is saved as its text, or as an object that holds the text. */
function textOf(token: unknown): string | undefined {
  const text = isObject(token) ? token.content : token;
  return typeof text === 'string' ? text : undefined;
}
