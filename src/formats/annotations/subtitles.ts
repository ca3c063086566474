// SubRip and WebVTT, which differ in little that matters here.
import { addTo } from '../../support/collections.js';
import { parseClock } from '../../support/format.js';
import { lineError } from '../../support/text.js';
import type { Annotation, Tier } from './tiers.js';

const TIME = String.raw`(?:\d+:)?\d+:\d+(?:[.,]\d+)?`;
const CUE = new RegExp(String.raw`^\s*(${TIME})\s*-+>\s*(${TIME})(\s|$)`);
/** Tags that style the text or time its words, and the overrides that some SubRip files have. */
const MARKUP = /<\/?(?:[biuc]|v|lang|font|ruby)(?:[.\s][^<>]*)?>|<[\d:.]+>|<rt>[^<]*(?:<\/rt>)?|\{\\[^{}]*\}/gi;
const VOICE = /<v(?:\.[^\s<>]*)?\s([^<>]+)>/gi;
const ENTITIES: Record<string, string> = {
  amp: '&',
  lt: '<',
  gt: '>',
  quot: '"',
  apos: "'",
  nbsp: ' ',
  lrm: '',
  rlm: '',
};

const CHECK_NOTE = 'NOTE model-check: each cue as the model wrote it. One that still says this is not trained on.';
const CHECK = new RegExp(String.raw`^\s*(${TIME}) to (${TIME}) \|(.*)$`, 'gm');

/** The lines of a WebVTT comment that repeats a draft's cues. A comment may not hold an arrow. */
export function checkNote(cues: readonly { times: string; lines: string[] }[]): string[] {
  return [CHECK_NOTE, ...cues.map(({ times, lines }) => `${times.replace('-->', 'to')} | ${lines.join(' ')}`), ''];
}

/** The cues that such a comment repeats. */
export function readCheckNote(source: string): Annotation[] {
  const [, note = ''] = source.split(/^\s*NOTE\s+model-check\b/m, 2);
  return Array.from(note.matchAll(CHECK), ([, start, end, text]) => ({
    start: parseClock(start),
    end: parseClock(end),
    text: plain(text),
  }));
}

/** A tier for each voice. A cue with two voices has no speaker. */
export function readSubtitles(path: string, source: string, name: string): Tier[] {
  const cues: Annotation[] = [];
  const lines = source.split('\n').map((line) => line.trim());
  const isVtt = /^\s*WEBVTT/.test(source);
  let open: Annotation | undefined;
  for (const [i, text] of lines.entries()) {
    const times = CUE.exec(text);
    if (times) {
      const [start, end] = [times[1], times[2]].map(parseClock);
      if (end < start) throw lineError(path, i + 1, 'this cue ends before it starts. Correct its times.');
      open = { start, end, text: '', line: i + 1 };
      cues.push(open);
    } else if (/^\d.*-->/.test(text)) {
      throw lineError(path, i + 1, 'these are not the times of a cue. Write them as 00:01:02,500 --> 00:01:04,000.');
    } else if (text === '') {
      // Editors leave blank lines inside a SubRip cue, which has no other blocks to be mistaken for.
      if (isVtt && open?.text) open = undefined;
    } else if (open && !startsBlock(lines, i, isVtt) && !text.startsWith('```')) open.text += ` ${text}`;
    else open = undefined;
  }
  if (cues.length === 0 && !isVtt && source.trim())
    throw lineError(path, 1, 'this file has no cue. Each has times such as 00:01:02,500 --> 00:01:04,000.');

  const tiers = new Map<string | undefined, Annotation[]>();
  for (const cue of cues) {
    const voices = new Set(Array.from(cue.text.matchAll(VOICE), ([, voice]) => plain(voice)));
    const speaker = voices.size === 1 ? [...voices][0] : undefined;
    addTo(tiers, speaker, { ...cue, text: plain(cue.text.replace(MARKUP, '')) });
  }
  return Array.from(tiers, ([speaker, intervals]) => ({ name, speaker, intervals }));
}

/** The number or name of the next cue, or what is no cue. */
function startsBlock(lines: readonly string[], i: number, isVtt: boolean): boolean {
  const [text, afterBlank] = [lines[i], lines[i - 1] === ''];
  if (afterBlank && (isVtt ? /^(NOTE|STYLE|REGION)\b/ : /^#\s/).test(text)) return true;
  if (CUE.test(lines[i + 1] ?? '')) return afterBlank || /^\d+$/.test(text);
  return afterBlank && /^\d+$/.test(text) && lines[i + 1] === '' && CUE.test(lines[i + 2] ?? '');
}

/** The word joiner is what our own SubRip files have in place of escapes. */
function plain(text: string): string {
  const character = (entity: string, name?: string, code?: string): string =>
    name ? (ENTITIES[name] ?? entity) : String.fromCodePoint(Math.min(0x10ffff, Number(`0${code}`)));
  return text
    .replace(/&(?:(amp|lt|gt|quot|apos|nbsp|lrm|rlm)|#(\d{1,7}|x[0-9a-fA-F]{1,6}));/g, character)
    .replaceAll('\u2060', '')
    .replace(/\s+/g, ' ')
    .trim();
}
