// Whether two splits were labelled by one codebook. Two k-means fits number alike sounds differently, so the changes
// from class to class that are usual in one split are then no more than chance in the other. No audio is read.
import { MAX_CLASSES } from './record.js';

/** The labels of a split, by utterance. */
export interface LabelLines {
  size: number;
  line(utterance: number): ArrayLike<number>;
}

type Change = [from: number, to: number];

const MOST_LINES = 400;
const MOST_CHANGES_OF_A_LINE = 500;
/** With fewer changes, or with labels that follow no pattern even in training, nothing can be told. */
const [FEWEST_CHANGES, WEAKEST_PATTERN] = [300, 0.3];
/** Of the pattern's strength in training lines that it was not learnt from. */
const AGREEING_SHARE = 0.25;

export function splitsDisagree(train: LabelLines, valid: LabelLines): boolean {
  const lines = sampleChanges(train);
  const [learnt, heldOut] = [0, 1].map((half) => lines.filter((_, i) => i % 2 === half).flat());
  const tested = sampleChanges(valid).flat();
  if (Math.min(heldOut.length, tested.length) < FEWEST_CHANGES) return false;
  const strengthIn = patternOf(learnt);
  const expected = strengthIn(heldOut);
  return expected > WEAKEST_PATTERN && strengthIn(tested) < AGREEING_SHARE * expected;
}

function sampleChanges({ size, line }: LabelLines): Change[][] {
  const count = Math.min(size, MOST_LINES);
  return Array.from({ length: count }, (_, n) => {
    const labels = line(Math.floor((n * size) / count));
    const changes: Change[] = [];
    for (let i = 1; i < labels.length && changes.length < MOST_CHANGES_OF_A_LINE; i++) {
      if (labels[i] !== labels[i - 1]) changes.push([labels[i - 1], labels[i]]);
    }
    return changes;
  });
}

/** How much better, in nats, changes fit those `learnt` than they do with their ends paired at random. */
function patternOf(learnt: Change[]): (changes: Change[]) => number {
  const counts = new Map<number, number>();
  const [starts, ends] = [new Float64Array(MAX_CLASSES), new Float64Array(MAX_CLASSES)];
  for (const [from, to] of learnt) {
    counts.set(from * MAX_CLASSES + to, (counts.get(from * MAX_CLASSES + to) ?? 0) + 1);
    starts[from]++;
    ends[to]++;
  }
  const fit = (from: number, to: number): number => {
    const count = counts.get(from * MAX_CLASSES + to);
    return count ? Math.log1p((count * learnt.length) / (starts[from] * ends[to])) : 0;
  };
  return (changes) => {
    const farEnd = (i: number): number => changes[(i + (changes.length >> 1)) % changes.length][1];
    return changes.reduce((sum, [from, to], i) => sum + fit(from, to) - fit(from, farEnd(i)), 0) / changes.length;
  };
}
