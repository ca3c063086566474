// Which files hold annotations, and the reader of each.

import { basename, extname } from 'node:path';
import { readElan } from '../../../formats/annotations/elan.js';
import { readCheckNote, readSubtitles } from '../../../formats/annotations/subtitles.js';
import { readTextGrid } from '../../../formats/annotations/textgrid.js';
import type { Annotated, Annotation } from '../../../formats/annotations/tiers.js';
import { bytesOfFile } from '../../../formats/tensor-file.js';
import { PretrainError, unless } from '../../../support/errors.js';
import { parseObject } from '../../../support/json.js';
import { type Line, lineError } from '../../../support/text.js';
import type { Files } from '../files.js';
import { isPipe } from '../folder.js';
import { type DraftRecord, draftRecords } from './draft-record.js';
import { checkTier, DRAFT_TIERS } from './drafts.js';
import { delimiterOfExport, readTabExport } from './tab-export.js';

export interface AnnotationFile extends Annotated {
  /** The channel that a draft was made from. */
  channel?: number;
  /** A draft in a format without tiers. */
  isPlainDraft?: boolean;
}

/** As in talk.en.srt. */
export const LABEL = /\.([a-z][\w-]*)$/i;
const MOST_BYTES = 250e6;
const BYTES_JUDGED = 4096;
/** In seconds, for making utterances of a CTM file's words. */
const CTM = { pause: 0.6, longest: 20, margin: 0.2 };

export function namedAsAnnotation(name: string): boolean {
  return /\.(eaf|textgrid|srt|vtt)$/i.test(name);
}

/** An export has the ending of many other files, so it is told by its first lines. */
export function holdsAnnotations(path: string, files: Files): boolean {
  if (namedAsAnnotation(path)) return true;
  if (!/\.(txt|[ct]sv)$/i.test(path) || isPipe(path)) return false;
  try {
    return delimiterOfExport(path, files.lines(path)) !== undefined;
  } catch (error) {
    if (!(error instanceof PretrainError)) throw error;
    // One in another encoding is refused by name when it is read, and not passed over.
    return delimiterOfExport(path, linesAsLatin1(path)) !== undefined;
  }
}

function linesAsLatin1(path: string): Line[] {
  const start = unless(PretrainError, () => bytesOfFile(path, BYTES_JUDGED).toString('latin1'));
  return start?.split(/[\r\n]+/).map((text, i) => ({ number: i + 1, text })) ?? [];
}

/** Of each recording that the file speaks of. */
export function readAnnotations(path: string, files: Files): AnnotationFile[] {
  if (files.size(path) > MOST_BYTES)
    throw new PretrainError(`${path} is over 250 MB, the limit for a file of annotations. Divide it.`);
  const records = draftRecords(path);
  const latest = records.at(-1);
  const all: AnnotationFile[] =
    latest?.content === undefined ? readOwn(path, files) : [readPlainDraft(path, files.text(path), records)];
  if (!latest) return all;
  const recorded = [{ paths: [latest.audio], origin: 0 }];
  return all.map((file) => ({
    ...file,
    channel: latest.channel,
    media: file.media.length > 0 ? file.media : recorded,
  }));
}

function readOwn(path: string, files: Files): Annotated[] {
  const ending = extname(path).toLowerCase();
  if (ending === '.eaf') return [readElan(path, files.text(path))];
  if (ending === '.textgrid') return [{ tiers: readTextGrid(path, files.text(path)), media: [] }];
  if (!namedAsAnnotation(path)) {
    const lines = [...files.lines(path)];
    return readTabExport(path, lines, delimiterOfExport(path, lines) ?? '\t');
  }
  const [, label = 'subtitles'] = LABEL.exec(basename(path, extname(path))) ?? [];
  const source = files.text(path);
  const noted = readCheckNote(source);
  return [
    { tiers: [...readSubtitles(path, source, label), ...(noted.length > 0 ? [checkTier(noted)] : [])], media: [] },
  ];
}

/** With a check tier for each version that was ever written there. */
function readPlainDraft(path: string, source: string, records: readonly DraftRecord[]): AnnotationFile {
  const checks = records.map(({ content = '', stretch }) => checkTier(utterancesIn(path, content, stretch)));
  const draft = { name: DRAFT_TIERS.utterances, intervals: utterancesIn(path, source, records.at(-1)?.stretch) };
  return { tiers: [draft, ...checks], media: [], isPlainDraft: true };
}

function utterancesIn(path: string, source: string, stretch = { start: 0, end: Number.MAX_VALUE }): Annotation[] {
  const ending = extname(path);
  if (ending === '.txt') return [{ ...stretch, text: source }];
  if (ending === '.ctm') return ctmUtterances(path, source, stretch.start);
  if (ending !== '.json') return readSubtitles(path, source, '').flatMap(({ intervals }) => intervals);
  const text = parseObject(source)?.text;
  if (typeof text === 'string') return [{ ...stretch, text }];
  throw new PretrainError(`${path} is no longer a JSON object with a "text". Mend it.`);
}

function ctmUtterances(path: string, source: string, offset: number): Annotation[] {
  const runs: Annotation[] = [];
  for (const [i, row] of source.split('\n').entries()) {
    if (/^\s*(;;|$)/.test(row)) continue;
    const [, , from, length, text] = row.trim().split(/\s+/);
    const [start, end, last] = [Number(from), Number(from) + Number(length), runs.at(-1)];
    if (!(end >= start && text))
      throw lineError(path, i + 1, 'this is not a name, a channel, a start, a length and a word.');
    if (last && start - last.end < CTM.pause && end - last.start <= CTM.longest)
      Object.assign(last, { end, text: `${last.text} ${text}` });
    else runs.push({ start, end, text, line: i + 1 });
  }
  return runs.map((run, i) => ({
    ...run,
    start: offset + Math.max(run.start - CTM.margin, i > 0 ? (runs[i - 1].end + run.start) / 2 : 0),
    end: offset + Math.min(run.end + CTM.margin, (run.end + (runs[i + 1]?.start ?? Infinity)) / 2),
  }));
}
