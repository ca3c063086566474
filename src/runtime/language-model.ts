import { type LanguageModel, readLanguageModel } from '../decode/index.js';
import { slicesOf } from './slices.js';
import { readSource, type Source } from './source.js';

/** A few milliseconds of parsing. */
const SLICE_BYTES = 1 << 16;

export async function languageModelFrom(source: Source): Promise<LanguageModel> {
  const { bytes, name } = await readSource(source, 'the language model');
  return readLanguageModel(slicesOf(bytes, SLICE_BYTES), name);
}
