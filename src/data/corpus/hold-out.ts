// The validation set of a corpus that has none.
import { FRAME_HOP, FRAME_WINDOW, SAMPLE_RATE } from '../../support/frames.js';
import type { Split } from '../../support/layout.js';
import { Random } from '../../support/random.js';
import type { Entry } from '../manifest.js';
import { ownName } from '../sources/source.js';
import type { Built, BuiltEntry } from './build.js';

/** The recipe's share of the recordings. */
const SHARE = 0.01;
/** A small corpus gives more than that: a twentieth of its recordings, up to ten. */
const SMALL = { share: 0.05, recordings: 10 };
const MOST = { share: 0.25, samples: 10 * 3600 * SAMPLE_RATE };
/** Training passes over shorter utterances by default, so validation should have one this long. */
const USEFUL_SAMPLES = 2 * SAMPLE_RATE;

/**
 * Marks the recordings to hold out, of two or more. Each has a lot drawn from its name alone, so the choice does not
 * depend on the seed, the order or where the corpus lies, and hardly on which other recordings there are.
 */
export function holdOut(names: readonly string[], lengths: ArrayLike<number>): Uint8Array {
  const lots = Float64Array.from(names, (name) => new Random('hold-out', name).uniform());
  const order = Uint32Array.from(names.keys()).sort((a, b) => lots[a] - lots[b]);
  const budget = Math.min(MOST.samples, MOST.share * order.reduce((sum, index) => sum + lengths[index], 0));
  const fewest = Math.min(SMALL.recordings, Math.ceil(SMALL.share * names.length));
  const held = new Uint8Array(names.length);
  let [count, samples, useful] = [0, 0, false];
  for (const index of order) {
    const isUseful = lengths[index] >= USEFUL_SAMPLES;
    const wanted = lots[index] < SHARE || count < fewest || (isUseful && !useful);
    if (!wanted || samples + lengths[index] > budget) continue;
    held[index] = 1;
    count++;
    samples += lengths[index];
    useful ||= isUseful;
  }
  if (count === 0) held[order.reduce((best, index) => (lengths[index] < lengths[best] ? index : best))] = 1;
  return held;
}

/** Holds out whole recordings. Undefined if there is only one. */
export function divide<T extends Entry>(entries: T[]): Record<Split, T[]> | undefined {
  const lengths = new Map<string, number>();
  // Its lot does not depend on the archive that holds it.
  const lots: string[] = [];
  for (const entry of entries) {
    if (!lengths.has(entry.name)) lots.push(ownName(entry));
    lengths.set(entry.name, (lengths.get(entry.name) ?? 0) + entry.samples);
  }
  if (lengths.size < 2) return undefined;
  const names = [...lengths.keys()];
  const marks = holdOut(lots, [...lengths.values()]);
  const held = new Set(names.filter((_, i) => marks[i]));
  return { train: entries.filter(({ name }) => !held.has(name)), valid: entries.filter(({ name }) => held.has(name)) };
}

/** The copies of a recording that is held out go with it, unless nothing would be left. */
export function withCopies({ train, valid }: Record<Split, BuiltEntry[]>): Record<Split, BuiltEntry[]> {
  const identity = ({ checksum, whole }: BuiltEntry): string => `${checksum} ${whole}`;
  const held = new Set(valid.map(identity));
  const isCopy = (entry: BuiltEntry): boolean => held.has(identity(entry));
  if (train.every(isCopy)) return { train, valid };
  return { train: train.filter((entry) => !isCopy(entry)), valid: valid.concat(train.filter(isCopy)) };
}

/** Divides a corpus of one recording: its last twentieth, up to ten minutes, validates. Undefined if it is too short. */
export function divideRecording<T extends Entry>(entries: T[]): Record<Split, T[]> | undefined {
  const total = entries.reduce((sum, { samples }) => sum + samples, 0);
  const wanted = Math.min(total / 2, 600 * SAMPLE_RATE, Math.max(USEFUL_SAMPLES, SMALL.share * total));
  if (entries.length === 1) {
    const [[only], samples] = [entries, Math.floor((total - wanted) / FRAME_HOP) * FRAME_HOP];
    const offset = only.offset ?? 0;
    if (samples < FRAME_WINDOW) return undefined;
    return {
      train: [{ ...only, offset, samples }],
      valid: [{ ...only, offset: offset + samples, samples: total - samples }],
    };
  }
  let first = entries.length;
  for (let samples = 0; first > 1 && samples < wanted; samples += entries[first].samples) first--;
  return { train: entries.slice(0, first), valid: entries.slice(first) };
}

/**
 * Takes out of `train` the audio that `valid` has too, under any name: through a link, as a copy, or in two lists.
 * Gives such a pair instead, and changes nothing, if nothing would be left.
 */
export function keepApart(train: Built, valid: readonly BuiltEntry[]): [train: Entry, valid: Entry] | undefined {
  const byChecksum = new Map<number | undefined, BuiltEntry[]>();
  for (const entry of valid) byChecksum.get(entry.checksum)?.push(entry) ?? byChecksum.set(entry.checksum, [entry]);
  const twins = train.entries.map(({ checksum, whole, offset: start = 0, samples }) =>
    byChecksum
      .get(checksum)
      ?.find((other) => other.whole === whole && overlap(start, samples, other.offset ?? 0, other.samples)),
  );
  if (twins.every(Boolean)) return [train.entries[0], twins[0] as Entry];
  train.entries = train.entries.filter(({ name }, i) => {
    const twin = twins[i];
    if (twin) train.leftOut.push({ name, reason: `also in validation: as ${twin.name}` });
    return !twin;
  });
  return undefined;
}

/** Neighbouring segments may share their edges. */
function overlap(start: number, samples: number, otherStart: number, otherSamples: number): boolean {
  const shared = Math.min(start + samples, otherStart + otherSamples) - Math.max(start, otherStart);
  return shared > Math.min(samples, otherSamples) / 2;
}
