import fs from 'node:fs';
import { dirname, resolve } from 'node:path';
import { BadAudioError } from '../../audio/audio-file.js';
import { Recording } from '../../audio/decode.js';
import { probeSeconds } from '../../audio/ffmpeg.js';
import { PretrainError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatBytes } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';

const COPY_BYTES_PER_SECOND = 2 * SAMPLE_RATE;
/** AMR's lowest rate, 4.75 kbit/s: no codec in use packs speech much tighter. */
const FEWEST_BYTES_PER_SECOND = 594;
const FILES_ESTIMATED = 1000;

/** The free bytes on the disk that holds `folder`, or will. */
export function freeBytes(folder: string): number {
  let existing = resolve(folder);
  while (!fs.existsSync(existing)) existing = dirname(existing);
  const { bavail, bsize, blocks } = fs.statfsSync(existing);
  // Some network file systems report no size at all.
  return blocks === 0 ? Number.POSITIVE_INFINITY : bavail * bsize;
}

/** Up to `most` places below `count`, the first included, spread so that no period in the list hides a kind of file. */
export function spreadOver(count: number, most: number): number[] {
  const step = Math.max(1, count / most);
  const jitter = (i: number): number => ((i * 0.618033988749895) % 1) * (step - 1);
  return Array.from({ length: Math.min(count, most) }, (_, i) => Math.floor(i * step + jitter(i)));
}

/** Refuses before any conversion if the copies would not fit, judging by the headers of a sample of the files. */
export async function checkRoomForCopies(
  count: number,
  pathOf: (index: number) => string,
  cacheDir: string,
  monitor: Monitor,
): Promise<void> {
  const sample = spreadOver(count, FILES_ESTIMATED).map(pathOf);
  const free = freeBytes(cacheDir);
  let needed = 0;
  // A bound is quick to get, and ffprobe is slow, so it is asked only if the bound does not fit.
  for (const probe of [false, true]) {
    needed = 0;
    for (const path of sample) {
      needed += ((await secondsToCopy(path, probe)) * COPY_BYTES_PER_SECOND * count) / sample.length;
      await stopIfAsked(monitor);
    }
    if (needed <= free) return;
  }
  throw new PretrainError(
    `Converting the audio to 16 kHz mono needs about ${formatBytes(needed)} in ${cacheDir}, and ` +
      `${formatBytes(free)} is free. Free some space, or put --exp-dir on a larger disk.`,
  );
}

async function secondsToCopy(path: string, probe: boolean): Promise<number> {
  let recording: Recording | undefined;
  try {
    recording = new Recording(path);
    const { seekable, sequential, container, file } = recording;
    if (seekable) return recording.usableInPlace ? 0 : seekable.length / seekable.rate;
    // A stream that was recorded midway has a clock that starts late, so its size bounds the estimate.
    const most = file.size / FEWEST_BYTES_PER_SECOND;
    if (sequential) return Math.min(most, sequential.seconds);
    return probe ? ((await probeSeconds(path, container)) ?? 0) : most;
  } catch (error) {
    if (error instanceof BadAudioError) return 0;
    throw error;
  } finally {
    recording?.close();
  }
}
