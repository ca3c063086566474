// The parts of a recording that are worth hearing: its speech, less what people have annotated.

import { resolve } from 'node:path';
import { BadAudioError } from '../../audio/audio-file.js';
import { headerOf } from '../../audio/decode.js';
import { LONG_RECORDING, type Span } from '../../audio/speech.js';
import { speechOfEach } from '../../data/corpus/pauses.js';
import { hashOf } from '../../support/digest.js';
import { unless } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { FRAME_HOP, SAMPLE_RATE } from '../../support/frames.js';
import { stampOf, statOf } from '../../support/paths.js';
import { type AudioInput, openInput, segmentInput } from './audio-inputs.js';

/** Less than this beside an annotation is the detector's margin, or a breath. */
const SHORTEST_REST = 0.6 * SAMPLE_RATE;

/** No minute of speech is smaller. */
const LEAST_BYTES = 40_000;

/** Each long recording that has no segment becomes its stretches of speech. What cannot be read is left for later. */
export async function cutAtPauses(
  inputs: readonly AudioInput[],
  monitor: Monitor,
  journal: string,
): Promise<AudioInput[]> {
  const long = inputs.filter((input) => !input.segment && mayBeLong(input));
  const recordings = long.map((input) => ({
    name: input.path,
    key: hashOf([resolve(input.path), stampOf(input.file)]),
    open: () => openInput(input),
  }));
  const speech = await speechOfEach(recordings, journal, monitor);
  const cut = new Map(long.map((input, i) => [input, speech[i].map((span) => segmentInput(input, span))]));
  return inputs.flatMap((input) => (cut.get(input)?.length ? (cut.get(input) as AudioInput[]) : input));
}

/** By its header, since decoding every clip of a corpus twice would take long. Shards that must be unpacked hold clips. */
function mayBeLong({ file, member }: AudioInput): boolean {
  if (member?.packed || (member?.range?.length ?? statOf(file)?.size ?? 0) < LEAST_BYTES) return false;
  const header = unless(BadAudioError, () => headerOf({ path: file, range: member?.range }));
  if (!header) return false;
  const { seekable, sequential } = header;
  const seconds = seekable ? seekable.length / seekable.rate : 2 * (sequential?.seconds ?? Infinity);
  return seconds * SAMPLE_RATE > LONG_RECORDING;
}

/** `covered` are in the order of their starts, and may overlap. */
export function without(spans: readonly Span[], covered: readonly Span[]): Span[] {
  let passed = 0;
  return spans.flatMap((span) => {
    while (covered[passed]?.end <= span.start) passed++;
    const rest: Span[] = [];
    let { start } = span;
    for (let i = passed; covered[i]?.start < span.end; i++) {
      rest.push({ start, end: covered[i].start });
      start = Math.max(start, Math.ceil(covered[i].end / FRAME_HOP) * FRAME_HOP);
    }
    if (rest.length === 0) return span;
    return [...rest, { start, end: span.end }].filter(({ start, end }) => end - start >= SHORTEST_REST);
  });
}
