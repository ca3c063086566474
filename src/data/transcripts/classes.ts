// Labels as the targets of a classifier: which classes there are, and which utterances are held out.

import { groupBy } from '../../support/collections.js';
import { PretrainError } from '../../support/errors.js';
import { formatCount, formatSome } from '../../support/format.js';
import type { Split } from '../../support/layout.js';
import { Random } from '../../support/random.js';
import { sharedWith } from '../corpus/same-audio.js';
import { ownName } from '../sources/source.js';
import { readLabelled } from './labelled.js';
import type { Targets, TranscribedEntry } from './targets.js';

const MAX_CLASSES = 20_000;
/** Of each class: the share that is wanted for validation, up to so many utterances, and the share that must stay. */
const HELD = { share: 0.1, utterances: 500, mostShare: 0.5 };

/** What is held out together, from the best to the last resort. A class may be one speaker, or one long recording. */
const GROUPINGS: ((entry: TranscribedEntry) => string)[] = [
  (entry) => entry.speaker || ownName(entry),
  ownName,
  (entry) => `${ownName(entry)} ${entry.offset} ${entry.channel}`,
];

export const CLASSES: Targets = {
  read: readLabelled,
  tooLittle: 'has no class with two usable utterances',

  divide(entries, trained): ReturnType<Targets['divide']> {
    const seen = sharedWith(entries, trained);
    if (seen.size === entries.length) return 'all trained on';
    const classes = countBy(entries).size;
    const divisions = GROUPINGS.map((groupOf) => holdOutGroups(entries, seen, groupOf));
    // Speakers that leave most classes with nothing to validate on are the label, or nearly so.
    const parts = divisions.find(({ valid }) => countBy(valid).size > classes / 2) ?? divisions[divisions.length - 1];
    return parts.valid.length > 0 ? parts : 'too little';
  },

  rulesFor: (_train, _valid, { labels: kept = [] }, monitor) => ({
    normalize: (label) => label,
    objection: () => undefined,
    symbolsOf(train, valid): { labels: string[] } {
      const labels = [...new Set([...kept, ...[...new Set(train)].sort()])];
      refuseUnfit(labels, valid);
      const byLower = new Map(labels.map((label) => [label.toLowerCase(), label]));
      const twin = labels.find((label) => byLower.get(label.toLowerCase()) !== label);
      if (twin !== undefined) {
        const message = `${quoted([twin, byLower.get(twin.toLowerCase()) as string])} are two classes. If they are one, spell them alike.`;
        monitor.report({ type: 'warning', message });
      }
      return { labels };
    },
  }),
};

function refuseUnfit(labels: readonly string[], valid: readonly string[]): void {
  if (labels.length < 2) {
    throw new PretrainError(
      `All the training audio has one class, ${quoted(labels)}, and a classifier needs two or more. Add others, or ` +
        'check --label-column.',
    );
  }
  if (labels.length > MAX_CLASSES) {
    throw new PretrainError(
      `The training audio has ${formatCount(labels.length, 'class')}, and the limit is ${formatCount(MAX_CLASSES)}. Check --label-column.`,
    );
  }
  const known = new Set(labels);
  const unknown = [...new Set(valid)].filter((label) => !known.has(label));
  if (unknown.length === 0) return;
  throw new PretrainError(
    `Validation has ${formatCount(unknown.length, 'class')} that training lacks: ${quoted(unknown)}. Check the ` +
      'spelling, add training audio for each, or take them out of the validation set.',
  );
}

export function quoted(labels: readonly string[], most = 5): string {
  return formatSome(
    labels.map((label) => JSON.stringify(label)),
    most,
  );
}

function countBy(entries: readonly TranscribedEntry[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { text } of entries) counts.set(text, (counts.get(text) ?? 0) + 1);
  return counts;
}

/** Takes groups by a lot that is drawn from each one's name, while some class of theirs still lacks its share. */
function holdOutGroups(
  entries: TranscribedEntry[],
  seen: ReadonlySet<TranscribedEntry>,
  groupOf: (entry: TranscribedEntry) => string,
): Record<Split, TranscribedEntry[]> {
  const drawn = Array.from(groupBy(entries, groupOf), ([name, group]) => ({
    group,
    lot: new Random('hold-out', name).uniform(),
  }));
  const [totals, taken, held] = [countBy(entries), new Map<string, number>(), new Set<TranscribedEntry>()];
  for (const { group } of drawn.sort((a, b) => a.lot - b.lot)) {
    const classes = Array.from(countBy(group), ([label, count]) => {
      const before = taken.get(label) ?? 0;
      return { label, before, after: before + count, total: totals.get(label) as number };
    });
    const isWanted = classes.some(({ before, total }) => before < Math.min(HELD.utterances, HELD.share * total));
    const leavesEnough = classes.every(({ after, total }) => after <= HELD.mostShare * total);
    if (!isWanted || !leavesEnough || group.some((entry) => seen.has(entry))) continue;
    for (const { label, after } of classes) taken.set(label, after);
    for (const entry of group) held.add(entry);
  }
  return { train: entries.filter((entry) => !held.has(entry)), valid: entries.filter((entry) => held.has(entry)) };
}
