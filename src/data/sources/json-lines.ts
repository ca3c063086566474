// A JSON object for each utterance: NeMo's manifests, and a Hugging Face audio folder's metadata.jsonl.

import { firstOf } from '../../support/collections.js';
import { PretrainError, unless } from '../../support/errors.js';
import { isObject, type JsonObject, parseObject } from '../../support/json.js';
import { type Line, lineError } from '../../support/text.js';
import { labelIn, readRecord } from './columns.js';
import type { Files } from './files.js';
import type { Row, Source } from './source.js';
import { ANY_SPLIT } from './split-names.js';

const FORM = 'Each line is like {"audio_filepath": "a.wav", "text": "…"}.';
/** Python writes these for a number that is missing, and they are not JSON. */
const PYTHON_NUMBERS = /(": *)(?:NaN|-?Infinity)(?= *[,}])/g;
/** A tarred NeMo set holds each file once, and calls its later stretches NAME-sub1.wav, NAME-sub2.wav. */
const NEMO_STRETCH = /-sub\d+(?=(\.\w+)?$)/;

export const jsonLines: Source = {
  names: new RegExp(`^((.*[-_.])?manifest([-_.].*)?|(metadata|${ANY_SPLIT})([-_][a-z].*)?)\\.jsonl?(\\.gz)?$`, 'i'),
  takes(file): boolean {
    const [first] = withoutComments(file.lines());
    return /^\s*(\{\s*("|$)|\[\s*(\{|$))/.test(first?.text ?? '');
  },
  *rows(file): Generator<Row> {
    for (const [line, record] of readObjects(file.path, file.lines())) {
      const fail = (problem: string): Error => lineError(file.path, line, `${problem} ${FORM}`);
      // `datasets` writes an audio column as an object.
      const { audio, ...others } = record;
      const row = readRecord(isObject(audio) ? { ...others, path: audio.path } : record, fail);
      row.label = labelIn(record, file.labelColumn);
      if (!row.path) throw fail('this names no audio.');
      const whole = (row.segment || 'shard_id' in record) && NEMO_STRETCH.test(row.path);
      const storedAs = whole ? [row.path, row.path.replace(NEMO_STRETCH, '')] : undefined;
      yield { ...row, line, storedAs, segment: row.segment && { ...row.segment, origin: { file: file.path, line } } };
    }
  },
};

/** Each object with its line or, in a file that is one JSON list, its place in that list. */
export function* readObjects(path: string, lines: Iterable<Line>): Generator<[number, JsonObject]> {
  let list: string[] | undefined;
  let first = true;
  for (const { number, text } of withoutComments(lines)) {
    if (first && text.trim().startsWith('[')) list = [];
    first = false;
    if (list?.push(text)) continue;
    const record = parseObject(text.trim()) ?? parseObject(text.replace(PYTHON_NUMBERS, '$1null'));
    if (!record) throw lineError(path, number, 'this is not a JSON object. Put each on a line of its own.');
    yield [number, record];
  }
  if (!list) return;
  const items = parseObject(`{"items": ${list.join('\n')}}`)?.items;
  if (!Array.isArray(items) || !items.every(isObject))
    throw new PretrainError(`${path} is not a JSON list of objects. Put one object on each line.`);
  for (const [i, record] of items.entries()) yield [i + 1, record];
}

function* withoutComments(lines: Iterable<Line>): Generator<Line> {
  for (const line of lines) if (!/^(#|\/\/|```)/.test(line.text)) yield line;
}

/** Whether a file lists several utterances, as against the details of one recording. */
export function isList(path: string, files: Files): boolean {
  const [first, second] = unless(PretrainError, () => firstOf(readObjects(path, files.lines(path)), 2)) ?? [];
  return second !== undefined && readRecord(first[1]).path !== '';
}
