// The stretches of speech that ABX compares: triphones from alignments, or the items of a ZeroSpeech file.

import type { Manifest } from '../../data/manifest.js';
import { addTo, firstWhere } from '../../support/collections.js';
import { PretrainError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { isTime, readFields } from '../alignments/fields.js';
import { NameIndex } from '../alignments/names.js';
import { PHONE_STEPS_PER_SECOND, SILENCE } from '../alignments/track.js';
import { type Clip, chooseClips, FRAMES_PER_SECOND, namesIn, secondsOf } from '../clips.js';
import { type Passage, passagesOf } from './passages.js';

export interface AbxItem {
  passage: Passage;
  /** Counted from the start of the passage. */
  firstFrame: number;
  frames: number;
  phone: string;
  /** The phones before and after it. */
  context: string;
  speaker: string;
}

/** In seconds from the start of the recording. */
interface ListedItem extends Pick<AbxItem, 'phone' | 'context' | 'speaker'> {
  onset: number;
  offset: number;
}

const COLUMNS = ['#file', 'onset', 'offset', '#phone', 'prev-phone', 'next-phone', 'speaker'];
const FORM = `Each line has the fields: ${COLUMNS.join(' ')}`;
/** Warping costs the square of an item's length. */
const LONGEST_SECONDS = 3;

/** Every three phones in a row, with no silence or unknown word among them. */
export function triphonesOf(passages: readonly Passage[]): AbxItem[] {
  return passages.flatMap((passage) => {
    const { phones = [], speaker } = passage;
    return phones.slice(2).flatMap((after, i) => {
      const [before, { phone }] = [phones[i], phones[i + 1]];
      const [onset, offset] = [before.start, after.end].map((step) => step / PHONE_STEPS_PER_SECOND);
      const isSpeech = [before.phone, phone, after.phone].every((name) => name !== SILENCE && !/^spn$/i.test(name));
      if (!isSpeech || offset - onset > LONGEST_SECONDS) return [];
      return { passage, ...framesBetween(onset, offset), phone, context: `${before.phone} ${after.phone}`, speaker };
    });
  });
}

/** As fastabx takes them: those whose 20 ms have their middle in the stretch, its ends included. */
function framesBetween(onset: number, offset: number): Pick<AbxItem, 'firstFrame' | 'frames'> {
  const firstFrame = Math.ceil(onset * FRAMES_PER_SECOND - 0.5 - 1e-6);
  return { firstFrame, frames: Math.floor(offset * FRAMES_PER_SECOND - 0.5 + 1e-6) + 1 - firstFrame };
}

/** The items of a .item file that lie in up to `seconds` of these manifests' audio. */
export async function listedItems(
  path: string,
  manifests: readonly Manifest[],
  { seconds, seed }: { seconds: number; seed: number },
  monitor: Monitor,
): Promise<AbxItem[]> {
  const listed = readItemFile(path);
  const nameFor = new NameIndex(listed.keys()).namesAmong(manifests.flatMap((manifest) => [...namesIn(manifest)]));
  const clips: Clip[] = [];
  for (const manifest of manifests) {
    const accept = (utterance: number): boolean => nameFor(manifest.name(utterance)) !== undefined;
    for (const clip of chooseClips(manifest, { seconds: seconds - secondsOf(clips), seed, accept })) clips.push(clip);
  }
  const items = [...(await passagesOf(clips, monitor))].flatMap(([clip, passage]) => {
    const { manifest, utterance } = clip;
    const start = manifest.span(utterance).offset / SAMPLE_RATE + clip.firstFrame / FRAMES_PER_SECOND;
    const all = listed.get(nameFor(manifest.name(utterance)) as string) as ListedItem[];
    const [first, last] = [start, start + secondsOf([clip])].map((time) =>
      firstWhere(0, all.length, (i) => all[i].onset >= time),
    );
    return all.slice(first, last).flatMap(({ onset, offset, ...labels }) => {
      const { firstFrame, frames } = framesBetween(onset - start, offset - start);
      // The convolutions give no frame for a recording's last few milliseconds.
      const kept = firstFrame + frames === clip.frames + 1 ? frames - 1 : frames;
      return kept > 0 && firstFrame + kept <= clip.frames ? { passage, firstFrame, frames: kept, ...labels } : [];
    });
  });
  if (items.length === 0) {
    throw new PretrainError(
      `No item of ${path} lies in the experiment's audio. It has names such as "${listed.keys().next().value}", and ` +
        `the experiment has names such as "${manifests[0].name(0)}". Check the names, and that the times are seconds.`,
    );
  }
  const total = [...listed.values()].reduce((sum, { length }) => sum + length, 0);
  if (items.length < total) {
    const message =
      `ABX leaves out ${formatCount(total - items.length)} of the ${formatCount(total, 'item')} in ${path}, which lie ` +
      "outside the experiment's audio or beyond --max-minutes, or hold no frame. Published figures take all.";
    monitor.report({ type: 'warning', message });
  }
  return items;
}

/** By recording, in order of time. A header may put the columns in any order, and add others. */
function readItemFile(path: string): Map<string, ListedItem[]> {
  const items = new Map<string, ListedItem[]>();
  let [places, width, isFirst] = [[...COLUMNS.keys()], COLUMNS.length, true];
  for (const { fields, time, error } of readFields(path, FORM)) {
    const isHeader = isFirst && !isTime(fields[1]);
    isFirst = false;
    if (isHeader) {
      const headings = fields.map((field) => field.toLowerCase().replace('#', ''));
      [places, width] = [COLUMNS.map((column) => headings.indexOf(column.replace('#', ''))), fields.length];
      if (places.includes(-1)) throw error(`the header has no ${COLUMNS[places.indexOf(-1)]}.`);
      continue;
    }
    if (fields.length !== width) throw error(`this has ${formatCount(fields.length, 'field')}, not ${width}.`);
    const [file, , , phone, before, after, speaker] = places.map((place) => fields[place].normalize('NFC'));
    const [onset, offset] = [time(places[1]), time(places[2])];
    if (offset < onset || offset - onset > LONGEST_SECONDS) {
      throw error(`an item must last from 0 to ${LONGEST_SECONDS} s, and this runs from ${onset} to ${offset}.`);
    }
    addTo(items, file, { onset, offset, phone, context: `${before} ${after}`, speaker });
  }
  if (items.size === 0) throw new PretrainError(`${path} lists no items. ${FORM}`);
  for (const own of items.values()) own.sort((a, b) => a.onset - b.onset);
  return items;
}
