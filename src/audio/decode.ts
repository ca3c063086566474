// From any file to a stream of 16 kHz mono audio.
import { allFinite } from '../support/collections.js';
import { SAMPLE_RATE } from '../support/frames.js';
import { AudioFile, type AudioPlace, type Block, noSuchChannel, type Seekable, type Sequential } from './audio-file.js';
import { type Container, identify } from './containers.js';
import { decodeWithFfmpeg } from './ffmpeg.js';
import { openFlac } from './flac.js';
import { Mixer } from './mixer.js';
import { openMp3 } from './mp3.js';
import { openOpus } from './opus.js';
import { openPcm, type PcmLayout } from './pcm.js';
import { aiffLayout, sphereLayout, wavLayout } from './pcm-headers.js';
import { HIGHEST_RATE, LOWEST_RATE, Resampler } from './resample.js';

/** Keeps every length and offset below 2³¹. */
const LONGEST_HOURS = 36;

const STRETCHES = { count: 16, samples: 2048 };

const LAYOUTS: Record<string, (file: AudioFile) => PcmLayout | undefined> = {
  WAV: wavLayout,
  AIFF: aiffLayout,
  SPHERE: sphereLayout,
};

/** An open audio file. Whatever is wrong with the file itself is thrown as a BadAudioError. */
export class Recording {
  readonly file: AudioFile;
  readonly container: Container;
  /** With neither of these, ffmpeg decodes the file. */
  readonly seekable: Seekable | undefined;
  readonly sequential: Sequential | undefined;
  private readonly mixer = new Mixer();

  constructor(place: string | AudioPlace) {
    this.file = new AudioFile(place);
    try {
      this.container = identify(this.file);
      const { name, start } = this.container;
      // Behind an ID3 tag, these formats are left to ffmpeg.
      const layout = start === 0 ? LAYOUTS[name]?.(this.file) : undefined;
      if (layout) this.seekable = openPcm(this.file, layout);
      else if (name === 'FLAC') this.seekable = openFlac(this.file, start);
      else if (name === 'MP3') this.sequential = openMp3(this.file, start);
      else if (name === 'Ogg') this.sequential = openOpus(this.file, start);
      if (this.seekable) this.checkLimits(this.seekable.rate, this.seekable.length);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Whether training can read the file where it lies, with no converted copy. */
  get usableInPlace(): boolean {
    return this.seekable?.rate === SAMPLE_RATE && this.seekable.channels === 1;
  }

  /** What the user should know of a recording that is used all the same. Complete once it has been converted. */
  get remark(): string | undefined {
    const { alone } = this.mixer;
    const cancelled = alone !== undefined && `its channels cancel each other, so only channel ${alone + 1} is used`;
    return [this.file.remark, cancelled].filter(Boolean).join('; ') || undefined;
  }

  /** The samples as the file has them. A block may be overwritten by the next. */
  blocks(): Iterable<Block> | AsyncIterable<Block> {
    if (this.seekable) return this.seekable.blocks(0, this.seekable.length);
    return this.sequential?.blocks() ?? decodeWithFfmpeg(this.file, this.container);
  }

  /** Gives `use` the converted audio, and gives it anew if its end showed that the channels cancel. */
  async convert<T>(use: (blocks: AsyncIterable<Float32Array>) => Promise<T>): Promise<T> {
    const result = await use(this.converted());
    return this.mixer.reconsider() ? use(this.converted()) : result;
  }

  /** For reading windows, which must all be mixed alike: judges the channels by a few stretches of the whole. */
  sampleChannels(seekable: Seekable): void {
    if (seekable.channels === 1) return;
    const { channel } = this.file.place;
    if (channel !== undefined) {
      this.checkChannel(channel, seekable.channels);
      return;
    }
    const step = Math.max(STRETCHES.samples, Math.ceil(seekable.length / STRETCHES.count));
    for (let start = 0; start < seekable.length; start += step) {
      const end = Math.min(seekable.length, start + STRETCHES.samples);
      for (const { channels } of seekable.blocks(start, end)) this.mixer.mix(channels);
    }
    this.mixer.reconsider();
  }

  /** The samples at 16 kHz, in one channel. A block may be overwritten by the next. */
  async *converted(): AsyncGenerator<Float32Array> {
    const nothing = new Float32Array(0);
    let resampler: Resampler | undefined;
    let length = 0;
    for await (const { rate, channels } of this.blocks()) {
      length += channels[0].length;
      this.checkLimits(rate, length);
      // MP3 files that were joined can change their rate midway.
      if (resampler && resampler.fromRate !== rate) yield resampler.push(nothing, true);
      if (resampler?.fromRate !== rate) resampler = new Resampler(rate);
      yield resampler.push(this.mixDown(channels));
    }
    if (resampler) yield resampler.push(nothing, true);
  }

  /** One channel, which must be finite. */
  mixDown(channels: Float32Array[]): Float32Array {
    const channel = channels.length > 1 ? this.file.place.channel : undefined;
    if (channel !== undefined) this.checkChannel(channel, channels.length);
    const mixed = channel === undefined ? this.mixer.mix(channels) : channels[channel];
    // FLAC holds integers, and is where the time matters.
    if (this.container.name !== 'FLAC' && !allFinite(mixed)) throw this.file.bad('it has NaN or infinite samples');
    return mixed;
  }

  close(): void {
    this.file.close();
  }

  private checkChannel(channel: number, count: number): void {
    if (channel >= count) throw this.file.bad(noSuchChannel(channel, count));
  }

  private checkLimits(rate: number, length: number): void {
    if (!(rate >= LOWEST_RATE && rate <= HIGHEST_RATE)) {
      throw this.file.bad(`its sample rate, ${rate} Hz, is outside ${LOWEST_RATE} to ${HIGHEST_RATE} Hz`);
    }
    if (length > LONGEST_HOURS * 3600 * rate) throw this.file.bad(`too long: over ${LONGEST_HOURS} hours`);
  }
}

/** A recording of which only the header is wanted. It is closed already. */
export function headerOf(place: AudioPlace): Recording {
  const recording = new Recording(place);
  recording.close();
  return recording;
}
