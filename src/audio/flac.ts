// FLAC streams. The decoder is our own because training reads a window of each file, which takes seeking, and needs
// over a thousand seconds of audio a second from each core.
import type { AudioFile, Block, Seekable } from './audio-file.js';
import {
  decodeFrame,
  type FrameHeader,
  LONGEST_HEADER,
  PADDING_BYTES,
  readFrameHeader,
  type StreamInfo,
} from './flac-frame.js';

/** A frame's first byte in the file, and its first sample. */
interface Point {
  byte: number;
  sample: number;
}

const READ_BYTES = 1 << 16;
const PROBE_BYTES = 1 << 14;
const LARGEST_FRAME = 1 << 24;

/** The stream whose marker is at `start`. Undefined for the rare kinds that are left to ffmpeg. */
export function openFlac(file: AudioFile, start: number): Seekable | undefined {
  const head = file.header(start, 42);
  if ((head[4] & 0x7f) !== 0) throw file.bad('damaged: it does not start with a STREAMINFO block');
  const info: StreamInfo = {
    largestBlock: head.readUInt16BE(10),
    rate: head.readUIntBE(18, 3) >> 4,
    channels: ((head[20] >> 1) & 7) + 1,
    bits: ((head.readUInt16BE(20) >> 4) & 31) + 1,
    length: (head[21] & 15) * 2 ** 32 + head.readUInt32BE(22),
  };
  if (info.bits > 24) return undefined;
  let firstFrame = start + 4;
  for (let last = false; !last; ) {
    const block = file.header(firstFrame, 4);
    last = block[0] >= 0x80;
    firstFrame += 4 + block.readUIntBE(1, 3);
  }
  // Frames that count themselves, not their samples, can be placed only if all have the declared size.
  const first = readFrameHeader(file.bytes(firstFrame, LONGEST_HEADER), 0, info);
  const numbered = file.bytes(firstFrame, 2)[1] === 0xf8 && first?.count !== info.length;
  if (first && numbered && head.readUInt16BE(8) !== info.largestBlock) return undefined;
  return new FlacStream(file, info, firstFrame, first?.firstSample ?? 0);
}

class FlacStream implements Seekable {
  readonly rate: number;
  readonly channels: number;
  readonly length: number;
  private readonly integers: Int32Array[];
  private buffer: Buffer = Buffer.alloc(0);
  private bufferStart = 0;
  private bufferLength = 0;

  constructor(
    private readonly file: AudioFile,
    private readonly info: StreamInfo,
    private readonly firstFrame: number,
    /** What the first frame calls its first sample: not 0 in a stream that was cut from a longer one. */
    private readonly origin: number,
  ) {
    this.rate = info.rate;
    this.channels = info.channels;
    this.integers = Array.from({ length: info.channels }, () => new Int32Array(info.largestBlock));
    this.length = info.length || this.measure();
  }

  *blocks(start: number, end: number): Generator<Block> {
    const scale = 2 ** (1 - this.info.bits);
    const floats = this.integers.map(({ length }) => new Float32Array(length));
    let { byte, sample } = this.seek(start, false);
    for (let first = true; sample < end; first = false) {
      let frame = this.decodeAt(byte);
      if (first && typeof frame === 'string') {
        // Audio can look like a header by chance, so search again, believing only frames that decode.
        ({ byte, sample } = this.seek(start, true));
        frame = this.decodeAt(byte);
      }
      if (frame === 'incomplete') throw this.file.truncated(sample, this.length, this.rate);
      if (frame === 'damaged' || frame.firstSample - this.origin !== sample) {
        throw this.file.bad(`damaged: the frame at ${(sample / this.rate).toFixed(2)} s fails its checks`);
      }
      const [from, to] = [Math.max(0, start - sample), Math.min(frame.count, end - sample)];
      if (from < to) {
        yield { rate: this.rate, channels: floats.map((out, c) => toFloats(this.integers[c], from, to, scale, out)) };
      }
      byte = frame.next;
      sample += frame.count;
    }
    if (end === this.length && this.goesOnAt(byte)) {
      this.file.remark = 'its header declares less than it holds, so its end is not used';
    }
  }

  /** Whether more frames follow, or another stream that was joined to this one. */
  private goesOnAt(byte: number): boolean {
    const bytes = this.file.bytes(byte, LONGEST_HEADER);
    return bytes.toString('latin1', 0, 4) === 'fLaC' || readFrameHeader(bytes, 0, this.info) !== undefined;
  }

