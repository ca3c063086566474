// Builds an n-gram language model from text, and writes it as an ARPA file.

import { statSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { readSentences } from '../data/sentences.js';
import { sourceNamed } from '../data/sources/choose.js';
import { writeArpa } from '../decode/ngrams/arpa.js';
import { estimate } from '../decode/ngrams/estimate.js';
import { BEGIN_ID, END_ID, LanguageModel, MAX_DISTINCT_WORDS, specialIds } from '../decode/ngrams/model.js';
import { splitWords } from '../decode/words.js';
import { INNER_MARKS } from '../model/punctuation.js';
import { normalizeText, type TextRules, textRulesFor } from '../model/vocabulary.js';
import { LANGUAGE_MODEL_SETTINGS, type LanguageModelOptions } from '../settings/inference.js';
import { PretrainError } from '../support/errors.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { explained } from '../support/files.js';
import { formatBytes, formatCount } from '../support/format.js';
import { beginsWith, type Kind, openNamedOutput } from '../support/outputs.js';

/** Memory grows with the words times the order, and is about 4 GB here: 50 million words at order 4. */
const MAX_WORDS_BY_ORDER = 200e6;
/** Text that averages more bytes than this for a word is not prose. */
const MAX_BYTES_PER_WORD = 16;
/** The first sentences tell what the text means by its apostrophes. */
const SENTENCES_JUDGED = 10_000;
/** Shorter sentences, such as "thank you", recur by nature. */
const MIN_WORDS_OF_A_COPY = 5;

const ARPA: Kind = { name: 'an ARPA file', is: beginsWith(/^\s*(#.*\s+)*\\data\\/) };

export interface LanguageModelResult {
  path: string;
  sentences: number;
  words: number;
  /** How many there are of each order. */
  ngrams: number[];
  /** Of `valid`. As in KenLM, the perplexity counts unknown words and each sentence's end. */
  valid?: { perplexity: number; words: number; unknownWords: number };
}

export async function buildLanguageModel(
  options: LanguageModelOptions,
  monitor: Monitor,
): Promise<LanguageModelResult> {
  const { text, output, order = LANGUAGE_MODEL_SETTINGS.order.default, valid } = options;
  // Opened first, so that a place that cannot be written to costs no computing.
  const file = openNamedOutput(output, ARPA, {
    flag: '--output',
    overwrite: options.overwrite,
    inputs: [...text, valid],
  });
  try {
    const heldOut = valid === undefined ? undefined : await readHeldOut(valid, options, monitor);
    const corpus = await readCorpus(options, order, monitor);
    const { tokens, words, rules, sentences } = corpus;
    const { levels, guessed } = await estimate(tokens, words.length, order, () => stopIfAsked(monitor));
    if (guessed.length > 0) {
      const message = `The text is too small or too regular to tell the discounts of order ${guessed.join(', ')}, so the usual ones are taken.`;
      monitor.report({ type: 'warning', message });
    }
    const model = new LanguageModel(output, words, levels);
    const write = async (parts: Iterable<string> | AsyncIterable<Buffer>): Promise<void> => {
      for await (const part of parts) {
        await stopIfAsked(monitor);
        file.write(part);
      }
    };
    await (/\.gz$/i.test(output) ? pipeline(writeArpa(model), createGzip(), write) : write(writeArpa(model)));
    file.commit();
    const ngrams = levels.map((level) => level.words.length);
    const built = { path: output, sentences, words: tokens.length - 2 * sentences, ngrams };
    if (!heldOut) return built;
    const tried = heldOut.map((line) => wordsOf(line, rules)).filter((own) => own.length > 0);
    const copies = countCopies(tried, corpus);
    if (copies > 0) {
      const message = `The training text holds ${formatCount(copies)} of the ${formatCount(tried.length, 'sentence')} of ${valid}, so the perplexity is too low. Take them out of one of the two.`;
      monitor.report({ type: 'warning', message });
    }
    return { ...built, valid: measure(model, tried) };
  } finally {
    file.discard();
  }
}

async function readHeldOut(path: string, options: LanguageModelOptions, monitor: Monitor): Promise<string[]> {
  const lines: string[] = [];
  for await (const batch of readSentences(path, 'valid', monitor, options.tier))
    for (const line of batch) lines.push(line);
  const rules = textRulesFor([], options);
  if (lines.some((line) => wordsOf(line, rules).length > 0)) return lines;
  throw new PretrainError(`${path} has no words. Give a sentence on each line.`);
}

interface Corpus {
  /** Ids of words, with each sentence between <s> and </s>. */
  tokens: Uint32Array;
  words: string[];
  rules: TextRules;
  sentences: number;
}

async function readCorpus(options: LanguageModelOptions, order: number, monitor: Monitor): Promise<Corpus> {
  const most = Math.floor(MAX_WORDS_BY_ORDER / Math.max(order, 2));
  const tooLarge = (what: string): Error =>
    new PretrainError(
      `The text has ${what}, and a model of order ${order} is built from at most ${formatCount(most, 'word')}, ` +
        `${formatCount(MAX_DISTINCT_WORDS)} of them distinct. Use KenLM's lmplz, whose ARPA files --lm takes.`,
    );
  const bytes = options.text
    .filter((path) => !sourceNamed(path) && !/\.([ct]sv|jsonl?)$/i.test(path))
    .reduce((sum, path) => sum + explained(path, () => statSync(path)).size, 0);
  if (bytes > MAX_BYTES_PER_WORD * most) throw tooLarge(formatBytes(bytes));

  const written = specialIds();
  // The system gives memory only to the part that is used.
  const room = new Uint32Array(3 * most);
  let [length, sentences] = [0, 0];
  const add = (line: string, rules: TextRules): void => {
    const words = wordsOf(line, rules);
    if (words.length === 0) return;
    if (length - 2 * sentences + words.length > most || written.size > MAX_DISTINCT_WORDS)
      throw tooLarge('too many words');
    room[length++] = BEGIN_ID;
    for (const word of words) room[length++] = idOf(written, word);
    room[length++] = END_ID;
    sentences++;
  };
  let asWritten: TextRules | undefined;
  const waiting: string[] = [];
  const addWaiting = (): TextRules => {
    // The default case depends on all of the text, which may be a pipe, so the case is changed afterwards.
    asWritten ??= { ...textRulesFor(waiting, { ...options, letterCase: 'keep' }), innerMarks: INNER_MARKS };
    for (const line of waiting.splice(0)) add(line, asWritten);
    return asWritten;
  };
  for (const path of options.text) {
    for await (const batch of readSentences(path, 'train', monitor, options.tier)) {
      for (const line of batch) {
        if (waiting.push(line) < SENTENCES_JUDGED) continue;
        addWaiting();
        monitor.report({ type: 'progress', task: 'Reading the text', done: sentences, unit: 'sentences' });
        await stopIfAsked(monitor);
      }
    }
  }
  const { edgeApostrophes } = addWaiting();
  if (sentences === 0)
    throw new PretrainError(`${options.text.join(', ')}: there are no words. Give a sentence on each line.`);

  const words = [...written.keys()];
  const rules = { ...textRulesFor(words.slice(END_ID + 1), options), edgeApostrophes };
  const cased = specialIds();
  const ids = words.map((word, id) =>
    id <= END_ID ? id : idOf(cased, normalizeText(word, { ...rules, punctuation: 'keep' })),
  );
  const tokens = room.subarray(0, length);
  for (let i = 0; i < length; i++) tokens[i] = ids[tokens[i]];
  return { tokens, words: [...cased.keys()], rules, sentences };
}

/** Text that was prepared for another tool may hold its marks. */
function wordsOf(line: string, rules: TextRules): string[] {
  return splitWords(normalizeText(line.replace(/<(?:\/?s|unk)>/gi, ' '), rules));
}

function idOf(ids: Map<string, number>, word: string): number {
  return ids.get(word) ?? ids.set(word, ids.size).size - 1;
}

/** How many of the sentences the corpus holds, if that is more than short ones explain. */
function countCopies(sentences: readonly string[][], { tokens, words }: Corpus): number {
  const ids = new Map(words.map((word, id) => [word, id]));
  const keys = sentences.map((own) => own.map((word) => ids.get(word)).join());
  const [wanted, found] = [new Set(keys), new Set<string>()];
  for (let start = 0; start < tokens.length; ) {
    const end = tokens.indexOf(END_ID, start);
    const key = tokens.subarray(start + 1, end).join();
    if (wanted.has(key)) found.add(key);
    start = end + 1;
  }
  const copies = sentences.filter((_, i) => found.has(keys[i]));
  const isTelling = copies.some((own) => own.length >= MIN_WORDS_OF_A_COPY) || 2 * copies.length > sentences.length;
  return isTelling ? copies.length : 0;
}

function measure(model: LanguageModel, sentences: readonly string[][]): LanguageModelResult['valid'] {
  const [words, known] = [sentences.flat(), new Set(model.words)];
  const total = model.sentenceScores(sentences).reduce((sum, score) => sum + score, 0);
  return {
    perplexity: 10 ** (-total / (words.length + sentences.length)),
    words: words.length,
    unknownWords: words.filter((word) => !known.has(word)).length,
  };
}
