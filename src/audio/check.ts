// Decodes a file from end to end, once, so that labelling and training meet no surprise in it.
import fs from 'node:fs';
import { formatCount } from '../support/format.js';
import { FRAME_WINDOW } from '../support/frames.js';
import type { AudioFile, AudioPlace } from './audio-file.js';
import { Recording } from './decode.js';
import { writeWav } from './wav-writer.js';

export interface Findings {
  /** At 16 kHz. */
  samples: number;
  silentSamples: number;
  checksum: number;
  copied: boolean;
  /** What the user should know of a recording that is used all the same. */
  remark?: string;
}

/** −60 dB of full scale, over 25 ms. */
const SILENT_VARIANCE = 1e-6;

/** A copy has 16 bits, unless they would lose the signal: floats on another scale, or very quiet 24-bit audio. */
const INTEGER_PEAKS = { lowest: 2 ** -8, highest: 2 };

/** Writes a 16 kHz mono WAV file to `copy` if the original cannot be read in place. Throws BadAudioError. */
export async function checkAudio(place: string | AudioPlace, copy: string, alwaysCopy: boolean): Promise<Findings> {
  const recording = new Recording(place);
  try {
    const copied = alwaysCopy || !recording.usableInPlace;
    const meter = await recording.convert(async (blocks) => {
      const meter = new Meter();
      if (copied) await writeWav(copy, measured(blocks, meter, recording.file));
      else for await (const _ of measured(blocks, meter, recording.file));
      return meter;
    });
    if (copied && meter.peak > 0 && (meter.peak < INTEGER_PEAKS.lowest || meter.peak > INTEGER_PEAKS.highest)) {
      fs.rmSync(copy);
      await writeWav(copy, recording.converted(), 'float');
    }
    const [{ samples, silentSamples, hash }, { remark }] = [meter, recording];
    return { samples, silentSamples, checksum: hash >>> 0, copied, ...(remark && { remark }) };
  } finally {
    recording.close();
  }
}

/** The length and the checksum that `checkAudio` would find. `onBlock` may throw to stop. */
export async function measureAudio(
  place: AudioPlace,
  onBlock?: () => Promise<void>,
): Promise<{ samples: number; checksum: number }> {
  const recording = new Recording(place);
  try {
    return await recording.convert(async (blocks) => {
      const meter = new Meter();
      for await (const block of blocks) {
        meter.add(block);
        await onBlock?.();
      }
      return { samples: meter.samples, checksum: meter.hash >>> 0 };
    });
  } finally {
    recording.close();
  }
}

async function* measured(
  blocks: AsyncIterable<Float32Array>,
  meter: Meter,
  file: AudioFile,
): AsyncGenerator<Float32Array> {
  for await (const block of blocks) yield meter.add(block);
  if (meter.samples >= FRAME_WINDOW) return;
  const length = `${formatCount(meter.samples, 'sample')} at 16 kHz, and one frame takes ${FRAME_WINDOW}`;
  throw file.bad(meter.samples === 0 ? 'empty: it has a header and no samples' : `too short: ${length}`);
}

class Meter {
  samples = 0;
  silentSamples = 0;
  peak = 0;
  /** FNV-1a over the samples as 16-bit integers, which hides the last bits in which two builds of a decoder differ. */
  hash = 0x811c9dc5 | 0;
  private sum = 0;
  private squares = 0;

  add(block: Float32Array): Float32Array {
    for (let at = 0; at < block.length; ) {
      const end = Math.min(block.length, at + FRAME_WINDOW - (this.samples % FRAME_WINDOW));
      this.accumulate(block, at, end);
      this.samples += end - at;
      at = end;
      if (this.samples % FRAME_WINDOW > 0) break;
      // The variance, so that a constant offset is silence too.
      const variance = this.squares / FRAME_WINDOW - (this.sum / FRAME_WINDOW) ** 2;
      if (variance < SILENT_VARIANCE) this.silentSamples += FRAME_WINDOW;
      this.sum = this.squares = 0;
    }
    return block;
  }

  private accumulate(block: Float32Array, from: number, to: number): void {
    let { sum, squares, peak, hash } = this;
    for (let i = from; i < to; i++) {
      const value = block[i];
      sum += value;
      squares += value * value;
      if (Math.abs(value) > peak) peak = Math.abs(value);
      hash = Math.imul(hash ^ (value * 32768), 0x01000193);
    }
    this.sum = sum;
    this.squares = squares;
    this.peak = peak;
    this.hash = hash;
  }
}
