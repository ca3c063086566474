// A recording's timed words as the tiers of an ELAN or Praat file.

import { extname, relative, resolve } from 'node:path';
import { LONGEST_SPAN } from '../../audio/speech.js';
import { checkText, DRAFT_TIERS, nextDraftSuffix } from '../../data/sources/annotations/drafts.js';
import type { Located } from '../../data/sources/annotations/locate.js';
import { Files } from '../../data/sources/files.js';
import { textOf, type Word } from '../../decode/index.js';
import { durationOf, phrasesOf } from '../../decode/phrases.js';
import { meanConfidence } from '../../decode/words.js';
import type { ElanTarget } from '../../formats/annotations/elan-writer.js';
import { type Annotation, disjoint, type Tier } from '../../formats/annotations/tiers.js';
import { SAMPLE_RATE } from '../../support/frames.js';

/** A stretch that was heard by itself. All times are in seconds. */
export interface Heard {
  start: number;
  end: number;
  words: readonly Word[];
}

interface Utterance extends Annotation {
  words: Word[];
}

/** In seconds, for a stretch that is too long to be one utterance. */
const [LONGEST_PHRASE, MARGIN] = [15, 1];

const inMilliseconds = (seconds: number): number => Math.round(1000 * seconds) / 1000;

/** On a clock that started so many samples earlier. */
export function later({ start, end, words }: Heard, samples: number): Heard {
  const moved = (time: number): number => Math.round(time * SAMPLE_RATE + samples) / SAMPLE_RATE;
  return {
    start: moved(start),
    end: moved(end),
    words: words.map((word) => ({ ...word, start: moved(word.start), end: moved(word.end) })),
  };
}

/** A stretch in which the model heard nothing is an empty utterance, for a person to fill. */
function utterancesOf(stretches: readonly Heard[]): Utterance[] {
  const all = stretches.flatMap(({ start, end, words }): Heard[] => {
    if (end - start <= LONGEST_SPAN / SAMPLE_RATE + 1e-6) return [{ start, end, words }];
    const phrases = phrasesOf(words, (phrase) => durationOf(phrase) <= LONGEST_PHRASE);
    const edges = phrases.map((phrase) => ({ first: phrase[0].start, last: phrase[phrase.length - 1].end }));
    return edges.map(({ first, last }, i) => ({
      start: Math.max(first - MARGIN, i > 0 ? (edges[i - 1].last + first) / 2 : start),
      end: Math.min(last + MARGIN, i + 1 < edges.length ? (last + edges[i + 1].first) / 2 : end),
      words: phrases[i],
    }));
  });
  const timed = all.map(({ start, end, words }) => ({
    start: inMilliseconds(start),
    end: Math.floor(1000 * end + 1e-6) / 1000,
    text: textOf(words),
    words,
  }));
  // The stretches of a table may overlap, and a tier's may not.
  return disjoint(timed).map((utterance) => {
    const inside = (time: number): number => Math.min(utterance.end, Math.max(utterance.start, inMilliseconds(time)));
    const words = utterance.words.map((word) => ({ ...word, start: inside(word.start), end: inside(word.end) }));
    return { ...utterance, words: disjoint(words) };
  });
}

/** For text that a person wrote. */
export function alignedTiers(stretches: readonly Heard[]): Tier[] {
  const utterances = utterancesOf(stretches);
  return [
    { name: 'utterances', intervals: utterances },
    {
      name: 'words',
      intervals: utterances.flatMap(({ words }) => words),
      parent: 'utterances',
    },
  ];
}

/** Their names differ from those of any draft among the `earlier` tiers. */
export function draftTiers(stretches: readonly Heard[], earlier: readonly Tier[]): Tier[] {
  const nameOf = (kind: keyof typeof DRAFT_TIERS): string => DRAFT_TIERS[kind] + nextDraftSuffix(earlier);
  const utterances = utterancesOf(stretches);
  const words = utterances.flatMap((utterance) => utterance.words);
  const checks = utterances.map(({ start, end, text, words }) => ({
    start,
    end,
    text: checkText(text, meanConfidence(words)),
  }));
  return [
    { name: nameOf('utterances'), intervals: utterances },
    // It has no parent, so that it outlasts whatever is done to the utterances.
    { name: nameOf('check'), intervals: checks },
    { name: nameOf('words'), intervals: words, parent: nameOf('utterances') },
    {
      name: nameOf('confidences'),
      intervals: words.map(({ start, end, confidence }) => ({ start, end, text: confidence.toFixed(2) })),
      parent: nameOf('utterances'),
    },
  ];
}

const isElan = ({ file }: Located): boolean => extname(file).toLowerCase() === '.eaf';

/** The tiers that must be written anew for a copy. An ELAN file that stays one keeps its own text instead. */
export function copiedTiers(original: Located | undefined, intoElan: boolean): Tier[] {
  if (!original || (intoElan && isElan(original))) return [];
  const counts = new Map<string, number>();
  return original.tiers.map((tier) => {
    const count = (counts.get(tier.name) ?? 0) + 1;
    counts.set(tier.name, count);
    const intervals = intoElan ? tier.intervals.filter(({ text }) => text.trim()) : tier.intervals;
    return { ...tier, name: count > 1 ? `${tier.name}@${tier.speaker ?? count}` : tier.name, intervals };
  });
}

/** For a file in `folder`. */
export function elanTarget(recording: string, folder: string, original?: Located): ElanTarget {
  // ELAN does not undo escapes, so a path keeps its spaces and letters. Only what no URL may hold is escaped.
  const asUrl = (path: string): string => path.replace(/[%#?[\]]/g, encodeURIComponent);
  const fromFolder = (path: string): string => relative(folder, path).replace(/^(?!\.\.\/)/, './');
  const mimeType = /\.wav$/i.test(recording)
    ? 'audio/x-wav'
    : /\.(mp4|mpe?g|mov)$/i.test(recording)
      ? 'video/*'
      : 'audio/*';
  const media = { url: `file://${asUrl(resolve(recording))}`, relativeUrl: asUrl(fromFolder(recording)), mimeType };
  if (!original || !isElan(original)) return { media };
  const { file, origin, link } = original;
  const moved = (path: string): string => fromFolder(resolve(file, '..', path));
  return { media, original: { source: new Files().text(file), origin, link, moved } };
}
