// A recording's phones on the 10 ms grid, from timed labels of any format.
import { firstWhere } from '../../support/collections.js';
import { PretrainError } from '../../support/errors.js';

export const PHONE_STEPS_PER_SECOND = 100;
export const SILENCE = 'SIL';

/** Phones in order, each from its first 10 ms step up to its `end`. */
export type PhoneTrack = readonly { phone: string; start: number; end: number }[];

/** Times are in seconds. */
export interface TimedLabel {
  start: number;
  end: number;
  text: string;
}

/** Each recording's track by its name. Read on demand, since a corpus may have 300,000 files and few are needed. */
export type Tracks = Map<string, () => PhoneTrack>;

/** Silence is whatever lies between phones, which also merges the labels of several speakers. */
export function trackOf(labels: readonly TimedLabel[], source: string): PhoneTrack {
  refuseSentences(labels, source);
  const step = (seconds: number): number => Math.max(0, Math.round(seconds * PHONE_STEPS_PER_SECOND));
  const track: { phone: string; start: number; end: number }[] = [];
  const extend = (phone: string, end: number): void => {
    const start = track.at(-1)?.end ?? 0;
    if (end > start) track.push({ phone, start, end });
  };
  let end = 0;
  for (const label of labels.toSorted((a, b) => a.start - b.start)) {
    const phone = plainPhone(label.text);
    end = Math.max(end, step(label.end));
    if (phone === SILENCE) continue;
    extend(SILENCE, step(label.start));
    extend(phone, step(label.end));
  }
  extend(SILENCE, end);
  return track;
}

/** An aligner's input looks like its output. Long labels that last long are words in a row, in any script. */
function refuseSentences(labels: readonly TimedLabel[], source: string): void {
  const spoken = labels.filter(({ text }) => plainPhone(text) !== SILENCE && !/^\s*[<[{]/.test(text));
  const sentences = spoken.filter(
    ({ start, end, text }) => end - start >= 0.5 && (/\S\s+\S/.test(text) || plainPhone(text).length > 7),
  );
  const seconds = (some: readonly TimedLabel[]): number => some.reduce((sum, { start, end }) => sum + end - start, 0);
  if (seconds(sentences) <= seconds(spoken) / 2) return;
  throw new PretrainError(
    `${source} holds words or sentences, such as "${sentences[0].text.trim().slice(0, 60)}", and not phones. ` +
      "Give --phones a forced aligner's output, with a time for each phone.",
  );
}

/** Without Kaldi's mark of the place in the word or ARPAbet's stress, as the published scores are counted. */
export function plainPhone(label: string): string {
  const phone = label
    .trim()
    .normalize('NFC')
    .replace(/(?<=.)_[BIES]$/, '')
    .replace(/^([AEIOU][AEHORWY])[012]$/, '$1');
  return /^(|sil|sp|<sil>|<eps>|<p:>|h#|pau)$/i.test(phone) ? SILENCE : phone;
}

/** The phones of `frames` frames of the model from `firstStep` on, with times counted from there. */
export function excerpt(track: PhoneTrack, firstStep: number, frames: number): PhoneTrack {
  const first = firstWhere(0, track.length, (i) => track[i].end > firstStep);
  const last = firstWhere(first, track.length, (i) => track[i].start >= firstStep + 2 * frames);
  return track.slice(first, last).map(({ phone, start, end }) => ({
    phone,
    start: Math.max(0, start - firstStep),
    end: Math.min(2 * frames, end - firstStep),
  }));
}
