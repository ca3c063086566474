// Builds an n-gram language model from text, and writes it as an ARPA file.
import { statSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { writeArpa } from '../decode/ngrams/arpa.js';
import { estimate } from '../decode/ngrams/estimate.js';
import { BEGIN_ID, END_ID, LanguageModel, MAX_DISTINCT_WORDS, specialIds } from '../decode/ngrams/model.js';
import { splitWords } from '../decode/words.js';
import { normalizeText, TEXT_EDITION, type TextRules, textRulesFor } from '../model/vocabulary.js';
import { PretrainError } from '../support/errors.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { AtomicFile, explained } from '../support/files.js';
import { formatBytes, formatCount } from '../support/format.js';
import { refuseOverwrites } from '../support/outputs.js';
import { readLines } from '../support/text.js';

export const DEFAULT_ORDER = 4;
/** Memory grows with the words times the order, and is about 4 GB here: 50 million words at order 4. */
const MAX_WORDS_BY_ORDER = 200e6;
/** Text that averages more bytes than this for a word is not prose. */
const MAX_BYTES_PER_WORD = 16;

export interface LanguageModelOptions extends Partial<Pick<TextRules, 'letterCase' | 'punctuation'>> {
  /** Files with a sentence on each line. */
  text: string[];
  /** Gzipped if it ends in .gz. */
  output: string;
  order?: number;
  /** Other sentences, to measure the model on. */
  valid?: string;
}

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
  const { text, output, order = DEFAULT_ORDER, valid } = options;
  refuseOverwrites('--output', [output], [...text, valid]);
  const heldOut = valid === undefined ? undefined : Array.from(readLines(valid), (line) => line.text);
  if (heldOut?.length === 0) throw new PretrainError(`${valid} is empty. Give a sentence on each line.`);
  // Opened first, so that a place that cannot be written to costs no computing.
  const file = new AtomicFile(output);
  try {
    const { tokens, words, rules, sentences } = await readCorpus(options, order, monitor);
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
    return heldOut ? { ...built, valid: measure(model, heldOut, rules) } : built;
  } finally {
    file.discard();
  }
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
  const bytes = options.text.reduce((sum, path) => sum + explained(path, () => statSync(path)).size, 0);
  if (bytes > MAX_BYTES_PER_WORD * most) throw tooLarge(formatBytes(bytes));

  // The default case depends on all of the text, which may be a pipe, so the case is changed afterwards.
  const asWritten: TextRules = {
    letterCase: 'keep',
    punctuation: options.punctuation ?? 'remove',
    edition: TEXT_EDITION,
  };
  const written = specialIds();
  // The system gives memory only to the part that is used.
  const room = new Uint32Array(3 * most);
  let [length, sentences] = [0, 0];
  for (const path of options.text) {
    for (const { text } of readLines(path)) {
      const words = wordsOf(text, asWritten);
      if (words.length === 0) continue;
      if (length - 2 * sentences + words.length > most || written.size > MAX_DISTINCT_WORDS)
        throw tooLarge('too many words');
      room[length++] = BEGIN_ID;
      for (const word of words) room[length++] = idOf(written, word);
      room[length++] = END_ID;
      if (++sentences % 10_000 > 0) continue;
      monitor.report({ type: 'progress', task: 'Reading the text', done: sentences, unit: 'sentences' });
      await stopIfAsked(monitor);
    }
  }
  if (sentences === 0)
    throw new PretrainError(`${options.text.join(', ')}: there are no words. Give a sentence on each line.`);

  const words = [...written.keys()];
  const rules = textRulesFor(words.slice(END_ID + 1), options);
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

function measure(model: LanguageModel, lines: readonly string[], rules: TextRules): LanguageModelResult['valid'] {
  const sentences = lines.map((line) => wordsOf(line, rules)).filter((words) => words.length > 0);
  const [words, known] = [sentences.flat(), new Set(model.words)];
  const total = model.sentenceScores(sentences).reduce((sum, score) => sum + score, 0);
  return {
    perplexity: 10 ** (-total / (words.length + sentences.length)),
    words: words.length,
    unknownWords: words.filter((word) => !known.has(word)).length,
  };
}
