// Which channel of its recording a row means, as when each side of a call has its own.

import { BadAudioError, noSuchChannel } from '../../audio/audio-file.js';
import { headerOf } from '../../audio/decode.js';
import { unless } from '../../support/errors.js';
import type { Found } from './finder.js';
import type { Channel, Row } from './source.js';
import { type StoredAudio, storedAudio } from './stored-audio.js';

const SIDES: Record<string, number> = { l: 0, left: 0, r: 1, right: 1 };

/** A number, a letter from A, or a side. Anything else, such as a broadcaster's name, means no channel. */
export function parseChannel(cell = ''): Channel | undefined {
  const word = cell.trim().toLowerCase();
  const [, digits] = /^(?:ch(?:an(?:nel)?)?[-_ ]?)?(\d{1,3})(?:[.,]0+)?$/.exec(word) ?? [];
  if (digits) return { number: Number(digits), mayCountFromOne: true, mayBeSplit: true };
  if (/^[a-h]$/.test(word)) return { number: 'abcdefgh'.indexOf(word), mayBeSplit: true };
  return Object.hasOwn(SIDES, word) ? { number: SIDES[word], mayBeSplit: true } : undefined;
}

/**
 * For the rows of one list and what was found for each: the channel from 0, undefined if there is none to choose, or why
 * the row cannot be used. A table counts from 0, unless it has no 0 and names a channel that only counting from 1 has.
 */
export function chooseChannels(
  root: string,
  rows: readonly Pick<Row, 'channel'>[],
  found: readonly Found[],
): (number | string | undefined)[] {
  const recordings = new Map<string, { count: number | undefined; named: Set<number> }>();
  const requests = rows.map(({ channel }, i) => {
    const audio = found[i];
    if (!channel || typeof audio !== 'object') return undefined;
    const recording = recordings.get(audio.name) ?? { count: countOf(storedAudio(root, audio)), named: new Set() };
    recordings.set(audio.name, recording);
    recording.named.add(channel.number);
    return { ...channel, ...recording };
  });
  const fromOne =
    !rows.some(({ channel }) => channel?.mayCountFromOne && channel.number === 0) &&
    requests.some((request) => request?.mayCountFromOne && request.number === Math.max(2, request.count ?? 0));

  return requests.map((request) => {
    if (!request) return undefined;
    const { number, mayCountFromOne, mayBeSplit, count = Infinity, named } = request;
    const channel = fromOne && mayCountFromOne ? number - 1 : number;
    // Each side of a call may have its own file, while the table still tells which side that was.
    if (count === 1 && (channel === 0 || (mayBeSplit && named.size === 1))) return undefined;
    return channel < count ? channel : noSuchChannel(channel, count);
  });
}

/** Undefined if only decoding would tell, or the file cannot be read, which its check will report. */
function countOf(audio: StoredAudio): number | undefined {
  return audio.packed ? undefined : unless(BadAudioError, () => headerOf(audio))?.seekable?.channels;
}
