// A recording's timed words as the files that other programs take.

import { type ElanTarget, elanLines } from '../formats/annotations/elan-writer.js';
import { checkNote } from '../formats/annotations/subtitles.js';
import { textGridLines } from '../formats/annotations/textgrid-writer.js';
import type { Tier } from '../formats/annotations/tiers.js';
import type { Word } from './decoder.js';
import { unbreakable } from './marks.js';
import { durationOf, phrasesOf } from './phrases.js';
import { textOf } from './words.js';

export interface TimedText {
  /** The path. */
  audio: string;
  /** The recording's id: its path below the folder that was named, without the ending. */
  name: string;
  seconds: number;
  words: readonly Word[];
  /** For a format that has tiers. A TextGrid has by default one, of the words. */
  tiers?: readonly Tier[];
  elan?: ElanTarget;
  /** A model wrote the words. JSON and WebVTT then hold them twice, so that a correction shows wherever the file goes. */
  isDraft?: boolean;
}

interface Format {
  extension: string;
  /** Whether the output for several recordings can share a stream. */
  joins: boolean;
  hasTiers?: boolean;
  /** With no line feed at the end. */
  lines(text: TimedText): Iterable<string>;
}

/** The usual limits of a subtitle: two lines, shown for no longer than they take to read. */
const [LINE_CHARACTERS, CUE_SECONDS] = [42, 7];

export type FormatName = 'text' | 'json' | 'srt' | 'vtt' | 'ctm' | 'textgrid' | 'eaf';

export const FORMATS: Record<FormatName, Format> = {
  text: { extension: '.txt', joins: true, lines: ({ words }) => [textOf(words)] },
  json: { extension: '.json', joins: true, lines: json },
  srt: { extension: '.srt', joins: false, lines: srt },
  vtt: { extension: '.vtt', joins: false, lines: vtt },
  ctm: { extension: '.ctm', joins: true, lines: ctm },
  textgrid: { extension: '.TextGrid', joins: false, hasTiers: true, lines: textGrid },
  eaf: { extension: '.eaf', joins: false, hasTiers: true, lines: eaf },
};

export const FORMAT_NAMES = Object.keys(FORMATS) as FormatName[];

function json({ audio, seconds, words, isDraft }: TimedText): string[] {
  const rounded = words.map((word) => ({ ...word, confidence: Number(word.confidence.toFixed(3)) }));
  const text = textOf(words);
  return [JSON.stringify({ audio, seconds, text, words: rounded, model_text: isDraft ? text : undefined })];
}

function ctm({ name, words }: TimedText): string[] {
  const id = name.replace(/\s/g, '_');
  return words.map(
    ({ text, start, end, confidence }) =>
      `${id} 1 ${start.toFixed(2)} ${(end - start).toFixed(2)} ${text.replace(/\s/g, '')} ${confidence.toFixed(3)}`,
  );
}

/** SubRip has no escapes, so an invisible word joiner breaks up what players take for a tag, an entity or a cue's times. */
function srt({ words }: TimedText): string[] {
  const escaped = (line: string): string => line.replace(/[<{\\]|&(?=#?\w+;)|-(?=>)/g, '$&\u2060');
  return cuesOf(words, ',').flatMap(({ times, lines }, i) => [`${i + 1}`, times, ...lines.map(escaped), '']);
}

function vtt({ words, isDraft }: TimedText): string[] {
  const escaped = (line: string): string =>
    line.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  const cues = cuesOf(words, '.').map(({ times, lines }) => ({ times, lines: lines.map(escaped) }));
  const note = isDraft && cues.length > 0 ? checkNote(cues) : [];
  return ['WEBVTT', '', ...cues.flatMap(({ times, lines }) => [times, ...lines, '']), ...note];
}

function cuesOf(words: readonly Word[], point: string): { times: string; lines: string[] }[] {
  const clock = (seconds: number): string => {
    const milliseconds = Math.round(seconds * 1000);
    const hours = `${Math.floor(milliseconds / 3_600_000)}`.padStart(2, '0');
    return hours + new Date(milliseconds).toISOString().slice(13, 23).replace('.', point);
  };
  const fits = (cue: readonly Word[]): boolean =>
    durationOf(cue) <= CUE_SECONDS && linesOf(cue).every((line) => line.length <= LINE_CHARACTERS);
  return phrasesOf(unbreakable(words), fits).map((cue) => ({
    times: `${clock(cue[0].start)} --> ${clock(cue[cue.length - 1].end)}`,
    lines: linesOf(cue),
  }));
}

/** One line, or two of about one length. */
function linesOf(cue: readonly Word[]): string[] {
  const whole = textOf(cue);
  if (whole.length <= LINE_CHARACTERS || cue.length === 1) return [whole];
  let cut = 1;
  while (cut + 1 < cue.length && 2 * textOf(cue.slice(0, cut)).length + cue[cut].text.length < whole.length) cut++;
  return [textOf(cue.slice(0, cut)), textOf(cue.slice(cut))];
}

function textGrid({ seconds, words, tiers = [{ name: 'words', intervals: [...words] }] }: TimedText): Iterable<string> {
  return textGridLines(tiers, seconds);
}

function eaf({ tiers = [], elan }: TimedText): Iterable<string> {
  return elanLines(tiers, elan as ElanTarget);
}
