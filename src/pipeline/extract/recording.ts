// What `extract` knows of a recording without decoding it: roughly how long it is, and whether it is one seen before.

import { createHash } from 'node:crypto';
import { basename, resolve } from 'node:path';
import { AudioFile, type AudioPlace, BadAudioError } from '../../audio/audio-file.js';
import { TO_THE_END } from '../../data/sources/source.js';
import { fingerprintOf } from '../../support/digest.js';
import { UsageError, unless } from '../../support/errors.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { statOf } from '../../support/paths.js';
import type { AudioInput } from '../inference/audio-inputs.js';

/** Of FLAC at 16 kHz. MP3 has about half as many, and WAV two to ten times as many. */
const BYTES_PER_SECOND = 18_000;
/** A guess, for a recording in a compressed archive, which tells no size. */
const PACKED_SECONDS = 10;
const MAX_NAME_BYTES = 255;

export interface Recording {
  input: AudioInput;
  name: string;
  /** Among the call's recordings. */
  position: number;
  /** In the order of the work, which takes the segments of each recording together. */
  turn?: number;
  /** An estimate. */
  seconds: number;
  /** Of its place, size and time of change. While that stays, its content need not be looked at. */
  stamp: string;
  /** Of its bytes, once `Digests` has read them. */
  digest?: string;
  /** Why it cannot be written. */
  problem?: string;
}

/** A recording that is named twice is done once. Two with one name are refused. `fileOf` is absent for shards. */
export function recordingsOf(inputs: Iterable<AudioInput>, fileOf?: (name: string) => string): Recording[] {
  const recordings = new Map<string, Recording>();
  for (const input of inputs) {
    const { name } = input;
    const { size = 0, mtimeMs } = statOf(input.file) ?? {};
    const stamp = fingerprintOf(JSON.stringify([resolve(input.file), size, mtimeMs, input.member, ...partOf(input)]));
    const other = recordings.get(name);
    if (other?.stamp === stamp) continue;
    if (other) {
      throw new UsageError(
        `${other.input.path} and ${input.path} would both be written to ${fileOf?.(name) ?? `a row named ${name}`}. ` +
          'Rename one, or name a folder that holds both: its subfolders are kept.',
      );
    }
    const recording: Recording = { input, name, position: recordings.size, seconds: secondsOf(input, size), stamp };
    if (fileOf && Buffer.byteLength(basename(fileOf(name))) > MAX_NAME_BYTES) {
      recording.problem = `its output's name would pass ${MAX_NAME_BYTES} bytes, so it needs a shorter one`;
    }
    recordings.set(name, recording);
  }
  return [...recordings.values()];
}

/** A channel is added only where there is one, so that stored fingerprints hold. */
function partOf({ segment, channel }: AudioInput): unknown[] {
  return channel === undefined ? [segment] : [segment, channel];
}

function secondsOf({ segment, member }: AudioInput, fileSize: number): number {
  if (segment && segment.end !== TO_THE_END) return (segment.end - segment.start) / SAMPLE_RATE;
  return member?.packed ? PACKED_SECONDS : (member?.range?.length ?? fileSize) / BYTES_PER_SECOND;
}

/** Tells recordings by their bytes, so that a corpus may be moved or copied between calls. */
export class Digests {
  /** Of bytes that several recordings share, which would else be read again for each. */
  private readonly shared = new Map<string, string>();

  /** Undefined if the file cannot be read. */
  of(recording: Recording): string | undefined {
    if (recording.digest) return recording.digest;
    const { file, member, segment, channel } = recording.input;
    const place = { path: file, range: member?.range };
    const key = JSON.stringify(place);
    const digest = this.shared.get(key) ?? unless(BadAudioError, () => digestOf(place));
    if (digest === undefined) return undefined;
    if (segment || member?.packed || channel !== undefined) this.shared.set(key, digest);
    recording.digest = fingerprintOf(JSON.stringify([digest, member?.packed, ...partOf(recording.input)]));
    return recording.digest;
  }
}

function digestOf(place: AudioPlace): string {
  const file = new AudioFile(place);
  try {
    const hash = createHash('sha256');
    for (let start = 0; start < file.size; start += 1 << 20) hash.update(file.bytes(start, 1 << 20));
    return hash.digest('hex');
  } finally {
    file.close();
  }
}
