// The search for speech in many long recordings.

import { BadAudioError } from '../../audio/audio-file.js';
import type { AudioSource } from '../../audio/read.js';
import { findSpeech, LONG_RECORDING, type Span } from '../../audio/speech.js';
import { ignoring } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { appendBatch, readBatches } from '../../support/journal.js';

export interface LongRecording {
  /** To show. */
  name: string;
  /** In the journal. */
  key: string;
  open(): Promise<AudioSource>;
}

/** Training passes over shorter utterances by default. */
const SHORTEST = 2 * SAMPLE_RATE;

/**
 * The speech of each, or none for one that stays whole or cannot be read. The journal outlasts the work: a killed job
 * continues from it, and so does any later call, which then cuts the same on any machine.
 */
export async function speechOfEach(
  recordings: readonly LongRecording[],
  journal: string,
  monitor: Monitor,
): Promise<Span[][]> {
  const known = new Map(readBatches<[string, Span[]]>(journal));
  const all: Span[][] = [];
  const progress = (share: number): void =>
    monitor.report({
      type: 'progress',
      task: 'Finding speech',
      done: all.length + share,
      total: recordings.length,
      unit: 'files',
    });
  const search = async ({ name, key, open }: LongRecording): Promise<Span[] | undefined> => {
    const audio = await open();
    const found = audio.samples > LONG_RECORDING ? findSpeech(audio, name, monitor, progress) : Promise.resolve([]);
    const spans = await found.finally(() => audio.close());
    if (spans) appendBatch(journal, [[key, spans]]);
    return spans;
  };
  for (const recording of recordings) {
    await stopIfAsked(monitor);
    all.push(known.get(recording.key) ?? (await search(recording).catch(ignoring(BadAudioError))) ?? []);
    progress(0);
  }
  return all;
}

/** A short span takes in some of the pause after it, and the next span if it reaches that. */
export function longEnough(spans: readonly Span[], samples: number): Span[] {
  const joined: Span[] = [];
  for (const { start, end } of spans) {
    const previous = joined.at(-1);
    if (previous && start < previous.end) previous.end = Math.max(previous.end, end);
    else joined.push({ start, end: Math.min(samples, Math.max(end, start + SHORTEST)) });
  }
  return joined;
}
