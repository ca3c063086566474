// Seeded samples of a split's audio, so that measuring takes the same time on a corpus of any size.

import { BadAudioError } from '../audio/audio-file.js';
import { readSpan } from '../audio/read.js';
import type { Manifest } from '../data/manifest.js';
import { BadFiles, spanOf } from '../data/utterances.js';
import { MAX_WINDOW_SAMPLES } from '../model/windows.js';
import { indicesBelow } from '../support/collections.js';
import { PretrainError } from '../support/errors.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { FRAME_HOP, FRAME_WINDOW, frameCount, SAMPLE_RATE } from '../support/frames.js';
import { Random } from '../support/random.js';
import { excerpt, PHONE_STEPS_PER_SECOND, type PhoneTrack } from './alignments/track.js';
import type { Alignments } from './alignments.js';

export const FRAMES_PER_SECOND = SAMPLE_RATE / FRAME_HOP;

/** A run of the model's frames in one utterance. */
export interface Clip {
  manifest: Manifest;
  utterance: number;
  firstFrame: number;
  frames: number;
  phones?: PhoneTrack;
}

export interface ClipChoice {
  seconds: number;
  seed: number;
  /** Take only the middle of an utterance, this long, so that a short sample has many voices. */
  excerptSeconds?: number;
  /** Take only the utterances that these cover. */
  alignments?: Alignments;
  accept?: (utterance: number) => boolean;
}

/** For work too short to report on. */
export const UNWATCHED: Monitor = { report: () => {}, signal: new AbortController().signal };

/** Utterances in a seeded order until they last `seconds`, each cut into clips that the encoder takes whole. */
export function chooseClips(manifest: Manifest, choice: ClipChoice): Clip[] {
  const { seconds, seed, excerptSeconds = Number.POSITIVE_INFINITY, alignments, accept } = choice;
  const longest = frameCount(MAX_WINDOW_SAMPLES);
  const nameFor = alignments?.namesAmong(namesIn(manifest));
  const clips: Clip[] = [];
  let wanted = seconds * FRAMES_PER_SECOND;
  for (const utterance of new Random(seed, 'evaluation').shuffle(indicesBelow(manifest.size))) {
    if (wanted <= 0) break;
    if (accept?.(utterance) === false) continue;
    const whole = frameCount(manifest.lengths[utterance]);
    const name = nameFor?.(manifest.name(utterance));
    if (alignments && name === undefined) continue;
    const track = alignments && trackOf(manifest, utterance, name as string, alignments);
    const length = Math.min(whole, Math.round(excerptSeconds * FRAMES_PER_SECOND));
    const start = (whole - length) >> 1;
    for (let done = 0; done < length && wanted > 0; done += longest) {
      const [firstFrame, frames] = [start + done, Math.min(longest, length - done)];
      const phones = track && excerpt(track, 2 * firstFrame, frames);
      if (phones?.length === 0) continue;
      clips.push({ manifest, utterance, firstFrame, frames, phones });
      wanted -= frames;
    }
  }
  return clips;
}

export function* namesIn(manifest: Manifest): Generator<string> {
  for (let utterance = 0; utterance < manifest.size; utterance++) yield manifest.name(utterance);
}

/** Alignments are of whole recordings, and an utterance may be a segment of one. */
function trackOf(manifest: Manifest, utterance: number, name: string, alignments: Alignments): PhoneTrack {
  const { offset, samples } = manifest.span(utterance);
  if (offset === 0) return alignments.trackOfLength(name, samples / SAMPLE_RATE, !manifest.isWhole(utterance));
  return excerpt(
    alignments.track(name),
    Math.round((offset * PHONE_STEPS_PER_SECOND) / SAMPLE_RATE),
    frameCount(samples),
  );
}

export function noneAligned(manifest: Manifest, alignments: Alignments, files: string): PretrainError {
  return new PretrainError(
    `${alignments.source} covers none of the ${files}. It has names such as "${alignments.firstName}", and they have ` +
      `names such as "${manifest.name(0)}". Name each alignment after its audio file.`,
  );
}

export function framesOf(clips: readonly Pick<Clip, 'frames'>[]): number {
  return clips.reduce((frames, clip) => frames + clip.frames, 0);
}

export function secondsOf(clips: readonly Pick<Clip, 'frames'>[]): number {
  return framesOf(clips) / FRAMES_PER_SECOND;
}

export function readClip({ manifest, utterance, firstFrame, frames }: Clip): Promise<Float32Array> {
  const part = { offset: firstFrame * FRAME_HOP, samples: (frames - 1) * FRAME_HOP + FRAME_WINDOW };
  return readSpan(spanOf(manifest, utterance, part));
}

/** The audio of each clip in turn, less the files that have gone bad. */
export async function* readClips(
  clips: readonly Clip[],
  task: string,
  monitor: Monitor,
): AsyncGenerator<{ clip: Clip; samples: Float32Array }> {
  const badFiles = new Map(clips.map(({ manifest }) => [manifest, new BadFiles(manifest, monitor)]));
  let read = 0;
  for (const [done, clip] of clips.entries()) {
    await stopIfAsked(monitor);
    monitor.report({ type: 'progress', task, done, total: clips.length, unit: 'clips' });
    const failures = badFiles.get(clip.manifest) as BadFiles;
    const samples = await readClip(clip).catch((error) => {
      if (!(error instanceof BadAudioError)) throw error;
      failures.failed(clip.utterance, error.message);
      if (read === 0 && done === clips.length - 1) throw failures.corpusLost();
    });
    if (!samples) continue;
    failures.succeeded();
    read++;
    yield { clip, samples };
  }
  monitor.report({ type: 'progress', task, done: clips.length, total: clips.length, unit: 'clips' });
}
