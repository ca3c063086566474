// NIST's CTM, as Kaldi, NeMo and the Montreal Forced Aligner write it: one file for any number of recordings.
import { addTo } from '../../support/collections.js';
import { PretrainError } from '../../support/errors.js';
import { readFields } from './fields.js';
import { type TimedLabel, type Tracks, trackOf } from './track.js';

const FORM = 'Each line is a name, a channel, a start and a duration in seconds, and a phone: talk 1 0.25 0.08 AH';

export function ctmTracks(path: string): Tracks {
  const labels = new Map<string, TimedLabel[]>();
  for (const { fields, time, error } of readFields(path, FORM)) {
    if (fields.length < 5) throw error(`this has ${fields.length} of the 5 fields.`);
    addTo(labels, fields[0].normalize('NFC'), { start: time(2), end: time(2) + time(3), text: fields[4] });
  }
  if (labels.size === 0) throw new PretrainError(`${path} is empty. ${FORM}`);
  return new Map([...labels].map(([name, own]) => [name, () => trackOf(own, `${path}, for "${name}",`)]));
}
