// Opening a language model by its path, in Node. A large ARPA file gets a binary copy beside it, for the next time.

import { existsSync, statSync } from 'node:fs';
import { peekHeader, writeBinary } from '../decode/ngrams/binary.js';
import { ByteReader } from '../decode/ngrams/byte-reader.js';
import type { LanguageModel } from '../decode/ngrams/model.js';
import { readLanguageModel } from '../decode/ngrams/read.js';
import { messageOf, PretrainError, StoppedError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import { chunksWithProgress, explained, writeAtomically } from '../support/files.js';
import { NewerFormatError } from '../support/format-version.js';

const TASK = 'Reading the language model';
const COPY_ENDING = '.ngrams';
/** A smaller file is read in under a second anyway. */
const MIN_BYTES_FOR_COPY = 4e6;

export async function openLanguageModel(path: string, monitor?: Monitor): Promise<LanguageModel> {
  const read = (file: string): Promise<LanguageModel> =>
    readLanguageModel(chunksWithProgress(file, TASK, monitor), file);
  const { size, mtimeMs } = explained(path, () => statSync(path));
  if (size < MIN_BYTES_FOR_COPY || (await headerOf(path))) return read(path);

  const [copy, source] = [path + COPY_ENDING, `${size} bytes, changed at ${mtimeMs}`];
  try {
    const header = existsSync(copy) ? await headerOf(copy) : {};
    // A file of that name that is not ours is left alone.
    if (!header) return read(path);
    if (header.source === source) return await read(copy);
  } catch (error) {
    if (error instanceof NewerFormatError) return read(path);
    if (error instanceof StoppedError) throw error;
    // The copy is damaged, and is made again.
  }
  const model = await read(path);
  try {
    writeAtomically(copy, (write) => {
      for (const part of writeBinary(model, source)) write(part);
    });
    monitor?.report({ type: 'note', message: `Kept ${copy}, a copy of the language model that opens faster.` });
  } catch (error) {
    if (!(error instanceof PretrainError)) throw error;
    monitor?.report({ type: 'warning', message: `No fast copy of the language model is kept. ${messageOf(error)}` });
  }
  return model;
}

async function headerOf(path: string): ReturnType<typeof peekHeader> {
  const reader = new ByteReader(chunksWithProgress(path, TASK));
  return peekHeader(reader).finally(() => reader.close());
}