  /** A frame that starts at `target` or shortly before, found by interpolation: few files have a fine seek table. */
  private seek(target: number, verify: boolean): Point {
    const { largestBlock } = this.info;
    let low: Point = { byte: this.firstFrame, sample: 0 };
    let high: Point = { byte: this.file.size, sample: this.length };
    for (let round = 0; target - low.sample >= 2 * largestBlock && high.byte - low.byte > 2; round++) {
      // Aim a frame early, as the search runs forwards. Halving now and then bounds the rounds on uneven files.
      const share = round % 3 === 2 ? 0.5 : (target - 1.25 * largestBlock - low.sample) / (high.sample - low.sample);
      const guess = low.byte + Math.max(1, Math.floor(share * (high.byte - low.byte)));
      const found = this.nextFrame(guess, high.byte, verify, low.sample);
      if (found && found.sample <= target) low = found;
      else
        high = {
          byte: guess,
          sample: Math.max(target, Math.min(high.sample, found?.sample ?? Infinity) - largestBlock / 2),
        };
    }
    return low;
  }

  /** The first frame that starts within the given bytes and after sample `after`. */
  private nextFrame(from: number, to: number, verify: boolean, after: number): Point | undefined {
    for (let start = from; start < to; start += PROBE_BYTES) {
      const bytes = this.file.bytes(start, PROBE_BYTES + LONGEST_HEADER);
      const limit = Math.min(PROBE_BYTES, to - start);
      for (let at = bytes.indexOf(0xff); at >= 0 && at < limit; at = bytes.indexOf(0xff, at + 1)) {
        const sample = (readFrameHeader(bytes, at, this.info)?.firstSample ?? -Infinity) - this.origin;
        if (sample > after && !(verify && typeof this.decodeAt(start + at) === 'string')) {
          return { byte: start + at, sample };
        }
      }
    }
    return undefined;
  }

  /** The length of a stream that was written to a pipe, from its last frames. */
  private measure(): number {
    let point: Point | undefined;
    for (let back = READ_BYTES; !point; back *= 4) {
      const from = this.file.size - back;
      point =
        from > this.firstFrame ? this.nextFrame(from, this.file.size, true, 0) : { byte: this.firstFrame, sample: 0 };
    }
    for (let { byte, sample } = point; ; ) {
      if (byte === this.file.size || this.file.bytes(byte, 3).toString('latin1') === 'TAG') return sample;
      const frame = this.decodeAt(byte);
      if (frame === 'incomplete') throw this.file.bad('truncated: it ends inside a frame');
      if (frame === 'damaged') throw this.file.bad('damaged: one of its last frames fails its checks');
      byte = frame.next;
      sample += frame.count;
    }
  }

  /** Decodes one frame into `integers`. */
  private decodeAt(byte: number): (FrameHeader & { next: number }) | 'incomplete' | 'damaged' {
    if (byte + 8 > this.file.size) return 'incomplete';
    // A frame is seldom larger than its samples would be uncompressed.
    for (let wanted = 64 + this.info.largestBlock * this.channels * Math.ceil(this.info.bits / 8); ; wanted *= 4) {
      const reachesEnd = this.load(byte, wanted);
      const start = byte - this.bufferStart;
      const header = readFrameHeader(this.buffer, start, this.info);
      if (!header) return 'damaged';
      const end = decodeFrame(this.buffer, start, this.bufferLength, header, this.info.bits, this.integers);
      if (typeof end === 'number') return { ...header, next: this.bufferStart + end };
      if (end === 'damaged' || reachesEnd) return end;
      if (wanted > LARGEST_FRAME) return 'damaged';
    }
  }

  /** Brings `wanted` bytes from `byte` on into the buffer, and says whether the buffer ends where the file does. */
  private load(byte: number, wanted: number): boolean {
    if (byte < this.bufferStart || Math.min(byte + wanted, this.file.size) > this.bufferStart + this.bufferLength) {
      const size = Math.max(READ_BYTES, 2 * wanted);
      if (this.buffer.length < size + PADDING_BYTES) this.buffer = Buffer.allocUnsafe(size + PADDING_BYTES);
      this.bufferStart = byte;
      this.bufferLength = this.file.readInto(this.buffer.subarray(0, size), byte);
      this.buffer.fill(0, this.bufferLength, this.bufferLength + PADDING_BYTES);
    }
    return this.bufferStart + this.bufferLength >= this.file.size;
  }
}

function toFloats(integers: Int32Array, from: number, to: number, scale: number, out: Float32Array): Float32Array {
  for (let i = from; i < to; i++) out[i] = integers[i] * scale;
  return out.subarray(from, to);
}
