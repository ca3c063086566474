// Our own form of a model: its arrays as they lie in memory, so that opening it is no more than reading it.
import { PretrainError } from '../../support/errors.js';
import { refuseNewerFormat } from '../../support/format-version.js';
import { parseObject } from '../../support/json.js';
import type { ByteReader } from './byte-reader.js';
import { emptyLevel, LanguageModel, type Level } from './model.js';

export const BINARY_MAGIC = 'hubert-pretrain/ngrams\n';
const VERSION = 1;
/** With the magic. The rest is JSON, filled up with spaces. */
const HEADER_BYTES = 512;

interface Header {
  version: number;
  /** Tells the state of the ARPA file that this is a copy of. */
  source: string;
  wordBytes: number;
  counts: number[];
}

/** The header, the words with line feeds between them, and then each level's four arrays, little-endian. */
export function writeBinary({ words, levels }: LanguageModel, source: string): Uint8Array[] {
  const encoder = new TextEncoder();
  const wordList = encoder.encode(words.join('\n'));
  const counts = levels.map((level) => level.words.length);
  const header: Header = { version: VERSION, source, wordBytes: wordList.length, counts };
  return [encoder.encode((BINARY_MAGIC + JSON.stringify(header)).padEnd(HEADER_BYTES)), wordList, ...bytesOf(levels)];
}

/** Undefined if these are not the bytes of such a file. */
export async function peekHeader(reader: ByteReader): Promise<Partial<Header> | undefined> {
  const text = new TextDecoder().decode(await reader.peek(HEADER_BYTES));
  return text.startsWith(BINARY_MAGIC) ? (parseObject(text.slice(BINARY_MAGIC.length)) ?? {}) : undefined;
}

export async function readBinary(reader: ByteReader, name: string): Promise<LanguageModel> {
  const { version = 0, wordBytes, counts } = (await peekHeader(reader)) ?? {};
  refuseNewerFormat(name, version, VERSION);
  const damaged = new PretrainError(`${name} is damaged or cut short. Delete it, and name the ARPA file in its place.`);
  const isSize = (size: unknown): size is number => Number.isInteger(size) && Number(size) >= 0 && Number(size) <= 1e9;
  if (!isSize(wordBytes) || !Array.isArray(counts) || !counts.every(isSize)) throw damaged;

  const wordList = new Uint8Array(wordBytes);
  const levels = counts.map((count, n) => emptyLevel(count, n === counts.length - 1));
  for (const part of [new Uint8Array(HEADER_BYTES), wordList, ...bytesOf(levels)]) {
    if (!(await reader.fill(part))) throw damaged;
  }
  const words = new TextDecoder().decode(wordList).split('\n');
  const isLinked = counts.slice(1).every((count, n) => levels[n].children.at(-1) === count);
  if (words.length !== counts[0] || !isLinked) throw damaged;
  return new LanguageModel(name, words, levels);
}

function bytesOf(levels: readonly Level[]): Uint8Array[] {
  return levels
    .flatMap(({ words, probabilities, backoffs, children }) => [words, probabilities, backoffs, children])
    .map(({ buffer, byteOffset, byteLength }) => new Uint8Array(buffer, byteOffset, byteLength));
}
