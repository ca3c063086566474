// The names that people give to columns and keys, alike in tables, JSON and Parquet.

import { parseClock } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import type { JsonObject } from '../../support/json.js';
import { saysTheSame } from './annotations/drafts.js';
import { parseChannel } from './channels.js';
import { type Row, type Segment, TO_THE_END } from './source.js';

const time = (words: string): RegExp => new RegExp(`^(${words})(_?time)?(_?(s|secs?|seconds|ms))?$`);

/** An earlier pattern wins, and a heading serves the first column that it fits. */
const HEADINGS = {
  path: [
    /^(audio|wav)?_?(path|file|file_?name|file_?path)?$/,
    /^(audio|wav)?_?(name|recording)$/,
    /^(id|utt|utterance|utt_?id|utterance_?id)$/,
  ],
  text: [
    /^(sentence|text|transcript|transcription)$/,
    /^(normali[sz]ed_(text|transcription)|text_normali[sz]ed|wrd)$/,
    /^raw_(text|transcription)$/,
  ],
  start: [time('start|begin|onset|from'), time('offset')],
  end: [time('end|stop|to'), time('offset')],
  duration: [time('duration|dur|length')],
  speaker: [/^((speaker|spk)(_?id)?|client_id)$/],
  channel: [/^(channel|chan)(_?(id|index|number|selector))?$/],
  phone: [/^(phone|phoneme|label)$/],
  tier: [/^(type|tier)$/],
  labeller: [/^labell?ed_by$/],
};
export type Column = keyof typeof HEADINGS;
export type Fields = Partial<Record<Column, string>>;

export interface Columns {
  /** What each heading stands for. */
  meanings: (Column | undefined)[];
  /** Of the times: 1, or 1000 where their headings say ms. */
  perSecond: number;
  /** The places of all columns of text, the preferred one first. */
  texts?: number[];
}

/** The place of the heading that a user has named, whatever its case. -1 if there is none. */
export function placeOfHeading(headings: readonly string[], name: string): number {
  const plain = (text: string): string => text.normalize().trim().toLowerCase();
  return headings.includes(name) ? headings.indexOf(name) : headings.map(plain).indexOf(plain(name));
}

/** Of a JSON object or a row of Parquet. */
export function labelIn(record: JsonObject, column: string | undefined): string | undefined {
  const value = column && Object.values(record)[placeOfHeading(Object.keys(record), column)];
  return ['string', 'number', 'bigint', 'boolean'].includes(typeof value) ? `${value}` : undefined;
}

/** "Start time (s)" is matched as start_time_s. */
export function columnsOf(headings: readonly string[]): Columns {
  const plain = headings.map((cell) => cell.toLowerCase().replace(/\W+/g, '_').replace(/^_|_$/g, ''));
  const meanings: Columns['meanings'] = plain.map(() => undefined);
  for (const [column, patterns] of Object.entries(HEADINGS)) {
    const places = patterns.map((name) => plain.findIndex((cell, at) => cell && !meanings[at] && name.test(cell)));
    const place = places.find((at) => at >= 0);
    if (place !== undefined) meanings[place] = column as Column;
  }
  const texts = HEADINGS.text.flatMap((name) => [...plain.keys()].filter((at) => name.test(plain[at])));
  return { meanings, texts, perSecond: plain[meanings.indexOf('start')]?.endsWith('ms') ? 1000 : 1 };
}

export const isBlank = (text: string | undefined): boolean => !text?.trim();

/** How our own tables name a stretch or a channel: talk.wav#t=5,10&channel=1. */
export const FRAGMENT = /#(?=t=\d|channel=\d)(?:t=([\d.]+)(?:,([\d.]+))?&?)?(?:channel=(\d+))?(?=["\t;,|]|$)/;

/** A row's cells by their meanings. Its text is the first that is not blank. */
export function fieldsFrom(cells: readonly string[], { meanings, texts = [] }: Columns): Fields {
  const fields: Fields = {};
  for (const [at, column] of meanings.entries()) if (column) fields[column] = cells[at];
  const [fragment, start, end, channel] = FRAGMENT.exec(fields.path ?? '') ?? [];
  if (fragment) fields.path = fields.path?.replace(FRAGMENT, '');
  if (start && !fields.start) Object.assign(fields, { start, end });
  // As a letter, since a number may be taken to count from 1.
  if (channel) fields.channel ||= 'abcdefgh'[Number(channel)] ?? channel;
  if (isBlank(fields.text)) {
    const present = texts.map((at) => cells[at]).filter((cell) => cell !== undefined);
    fields.text = present.find((cell) => !isBlank(cell)) ?? fields.text ?? present[0];
  }
  return fields;
}

export function problemOf({ labeller }: Fields): string | undefined {
  return labeller === 'model' ? 'model-labelled: its column labelled_by says so' : undefined;
}

let latest: { keys: string; columns: Columns } | undefined;

/** What a JSON object or a row of Parquet says. Its path is '' if it has none. Times are read only with `fail`. */
export function readRecord(record: JsonObject, fail?: (problem: string) => Error): Omit<Row, 'line'> {
  const keys = Object.keys(record).filter(
    (key) => ['string', 'number', 'bigint'].includes(typeof record[key]) && !Number.isNaN(record[key]),
  );
  if (latest?.keys !== keys.join()) latest = { keys: keys.join(), columns: columnsOf(keys) };
  const { perSecond } = latest.columns;
  const cells = keys.map((key) => `${record[key]}`);
  const fields = fieldsFrom(cells, latest.columns);
  const { path = '', text, speaker } = fields;
  const isDraft = text !== undefined && typeof record.model_text === 'string' && saysTheSame(text, record.model_text);
  return {
    path,
    ...(isDraft ? { isDraft } : { text }),
    speaker,
    channel: parseChannel(fields.channel),
    segment: fail && segmentOf(fields, perSecond, fail),
  };
}

/** Times are seconds, with a point or a comma, or [hours:]minutes:seconds. A duration alone is no segment. */
export function segmentOf(fields: Fields, perSecond: number, fail: (problem: string) => Error): Segment | undefined {
  const samplesOf = (cell = ''): number => {
    const value = parseClock(cell);
    const isTime = /^\+?(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(cell.trim()) && Number.isFinite(value);
    if (!isTime) throw fail(`"${cell}" is not a time from 0 up.`);
    return Math.round((value * SAMPLE_RATE) / perSecond);
  };
  if (!fields.start && !fields.end) return undefined;
  const start = fields.start === undefined ? 0 : samplesOf(fields.start);
  const end = fields.end ? samplesOf(fields.end) : fields.duration ? start + samplesOf(fields.duration) : TO_THE_END;
  if (end < start) throw fail(`the end, ${fields.end}, is before the start, ${fields.start}.`);
  return { start, end };
}

/** From times that a format gives in seconds. */
export function segmentAt(from: number, to: number, file: string, line: number): Segment {
  const [start, end] = [from, to].map((seconds) =>
    Math.min(TO_THE_END, Math.max(0, Math.round(seconds * SAMPLE_RATE))),
  );
  return { start, end, origin: { file, line } };
}
