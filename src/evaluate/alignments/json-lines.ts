// JSON Lines with a phone for each 10 ms.
import { lineError } from '../../support/text.js';
import { readUtteranceLines } from '../utterance-lines.js';
import { plainPhone, type Tracks } from './track.js';

export function jsonTracks(path: string): Tracks {
  const tracks: Tracks = new Map();
  for (const { line, name, items } of readUtteranceLines(path, 'phones')) {
    const track: { phone: string; start: number; end: number }[] = [];
    items.forEach((item, step) => {
      if (typeof item !== 'string' && typeof item !== 'number') {
        throw lineError(path, line, `phone ${step + 1} is not a name. Give one phone's name for each 10 ms.`);
      }
      if (item === items[step - 1]) track[track.length - 1].end++;
      else track.push({ phone: plainPhone(String(item)), start: step, end: step + 1 });
    });
    tracks.set(name, () => track);
  }
  return tracks;
}
