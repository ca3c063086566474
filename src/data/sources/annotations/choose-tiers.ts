// Which tiers hold the transcript. A translation must never be taken for it, so whatever is in doubt is asked.

import type { Tier } from '../../../formats/annotations/tiers.js';
import { addTo } from '../../../support/collections.js';
import { UsageError } from '../../../support/errors.js';
import { formatCount } from '../../../support/format.js';
import type { TierChoice } from '../source.js';
import { isDraftTier, isModelTier } from './drafts.js';

const words = (list: string): RegExp => new RegExp(`(^|[^\\p{L}])(${list})([^\\p{L}]|$)`, 'iu');

/** By the names that ELAN's users, Toolbox and FLEx give. */
const NOT_SPEECH = words(
  'transl\\p{L}*|tradu\\p{L}*|übersetzung|перевод|terjemahan|ft[a-z]?|free|lit|gloss(es)?|gls|g[en]|notes?|nt|comments?|remarks?|' +
    'ref|id|segnum|title|pos|ps|msa|mb|morph\\p{L}*|gestures?',
);
const PARTS = words('words?|phones?|phonemes?|syllables?');
const TRANSCRIPT = words('tx|txt|text|transcri\\p{L}*|utterances?|sentences?|speech|orth\\p{L}*');
/** The languages that translations are mostly in. */
const TRANSLATED = words(
  'en|eng|english|anglais|fr|fra|fre|french|fran[cç]ais|es|spa|spanish|espa[nñ]ol|pt|por|portuguese|portugu[eê]s|' +
    'de|deu|german|deutsch|ru|rus|russian|zh|chinese|ind|indonesian|sw|swahili|ar|arabic|hi|hindi|tpi|tok.?pisin|bislama',
);
const MOST_SHOWN = 30;
const SAMPLE_CHARACTERS = 50;

export const hasText = ({ intervals }: Tier): boolean => intervals.some(({ text }) => text.trim());

/** The speaker as the file gives them, or as in tx@Maria, FLEx's A_phrase and the Montreal aligner's "Maria - words". */
export function speakerOf({ name, speaker }: Tier): string | undefined {
  return speaker ?? /@(.+)$|^([A-Z])_|^(.+) - /.exec(name)?.slice(1).find(Boolean);
}

/** A tier's name without its speaker. */
export function roleOf(tier: Tier): string {
  const role = tier.name.replace(/@.*$|^[A-Z]_|^.+ - (?=(words|phones)$)/g, '');
  const parts = role.toLowerCase().split(/[\s_.-]+/);
  return parts.filter((part) => part !== tier.speaker?.toLowerCase()).join(' ');
}

/** Those that could be the transcript, going by their names. */
export function candidatesAmong(tiers: readonly Tier[]): Tier[] {
  return peoplesTiers(tiers).filter((tier) => !NOT_SPEECH.test(roleOf(tier)));
}

/** ELAN starts each file with an empty tier called default. */
function peoplesTiers(tiers: readonly Tier[]): Tier[] {
  return tiers.filter((tier) => !tier.points && !isModelTier(tier) && (tier.name !== 'default' || hasText(tier)));
}

/** Of all the tiers of a corpus, apart from drafts. Undefined if the user must say. */
export function transcriptTiers(
  all: readonly Tier[],
  choice: TierChoice | undefined,
  place: string,
): Tier[] | undefined {
  const tiers = peoplesTiers(all);
  if (choice) return matching([choice].flat(), all, place);
  if (!tiers.some(hasText)) return [];
  const candidates = candidatesAmong(tiers);
  const whole = candidates.filter((tier) => !PARTS.test(roleOf(tier)));
  // Corrected drafts may be all the transcripts that there are, beside notes or a translation.
  if (candidates.length === 0 && all.some(isDraftTier)) return [];
  const isClear =
    new Set(whole.map(roleOf)).size === 1 &&
    whole.some(hasText) &&
    !whole.some(({ name }) => TRANSLATED.test(name)) &&
    (whole.length === candidates.length || TRANSCRIPT.test(roleOf(whole[0])));
  return isClear ? whole : undefined;
}

function matching(patterns: readonly string[], all: readonly Tier[], place: string): Tier[] {
  const named = all.filter((tier) => patterns.some((pattern) => fits(tier, pattern)));
  if (named.length > 0) return named.filter((tier) => !isModelTier(tier));
  const given = patterns.map((pattern) => JSON.stringify(pattern)).join(' and ');
  throw new UsageError(
    `--tier is ${given}, and no tier in ${place} has such a name. Choose among these:${listOf(all)}`,
  );
}

export function fits(tier: Tier, pattern: string): boolean {
  if (tier.points) return false;
  const [name, [first, ...parts]] = [tier.name.normalize().trim(), pattern.normalize().split('*')];
  const last = parts.pop();
  if (last === undefined) return name === first;
  let at = first.length;
  for (const part of parts) at = name.includes(part, at) ? name.indexOf(part, at) + part.length : Infinity;
  return name.startsWith(first) && name.endsWith(last) && at + last.length <= name.length;
}

export function whichTier(all: readonly Tier[], place: string): UsageError {
  return new UsageError(
    `It is not clear which tier in ${place} is the transcript, and not a translation or notes. Name it with --tier, ` +
      `which may be repeated, or be a pattern such as 'tx@*'.${listOf(peoplesTiers(all))}`,
  );
}

/** A line for each name, with a sample. Quoted, so that a file's text cannot pass for ours or steer the terminal. */
export function listOf(tiers: readonly Tier[]): string {
  const byName = new Map<string, string[][]>();
  for (const { name, intervals, points } of tiers) {
    const texts = intervals.flatMap(({ text }) => text.trim() || []);
    if (!points) addTo(byName, name, texts);
  }
  const lines = Array.from(byName, ([name, lists]) => {
    const texts = lists.flat();
    const sample =
      texts.length > 0 ? `, such as ${JSON.stringify([...texts[0]].slice(0, SAMPLE_CHARACTERS).join(''))}` : '';
    return `\n  ${JSON.stringify(name)}: ${formatCount(texts.length, 'annotation')}${sample}`;
  });
  const rest = lines.length > MOST_SHOWN ? `\n  and ${formatCount(lines.length - MOST_SHOWN)} more` : '';
  return lines.slice(0, MOST_SHOWN).join('') + rest;
}
