// What validates: a share of a corpus that has no validation set, and never audio that is or was trained on.
import { groupBy } from '../../support/collections.js';
import { FRAME_HOP, FRAME_WINDOW, SAMPLE_RATE, samplesIn } from '../../support/frames.js';
import type { Split } from '../../support/layout.js';
import { Random } from '../../support/random.js';
import type { Entry } from '../manifest.js';
import { ownName } from '../sources/source.js';
import type { Built, BuiltEntry } from './build.js';
import { AudioIndex, type Stretch, sharedWith, stretchKey } from './same-audio.js';

/** The recipe's share of the recordings. */
const SHARE = 0.01;
/** A small corpus gives more than that: a twentieth of its recordings, up to ten. */
const SMALL = { share: 0.05, recordings: 10 };
/** Fine-tuning chooses checkpoints and rounds by its errors, which ten utterances cannot tell apart. */
const TRANSCRIBED_RECORDINGS = 200;
const MOST = { share: 0.25, samples: 10 * 3600 * SAMPLE_RATE };
/** Training passes over shorter utterances by default, so validation should have one this long. */
const USEFUL_SAMPLES = 2 * SAMPLE_RATE;
/** Whole recordings that are more than this share of a corpus give only their ends. */
const MOST_WHOLE = 0.2;
const LONGEST_END = 600 * SAMPLE_RATE;
/** A file is not cut in two to win less than this for training. */
const WORTH_A_CUT = 30 * SAMPLE_RATE;

/**
 * Marks the recordings to hold out, at least one. Each has a lot drawn from its name alone, so the choice does not
 * depend on the seed, the order or where the corpus lies, and hardly on which other recordings there are. `corpus` is
 * the size of all that they are a part of.
 */
export function holdOut(
  names: readonly string[],
  lengths: readonly number[],
  corpus = { recordings: names.length, samples: lengths.reduce((sum, length) => sum + length, 0) },
  enough = SMALL.recordings,
): Uint8Array {
  const lots = Float64Array.from(names, (name) => new Random('hold-out', name).uniform());
  const order = Uint32Array.from(names.keys()).sort((a, b) => lots[a] - lots[b]);
  const budget = Math.min(MOST.samples, MOST.share * corpus.samples);
  const fewest = Math.min(enough, Math.ceil(SMALL.share * corpus.recordings));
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

interface Division {
  /** What the starting model was trained on. */
  trained: Iterable<Stretch>;
  /** Whether an utterance may be cut in two, as one with a text may not. */
  mayCut: boolean;
}

/** Holds out whole recordings, or the ends of long ones. There may be no way to leave something in both splits. */
export function divide<T extends BuiltEntry>(
  entries: T[],
  { trained, mayCut }: Division,
): Record<Split, T[]> | 'too little' | 'all trained on' {
  // The same corpus then validates as it did in the round before, even on the end of a file.
  const usual = divideAmong(entries, entries, mayCut);
  if (!usual) return 'too little';
  const seen = sharedWith([...new Set(entries.concat(usual.valid))], trained);
  if (!usual.valid.some((entry) => seen.has(entry))) return usual;
  const unseen = entries.filter((entry) => !seen.has(entry));
  return (unseen.length > 0 && divideAmong(entries, unseen, mayCut)) || 'all trained on';
}

function divideAmong<T extends Entry>(entries: T[], candidates: T[], mayCut: boolean): Record<Split, T[]> | undefined {
  const recordings = [...groupBy(candidates, ({ name }) => name).values()];
  const corpus = { recordings: new Set(entries.map(({ name }) => name)).size, samples: samplesIn(entries) };
  // A lot does not depend on the archive that holds the recording.
  const lots = recordings.map(([first]) => ownName(first));
  const marks = holdOut(lots, recordings.map(samplesIn), corpus, mayCut ? SMALL.recordings : TRANSCRIBED_RECORDINGS);
  const held = recordings.filter((_, i) => marks[i]);

  const all = held.flat();
  // Transcripts count one by one, however short they are.
  const most = mayCut ? entries.length : MOST_WHOLE * entries.length;
  const isTooMuch = samplesIn(all) > MOST_WHOLE * corpus.samples || all.length > most;
  const wanted = Math.min(corpus.samples / 2, LONGEST_END, Math.max(USEFUL_SAMPLES, SMALL.share * corpus.samples));
  const ends = new Set(
    isTooMuch
      ? held.flatMap((recording) => lastOf(recording, wanted).slice(-Math.max(1, Math.floor(most / held.length))))
      : all,
  );
  const parts: Record<Split, T[]> = { train: [], valid: [] };
  for (const entry of entries) {
    const head = Math.floor((entry.samples - wanted) / FRAME_HOP) * FRAME_HOP;
    if (!ends.has(entry)) parts.train.push(entry);
    else if (mayCut && isTooMuch && head >= (entries.length === 1 ? FRAME_WINDOW : WORTH_A_CUT)) {
      const offset = entry.offset ?? 0;
      parts.train.push({ ...entry, offset, samples: head });
      parts.valid.push({ ...entry, offset: offset + head, samples: entry.samples - head });
    } else parts.valid.push(entry);
  }
  return parts.train.length > 0 ? parts : undefined;
}

/** A recording's last segments, until they last `wanted` samples. Of several, the first is left for training. */
function lastOf<T extends Entry>(recording: T[], wanted: number): T[] {
  const ordered = recording.toSorted((a, b) => (a.offset ?? 0) - (b.offset ?? 0));
  let first = ordered.length - 1;
  for (let samples = ordered[first].samples; first > 1 && samples < wanted; samples += ordered[first].samples) first--;
  return ordered.slice(first);
}

/** The copies of an utterance that is held out go with it, unless nothing would be left. */
export function withCopies({ train, valid }: Record<Split, BuiltEntry[]>): Record<Split, BuiltEntry[]> {
  const held = new Set(valid.map(stretchKey));
  const isCopy = (entry: BuiltEntry): boolean => held.has(stretchKey(entry));
  if (train.every(isCopy)) return { train, valid };
  return { train: train.filter((entry) => !isCopy(entry)), valid: valid.concat(train.filter(isCopy)) };
}

/**
 * Takes out of `train` the audio that `valid` has too, apart from what `stays`. Gives such a pair instead, and changes
 * nothing, if nothing would be left.
 */
export function keepApart(
  train: Built,
  valid: readonly BuiltEntry[],
  stays?: (entry: Entry) => boolean,
): [train: Entry, valid: Entry] | undefined {
  const index = new AudioIndex(valid);
  const twins = train.entries.map((entry) => (stays?.(entry) ? undefined : index.sharing(entry).at(0)));
  if (twins[0] && twins.every(Boolean)) return [train.entries[0], twins[0]];
  train.entries = train.entries.filter(({ name }, i) => {
    const twin = twins[i];
    if (twin) train.leftOut.push({ name, reason: `also in validation: as ${twin.name}` });
    return !twin;
  });
  return undefined;
}

/** Takes out of a validation set what the starting model was `trained` on. It may leave nothing. */
export function leaveOutTrained(valid: Built, trained: Iterable<Stretch>): void {
  const seen = sharedWith(valid.entries, trained);
  for (const { name } of seen) valid.leftOut.push({ name, reason: 'trained on before: so it cannot validate' });
  valid.entries = valid.entries.filter((entry) => !seen.has(entry));
}
