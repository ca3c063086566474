// MP3 through mpg123. We find the frames ourselves, since the library neither notices a truncated file nor always
// returns from bytes that are not MP3.
import { formatCount } from '../support/format.js';
import type { AudioFile, Block, Sequential } from './audio-file.js';

interface Frame {
  layer: number;
  rate: number;
  channels: number;
  samples: number;
  bytes: number;
}

const KILOBITS_LAYER_3 = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
const KILOBITS_LAYER_2 = [0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384];
const KILOBITS_LOW_RATES = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];
const SMALLEST_FRAME = 24;
const READ_BYTES = 1 << 16;
/** Room for the frames that confirm a frame. */
const LOOKAHEAD_BYTES = 1 << 13;
/** What lies between the frames of files that were joined. */
const TAG = /^(ID3|TAG|APETAGEX|LYRICS)/;
/** With more breaks than these allow, the frames lie in the packets of some container, and decode to noise. */
const [FEW_BREAKS, FRAMES_PER_BREAK] = [3, 100];

function frameAt(bytes: Buffer, at: number): Frame | undefined {
  if (at + 4 > bytes.length || bytes[at] !== 0xff || bytes[at + 1] < 0xe0) return undefined;
  const version = (bytes[at + 1] >> 3) & 3;
  const layer = 4 - ((bytes[at + 1] >> 1) & 3);
  const rate = [44100, 48000, 32000][(bytes[at + 2] >> 2) & 3] / [4, Number.NaN, 2, 1][version];
  const table = version !== 3 ? KILOBITS_LOW_RATES : layer === 3 ? KILOBITS_LAYER_3 : KILOBITS_LAYER_2;
  const kilobits = table[bytes[at + 2] >> 4];
  if (!rate || !kilobits || (layer !== 2 && layer !== 3)) return undefined;
  const samples = layer === 3 && version !== 3 ? 576 : 1152;
  const size = Math.floor((125 * samples * kilobits) / rate) + ((bytes[at + 2] >> 1) & 1);
  return { layer, rate, channels: bytes[at + 3] >> 6 === 3 ? 1 : 2, samples, bytes: size };
}

/** Two bytes make a header by chance, so it takes four frames in a row, or fewer that end with the bytes. */
function startsRun(bytes: Buffer, start: number): boolean {
  const first = frameAt(bytes, start);
  if (!first) return false;
  for (let at = start, count = 0; count < 4; count++) {
    if (at === bytes.length && count > 1) return true;
    const frame = frameAt(bytes, at);
    if (frame?.rate !== first.rate || frame.layer !== first.layer) return false;
    at += frame.bytes;
  }
  return true;
}

/** Where MPEG audio starts in `bytes`, or −1. */
export function findMp3(bytes: Buffer): number {
  let at = bytes.indexOf(0xff);
  while (at >= 0 && !startsRun(bytes, at)) at = bytes.indexOf(0xff, at + 1);
  return at;
}

/** The first frame, and the number of frames that its Xing header promises, if it has one. */
function describe(file: AudioFile, start: number): Frame & { declared?: number } {
  const head = file.bytes(start, 64);
  const frame = frameAt(head, 0) as Frame;
  const tag = head.toString('latin1', 0, 44).search(/Xing|Info/);
  const counted = tag > 0 && tag + 12 <= head.length && head[tag + 7] & 1;
  return counted ? { ...frame, declared: head.readUInt32BE(tag + 8) } : frame;
}

export function openMp3(file: AudioFile, start: number): Sequential {
  const { declared, bytes, samples, rate } = describe(file, start);
  const frames = Math.min(declared || (file.size - start) / bytes, file.size / SMALLEST_FRAME);
  return { seconds: (frames * samples) / rate, blocks: () => decodeMp3(file, start) };
}

/** Runs of whole frames of one rate, without the tags and junk between them. */
function* runsOf(file: AudioFile, start: number): Generator<{ frames: Buffer[]; rate: number }> {
  let rate = 0;
  let inStep = false;
  let [count, breaks, afterJunk] = [0, 0, false];
  for (let position = start; position < file.size; ) {
    const bytes = file.bytes(position, READ_BYTES + LOOKAHEAD_BYTES);
    const frames: Buffer[] = [];
    let at = 0;
    while (at < Math.min(READ_BYTES, bytes.length)) {
      const frame = frameAt(bytes, at);
      const wasInStep = inStep;
      inStep = !!frame && at + frame.bytes <= bytes.length && ((inStep && frame.rate === rate) || startsRun(bytes, at));
      if (wasInStep && !inStep) afterJunk = !TAG.test(bytes.toString('latin1', at, at + 8));
      if (frame && inStep) {
        if (afterJunk) breaks++;
        afterJunk = false;
        if (frame.rate !== rate && frames.length > 0) break;
        rate = frame.rate;
        frames.push(bytes.subarray(at, at + frame.bytes));
      }
      at += frame && inStep ? frame.bytes : 1;
    }
    count += frames.length;
    if (frames.length > 0) yield { frames, rate };
    position += at || file.size;
  }
  if (breaks > FEW_BREAKS + count / FRAMES_PER_BREAK) {
    throw file.bad('damaged, or in an unknown container: other bytes keep breaking its MP3 frames. Convert it to WAV');
  }
  if (breaks > 0) file.remark = `it is damaged in ${formatCount(breaks, 'place')}, where audio may be missing`;
}

async function* decodeMp3(file: AudioFile, start: number): AsyncGenerator<Block> {
  const first = describe(file, start);
  const { MPEGDecoder } = await import('mpg123-decoder');
  const decoder = new MPEGDecoder();
  await decoder.ready;
  try {
    let count = 0;
    for (const { frames, rate } of runsOf(file, start)) {
      const { channelData, samplesDecoded, errors } = decoder.decode(Buffer.concat(frames));
      if (errors.length > 0) throw file.bad(`damaged: the MP3 decoder says "${errors[0].message}"`);
      count += frames.length;
      // The library gives a mono stream as two equal channels.
      if (samplesDecoded > 0) yield { rate, channels: channelData.slice(0, first.channels) };
    }
    // Encoders differ on whether the header's own frame counts.
    if (first.declared && count < first.declared - 1) {
      throw file.truncated(count * first.samples, first.declared * first.samples, first.rate);
    }
  } finally {
    decoder.free();
  }
}
