import fs from 'node:fs';
import { dirname, resolve } from 'node:path';
import { BadAudioError } from '../../audio/audio-file.js';
import { headerOf, type Recording } from '../../audio/decode.js';
import { probeSeconds } from '../../audio/ffmpeg.js';
import { ignoring, PretrainError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatBytes } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { type StoredAudio, withAudio } from '../sources/stored-audio.js';
import { unpack } from '../sources/unpack.js';

const COPY_BYTES_PER_SECOND = 2 * SAMPLE_RATE;
/** AMR's lowest rate, 4.75 kbit/s: no codec in use packs speech much tighter. */
const FEWEST_BYTES_PER_SECOND = 594;
const FILES_ESTIMATED = 1000;
const PACKED_ESTIMATED = 32;
const FILES_PROBED = 8;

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

/** Says how much disk the copies take, and refuses before the first if they would not fit. It judges by a sample. */
export async function checkRoomForCopies(
  count: number,
  audioOf: (index: number) => StoredAudio,
  cacheDir: string,
  monitor: Monitor,
): Promise<void> {
  const [plain, early]: number[][] = [[], []];
  for (let i = 0; i < count; i++) {
    const { packed } = audioOf(i);
    if (!packed) plain.push(i);
    // Only the first members of an archive are quick to reach.
    else if (early.length < PACKED_ESTIMATED || packed.index < 4) early.push(i);
  }
  const estimator = new Estimator();
  let seconds = 0;
  for (const [places, most, total] of [
    [plain, FILES_ESTIMATED, plain.length],
    [early, 2 * PACKED_ESTIMATED, count - plain.length],
  ] as const) {
    const sample = spreadOver(places.length, most);
    for (const at of sample) {
      const own = await estimator.secondsToCopy(audioOf(places[at])).catch(ignoring(BadAudioError));
      seconds += ((own ?? 0) * total) / sample.length;
      await stopIfAsked(monitor);
    }
  }
  const [needed, free] = [seconds * COPY_BYTES_PER_SECOND, freeBytes(cacheDir)];
  const message = `Copying the audio as 16 kHz mono needs about ${formatBytes(needed)} in ${cacheDir}, and ${formatBytes(free)} is free.`;
  if (needed > free) throw new PretrainError(`${message} Free some space, or put --exp-dir on a larger disk.`);
  if (needed > 0) monitor.report({ type: 'note', message });
}

class Estimator {
  /** ffprobe is slow, so the first few files that need it stand for the others, by their sizes. */
  private readonly probed = { files: 0, seconds: 0, bytes: 0 };

  async secondsToCopy(audio: StoredAudio): Promise<number> {
    return withAudio(audio, await unpack(audio), async (place) => {
      const recording = headerOf(place);
      return recording.usableInPlace && !audio.packed ? 0 : this.secondsOf(recording);
    });
  }

  private async secondsOf({ seekable, sequential, container, file }: Recording): Promise<number> {
    if (seekable) return seekable.length / seekable.rate;
    // A stream that was recorded midway has a clock that starts late, so its size bounds the estimate.
    if (sequential) return Math.min(file.size / FEWEST_BYTES_PER_SECOND, sequential.seconds);
    const { probed } = this;
    if (probed.files++ < FILES_PROBED) {
      probed.seconds += (await probeSeconds(file.place, container)) ?? 0;
      probed.bytes += file.size;
    }
    return (file.size * probed.seconds) / probed.bytes;
  }
}
