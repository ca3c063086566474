// Uncompressed samples, as WAV, AIFF and SPHERE files hold them.
import wavDecoder from 'wav-decoder';
import type { AudioFile, Block, Seekable } from './audio-file.js';
import { WAV_HEADER_BYTES, wavHeader } from './wav-writer.js';

export interface PcmLayout {
  rate: number;
  channels: number;
  encoding: 'signed' | 'unsigned' | 'float' | 'mu-law' | 'a-law';
  /** Bytes that one sample of one channel takes. */
  width: number;
  bigEndian: boolean;
  /** Where the samples start in the file. */
  start: number;
  /** Samples in each channel. Absent if they run to the end of the file. */
  length?: number;
}

const BLOCK_BYTES = 1 << 17;
/** A writer that miscounts is out by a sample or by a plain header. */
const MISCOUNTED_BYTES = 64;
/** A program that streams cannot know the size, and declares one that it does not expect to reach. */
const GUESSED_BYTES = 1e9;
const NOTABLE_SECONDS = 0.1;

/** Whether samples were lost from a file that declares `size` bytes of them, or only its header is wrong. */
export function isCutShort(file: AudioFile, start: number, size: number): boolean {
  const countsHeader = Math.abs(size - file.size) <= MISCOUNTED_BYTES;
  if (start + size - file.size <= MISCOUNTED_BYTES || countsHeader) return false;
  if (size < GUESSED_BYTES) return true;
  file.remark = 'its header declares more than it holds: it was streamed, or else cut short';
  return false;
}

/** Padding, a tag, or a chunk that fits in the file. A RIFF or FORM chunk is another recording, joined to this one. */
function startsMetadata(file: AudioFile, position: number): boolean {
  const bytes = file.bytes(position, 4096);
  const at = bytes.findIndex((byte) => byte !== 0);
  const text = bytes.toString('latin1', at, at + 8);
  if (at < 0 || /^(ID3|TAG|APETAGEX)/.test(text)) return true;
  if (!/^(?!RIFF|FORM)[\w ]{4}.{4}/s.test(text)) return false;
  return Math.min(bytes.readUInt32LE(at + 4), bytes.readUInt32BE(at + 4)) <= file.size - position;
}

export function openPcm(file: AudioFile, layout: PcmLayout): Seekable {
  const { rate, channels, width, encoding } = layout;
  const widths = { signed: [1, 2, 3, 4, 5, 6, 7, 8], float: [4, 8], unsigned: [1], 'mu-law': [1], 'a-law': [1] };
  if (!(Number.isInteger(channels) && channels >= 1 && channels <= 1024 && widths[encoding].includes(width))) {
    throw file.bad(`damaged: its header declares ${channels} channels of ${8 * width}-bit samples`);
  }
  const stride = channels * width;
  const present = Math.max(0, Math.floor((file.size - layout.start) / stride));
  const declared = layout.length ?? present;
  const length = Math.min(declared, present);
  if (isCutShort(file, layout.start, declared * stride)) throw file.truncated(present, declared, rate);
  const beyond = (present - length) / rate;
  if (beyond >= NOTABLE_SECONDS && !startsMetadata(file, layout.start + length * stride)) {
    file.remark = `its header declares less than it holds, so its last ${beyond.toFixed(2)} s are not used`;
  }

  function* blocks(start: number, end: number): Generator<Block> {
    const step = Math.ceil(BLOCK_BYTES / stride);
    for (let at = start; at < end; at += step) {
      const count = Math.min(step, end - at);
      const wav = Buffer.alloc(WAV_HEADER_BYTES + count * stride);
      const got = file.readInto(wav.subarray(WAV_HEADER_BYTES), layout.start + at * stride);
      if (got < count * stride) throw file.truncated(at + got / stride, length, rate);
      yield { rate, channels: decodeBlock(wav, count, layout) };
    }
  }
  return { rate, channels, length, blocks };
}

/** `wav` is room for a header, then the samples: wav-decoder takes only whole, plain files. */
function decodeBlock(wav: Buffer<ArrayBuffer>, count: number, layout: PcmLayout): Float32Array[] {
  const { channels, width, encoding, bigEndian } = layout;
  const data = wav.subarray(WAV_HEADER_BYTES);
  // wav-decoder scales 8-bit samples unlike other readers, and gives the lowest 24-bit value the wrong sign.
  if (encoding === 'float' || width === 2 || width === 4) {
    if (bigEndian) data[width === 2 ? 'swap16' : width === 4 ? 'swap32' : 'swap64']();
    wav.set(wavHeader(layout, count));
    return wavDecoder.decode.sync(wav.buffer, { symmetric: true }).channelData;
  }
  const sampleAt = sampleReader(data, layout);
  return Array.from({ length: channels }, (_, channel) => {
    const samples = new Float32Array(count);
    for (let i = 0; i < count; i++) samples[i] = sampleAt((i * channels + channel) * width);
    return samples;
  });
}

function sampleReader(data: Buffer, { encoding, width, bigEndian }: PcmLayout): (position: number) => number {
  if (encoding === 'unsigned') return (at) => (data[at] - 128) / 128;
  if (encoding === 'mu-law') return (at) => expandMuLaw(data[at]) / 32768;
  if (encoding === 'a-law') return (at) => expandALaw(data[at]) / 32768;
  // Six bytes are all that Buffer reads as a number, so the rest of a wider sample is added as a fraction.
  const high = Math.min(width, 6);
  const low = width - high;
  const [scale, lowScale] = [2 ** (1 - 8 * high), 2 ** (-8 * low)];
  return bigEndian
    ? (at) => (data.readIntBE(at, high) + (low && data.readUIntBE(at + high, low) * lowScale)) * scale
    : (at) => (data.readIntLE(at + low, high) + (low && data.readUIntLE(at, low) * lowScale)) * scale;
}

/** ITU-T G.711: a sign, a three-bit exponent and a four-bit mantissa, inverted. */
function expandMuLaw(byte: number): number {
  const magnitude = ((((~byte & 15) << 3) + 132) << ((~byte >> 4) & 7)) - 132;
  return byte & 0x80 ? magnitude : 0 - magnitude;
}

/** ITU-T G.711: the same fields, with every other bit inverted. */
function expandALaw(byte: number): number {
  const exponent = ((byte ^ 0x55) >> 4) & 7;
  const mantissa = (((byte ^ 0x55) & 15) << 4) + 8;
  const magnitude = exponent === 0 ? mantissa : (mantissa + 256) << (exponent - 1);
  return byte & 0x80 ? magnitude : -magnitude;
}
