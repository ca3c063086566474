// From the tiers of annotated recordings to utterances that can be trained on.

import { basename, resolve } from 'node:path';
import type { Annotation, Tier } from '../../../formats/annotations/tiers.js';
import { groupBy } from '../../../support/collections.js';
import type { Monitor } from '../../../support/events.js';
import { formatCount } from '../../../support/format.js';
import { segmentAt } from '../columns.js';
import type { LeftOut, TierChoice, Utterance } from '../source.js';
import { fits, hasText, listOf, roleOf, speakerOf, transcriptTiers, whichTier } from './choose-tiers.js';
import { isDraftTier, isModelTier, uncorrectedTest } from './drafts.js';
import type { Located } from './locate.js';

/** In seconds. Neighbours are often drawn into each other by less than a word. */
const SHARED_EDGE = 0.25;
const MOST_AT_ONCE = 50;

interface Spoken extends Annotation {
  source: Located;
  tier: Tier;
  /** False for another speaker than those chosen, who only tells where voices overlap. */
  isChosen: boolean;
}

const at = ({ start, source }: Spoken): string => `at ${start.toFixed(2)} s in ${basename(source.file)}`;

export function annotatedUtterances(
  located: readonly Located[],
  { root, tier: choice }: { root: string; tier?: TierChoice },
  leftOut: LeftOut[],
  monitor: Monitor,
): Utterance[] {
  if (located.length === 0) return [];
  const all = located.flatMap(({ tiers }) => tiers);
  const place = located.length === 1 ? resolve(root, located[0].file) : `the annotations of ${root}`;
  const chosen = transcriptTiers(all, choice, place);
  if (!chosen) throw whichTier(all, place);
  for (const pattern of [choice ?? []].flat().filter((pattern) => !all.some((tier) => fits(tier, pattern))))
    monitor.report({ type: 'warning', message: `No tier in ${place} fits --tier ${JSON.stringify(pattern)}.` });
  const [taken, roles] = [new Set([...chosen, ...all.filter(isDraftTier)]), new Set(chosen.map(roleOf))];

  const recordings = new Map<string, Spoken[]>();
  // A draft's copy of a tier is the later one.
  for (const source of located.toSorted(
    (a, b) => b.tiers.filter(isModelTier).length - a.tiers.filter(isModelTier).length,
  )) {
    const { name } = source.recording;
    const spoken = recordings.get(`${source.channel} ${name}`) ?? [];
    recordings.set(`${source.channel} ${name}`, spoken);
    if (!source.tiers.some((tier) => taken.has(tier) && hasText(tier)))
      leftOut.push({ name, reason: `no transcript: ${basename(source.file)} has no text in such a tier` });
    for (const tier of source.tiers.filter((tier) => taken.has(tier) || (!tier.points && roles.has(roleOf(tier))))) {
      const [isUncorrected, isChosen] = [uncorrectedTest(tier, source.tiers), taken.has(tier)];
      for (const annotation of tier.intervals.filter(({ text }) => text.trim())) {
        const one = { ...annotation, source, tier, isChosen };
        if (!isUncorrected(annotation)) spoken.push(one);
        else if (isChosen) leftOut.push({ name, reason: `uncorrected draft: the text ${at(one)} is the model's own` });
      }
    }
  }
  const used = [...recordings.values()].flatMap((spoken) => withoutOverlaps(withoutCopies(spoken, leftOut), leftOut));
  const byTier = groupBy(used, ({ tier }) => tier);
  const tiers = listOf(Array.from(byTier, ([{ name }, intervals]) => ({ name, intervals })));
  if (tiers)
    monitor.report({
      type: 'note',
      message: `Transcripts from ${formatCount(located.length, 'annotation file')}, by tier:${tiers}`,
    });

  return used.map(({ start, end, text, line = 1, source, tier }) => ({
    ...source.recording,
    channel: source.channel,
    segment:
      start === 0 && end === Number.MAX_VALUE ? undefined : segmentAt(start, end, resolve(root, source.file), line),
    text: text.trim().replace(/\s+/g, ' '),
    speaker: speakerOf(tier) ?? (isOneOfSeveral(tier, source, taken) ? tier.name : undefined),
  }));
}

/** Praat's tiers have no speakers, so people name them after those. */
function isOneOfSeveral(tier: Tier, { tiers }: Located, taken: ReadonlySet<Tier>): boolean {
  return (
    !isModelTier(tier) && tiers.some((other) => taken.has(other) && !isModelTier(other) && other.name !== tier.name)
  );
}

/** Each pair that shares more than an edge, in the order in which they were given. */
function* overlapping(spoken: readonly Spoken[]): Generator<[Spoken, Spoken]> {
  const order = [...spoken.keys()].sort((a, b) => spoken[a].start - spoken[b].start);
  let open: number[] = [];
  for (const i of order) {
    const { start, end } = spoken[i];
    open = open.filter((j) => spoken[j].end > start);
    for (const j of open) {
      const shorter = Math.min(end - start, spoken[j].end - spoken[j].start);
      if (Math.min(end, spoken[j].end) - start > Math.min(SHARED_EDGE, shorter / 2))
        yield [spoken[Math.min(i, j)], spoken[Math.max(i, j)]];
    }
    // Anything more at one time overlaps these too, and comparing all would take quadratic time.
    if (open.push(i) > MOST_AT_ONCE) open.sort((a, b) => spoken[b].end - spoken[a].end).pop();
  }
}

/** A recording may have an export or a draft beside its file. Where two speak of the same time, the first counts. */
function withoutCopies(spoken: Spoken[], leftOut: LeftOut[]): Spoken[] {
  const [copies, alike] = [new Map<Spoken, Spoken>(), new Set<Spoken>()];
  for (const [first, second] of overlapping(spoken)) {
    const isAlike = first.text.trim() === second.text.trim();
    const isTwice = isAlike && first.start === second.start && first.end === second.end;
    if ((first.source === second.source && !isTwice) || (second.isChosen && !first.isChosen)) continue;
    // Two files may each have one speaker.
    const speakers = [first, second].map(({ tier }) => speakerOf(tier));
    if (!isAlike && speakers.every(Boolean) && speakers[0] !== speakers[1]) continue;
    copies.set(second, first);
    if (isAlike) alike.add(second);
  }
  for (const [copy, first] of copies) {
    const reason = `listed again: the text ${at(copy)} differs from that in ${first.source.file}, which is used`;
    if (copy.isChosen && !alike.has(copy)) leftOut.push({ name: copy.source.recording.name, reason });
  }
  return spoken.filter((one) => !copies.has(one));
}

/** No text says which words fall in the shared time, so both utterances go. */
function withoutOverlaps(spoken: Spoken[], leftOut: LeftOut[]): Spoken[] {
  const rivals = new Map<Spoken, Spoken>();
  for (const [first, second] of overlapping(spoken)) rivals.set(first, second).set(second, first);
  for (const [one, { tier }] of rivals) {
    const reason = `overlap: ${JSON.stringify(one.tier.name)} and ${JSON.stringify(tier.name)} both have speech ${at(one)}`;
    if (one.isChosen) leftOut.push({ name: one.source.recording.name, reason });
  }
  return spoken.filter((one) => one.isChosen && !rivals.has(one)).sort((a, b) => a.start - b.start);
}
