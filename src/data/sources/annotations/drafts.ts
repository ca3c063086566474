// How a model's draft is told from a person's transcript, utterance by utterance. A draft keeps what the model wrote in
// a tier of its own, and an utterance is a person's once it says something else, or has been passed.

import type { Annotation, Tier } from '../../../formats/annotations/tiers.js';
import { firstWhere } from '../../../support/collections.js';

export const DRAFT_TIERS = {
  utterances: 'model-draft',
  words: 'model-words',
  confidences: 'model-confidence',
  check: 'model-check',
};
/** A later draft in the same file has its number after each name, and a speaker may have been added. */
const OURS = /^model-(draft|words|confidence|check)(-\d+)?(?![\p{L}\d])/u;
const PASSED = /^\s*ok\b/i;
/** In seconds. Programs round times when they save. */
const SAME_TIME = 0.011;

export const isModelTier = ({ name }: Tier): boolean => OURS.test(name);
export const isDraftTier = ({ name }: Tier): boolean => OURS.exec(name)?.[1] === 'draft';

/** What follows the names of the next draft's tiers. */
export function nextDraftSuffix(tiers: readonly Tier[]): string {
  const numbers = tiers.filter(isModelTier).map(({ name }) => -Number(OURS.exec(name)?.[2] ?? -1));
  return numbers.length > 0 ? `-${Math.max(...numbers) + 1}` : '';
}

export function checkTier(heard: readonly Annotation[]): Tier {
  const intervals = heard.map((utterance) => ({ ...utterance, text: checkText(utterance.text) }));
  // Even a draft of silence has an entry.
  return { name: DRAFT_TIERS.check, intervals: [{ start: 0, end: 0, text: checkText('') }, ...intervals] };
}

export function saysTheSame(one: string, other: string): boolean {
  return spelt(one, ' ') === spelt(other, ' ');
}

export function checkText(text: string, confidence?: number): string {
  return `${confidence?.toFixed(2) ?? ''} | ${text}`.trim();
}

/**
 * Tells which annotations of `tier` are still the model's. Any tier is tested, since a draft may be renamed before it is
 * corrected. A draft that has lost its check tier counts as uncorrected throughout.
 */
export function uncorrectedTest(tier: Tier, all: readonly Tier[]): (annotation: Annotation) => boolean {
  const own = isDraftTier(tier) ? OURS.exec(tier.name) : undefined;
  const checks = all.filter(({ name, intervals }) => {
    const [, kind, number] = OURS.exec(name) ?? [];
    return kind === 'check' && (!own || own[2] === number) && intervals.some(({ text }) => text.trim());
  });
  if (own && checks.length === 0) return () => true;
  const records = checks.map(({ intervals }) =>
    intervals.filter(({ text }) => text.trim() && !PASSED.test(text)).sort((a, b) => a.start - b.start),
  );
  return ({ start, end, text }) =>
    records.some((record) => {
      const entries = overlapping(record, start + SAME_TIME, end - SAME_TIME);
      const heard = entries.map((entry) => entry.text.slice(entry.text.indexOf('|') + 1)).join(' ');
      const moved = Math.max(Math.abs(entries[0]?.start - start), Math.abs(entries[0]?.end - end));
      if (entries.length === 1 && moved < SAME_TIME) return saysTheSame(heard, text);
      // To split, merge or move an utterance is not to correct it.
      return spelt(heard, '').includes(spelt(text, ''));
    });
}

/** As no editor changes it by itself. */
function spelt(text: string, space: string): string {
  return text.normalize().trim().replace(/\s+/g, space);
}

/** `sorted` are in order and apart. */
function overlapping(sorted: readonly Annotation[], start: number, end: number): Annotation[] {
  const first = firstWhere(0, sorted.length, (i) => sorted[i].end > start);
  let after = first;
  while (sorted[after]?.start < end) after++;
  return sorted.slice(first, after);
}
