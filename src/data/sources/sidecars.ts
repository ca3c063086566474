// The files beside a recording that hold its text or its speaker.
import { PretrainError } from '../../support/errors.js';
import { parseObject } from '../../support/json.js';
import { isBlank, readRecord } from './columns.js';
import type { Files } from './files.js';
import type { Details } from './source.js';

/** What follows a recording's name, without its ending. The first that holds a text gives it. */
const ENDINGS = ['.lab', '.normalized.txt', '.txt', '.json'];
/** WebDataset's KEY.FIELD.ENDING, for the fields that are known to hold a text. */
const FIELD = /\.(text|transcript|transcription|sentence|meta|metadata)(?=\.(txt|json)$)/;

/** Without `texts`, only a speaker is looked for. */
export function isSidecar(name: string, texts: boolean): boolean {
  return (texts ? /\.(lab|txt|json)$/i : /\.json$/i).test(name);
}

/** Of the files of one folder, each recording that has sidecars, with them. */
export function pairSidecars(recordings: readonly string[], sidecars: readonly string[]): Map<string, string[]> {
  const byName = new Map<string, string>();
  for (const name of sidecars) {
    const spelt = name.normalize().replace(/\.[^.]*$/, (ending) => ending.toLowerCase());
    const plain = spelt.replace(FIELD, '');
    byName.set(spelt, name);
    if (!byName.has(plain)) byName.set(plain, name);
  }
  const beside = (stem: string): string[] => ENDINGS.flatMap((ending) => byName.get(stem.normalize() + ending) ?? []);
  const stemOf = (name: string): string => name.replace(/\.[^./]*$/, '');
  // KEY.audio.flac goes with KEY.txt, unless another recording could. A field has no digit, unlike talk.2.wav.
  const keyOf = (name: string): string => stemOf(name).replace(/\.[a-z_]+$/i, '');
  const sharers = new Map<string, number>();
  for (const name of recordings) sharers.set(keyOf(name), (sharers.get(keyOf(name)) ?? 0) + 1);

  const pairs = new Map<string, string[]>();
  for (const name of recordings) {
    const stems = new Set([stemOf(name), name, ...(sharers.get(keyOf(name)) === 1 ? [keyOf(name)] : [])]);
    const found = [...stems].flatMap(beside);
    if (found.length > 0) pairs.set(name, found);
  }
  return pairs;
}

type Told = Pick<Details, 'text' | 'speaker' | 'isDraft'>;

/** Any times or channel in a JSON file tell where the clip was cut from, so they are not read. */
export function readSidecars(
  paths: readonly string[],
  files: Files,
  texts: boolean,
  isModelText: (text: string) => boolean,
): Told {
  const details: Told = {};
  for (const path of paths) {
    const needsText = texts && isBlank(details.text);
    if (!/\.json$/i.test(path)) {
      const text = needsText ? files.text(path) : undefined;
      if (text && /\.txt$/i.test(path) && isModelText(text)) details.isDraft = true;
      else details.text = text ?? details.text;
      continue;
    }
    try {
      const { text, speaker, isDraft } = readRecord(parseObject(files.text(path)) ?? {});
      details.speaker ??= speaker;
      details.isDraft ??= isDraft;
      if (needsText) details.text = text ?? details.text;
    } catch (error) {
      if (needsText || !(error instanceof PretrainError)) throw error;
    }
  }
  return details;
}
