// Where the samples lie in WAV, AIFF and SPHERE files. A compressed file has no layout here, and goes to ffmpeg.
import { FRAME_WINDOW } from '../support/frames.js';
import type { AudioFile } from './audio-file.js';
import { isCutShort, type PcmLayout } from './pcm.js';

interface Chunk {
  id: string;
  start: number;
  size: number;
}

/** A real file has a handful. The limit ends the search in one that is all zeros. */
const MOST_CHUNKS = 1000;

function* chunksOf(file: AudioFile, bigEndian: boolean): Generator<Chunk> {
  for (let at = 12, count = 0; at + 8 <= file.size && count < MOST_CHUNKS; count++) {
    const header = file.header(at, 8);
    const size = bigEndian ? header.readUInt32BE(4) : header.readUInt32LE(4);
    yield { id: header.toString('latin1', 0, 4), start: at + 8, size };
    at += 8 + size;
    // An odd chunk is padded with a zero, which some writers forget.
    if (size % 2 === 1 && file.bytes(at, 1)[0] === 0) at++;
  }
}

const WAV_ENCODINGS: Record<number, PcmLayout['encoding']> = { 1: 'signed', 3: 'float', 6: 'a-law', 7: 'mu-law' };
const WAV_EXTENSIBLE = 0xfffe;

export function wavLayout(file: AudioFile): PcmLayout | undefined {
  const bigEndian = file.header(0, 4).toString('latin1') === 'RIFX';
  let format: Chunk | undefined;
  let data: Chunk | undefined;
  let largeSize: number | undefined;
  for (const chunk of chunksOf(file, bigEndian)) {
    if (chunk.id === 'fmt ') format = chunk;
    if (chunk.id === 'data') data = chunk;
    if (chunk.id === 'ds64') largeSize = Number(file.header(chunk.start, 16).readBigUInt64LE(8));
    if (format && data) break;
  }
  if (!format || !data) throw file.bad(`truncated or damaged: it has no ${format ? 'data' : 'format'} chunk`);

  const fields = file.header(format.start, format.size >= 26 ? 26 : 16);
  const field = (at: number, size: number): number => fields[bigEndian ? 'readUIntBE' : 'readUIntLE'](at, size);
  const extensible = field(0, 2) === WAV_EXTENSIBLE && fields.length === 26;
  const tag = extensible
    ? file.header(format.start + 24, 4)[bigEndian ? 'readUInt32BE' : 'readUInt32LE']()
    : field(0, 2);
  const size = largeSize || (isPlaceholder(file, data) ? undefined : unwrappedSize(file, data));
  const encoding = WAV_ENCODINGS[tag];
  if (!encoding) {
    if (size && isCutShort(file, data.start, size)) throw file.bad('truncated: it is shorter than its header declares');
    return undefined;
  }
  const channels = field(2, 2);
  const width = Math.ceil(field(14, 2) / 8);
  // Such a header is written for floats, and for integers at either end of the four bytes. Read as packed samples, as
  // libsndfile reads a very short one, each of them is noise. A file under one frame is left out for its length.
  if (width === 3 && field(12, 2) === 4 * channels && file.size - data.start >= 3 * channels * FRAME_WINDOW) {
    throw file.bad('damaged: its header declares 24-bit samples of 4 bytes each, and not how they lie in those');
  }
  return {
    rate: field(4, 4),
    channels,
    encoding: encoding === 'signed' && width === 1 ? 'unsigned' : encoding,
    width,
    bigEndian,
    start: data.start,
    length: size === undefined ? undefined : Math.floor(size / (channels * width)),
  };
}

/** A recorder that goes on past 4 GiB may keep only the low 32 bits of the size. */
function unwrappedSize(file: AudioFile, { start, size }: Chunk): number {
  return size + 2 ** 32 * Math.max(0, Math.floor((file.size - start - size) / 2 ** 32));
}

/** A program that writes to a pipe, or is killed, leaves zero or a number near 2³¹ or 2³² for the size. */
function isPlaceholder(file: AudioFile, { start, size }: Chunk): boolean {
  if (size === 0) return !/^(LIST|id3 |ID3 )/.test(file.bytes(start, 4).toString('latin1'));
  return size >= 0xffffff00 || (size >= 0x7fff0000 && size <= 0x80000000 && start + size > file.size);
}

const AIFF_ENCODINGS: Record<string, Partial<PcmLayout>> = {
  none: {},
  twos: {},
  sowt: { bigEndian: false },
  'raw ': { encoding: 'unsigned' },
  fl32: { encoding: 'float', width: 4 },
  fl64: { encoding: 'float', width: 8 },
  ulaw: { encoding: 'mu-law', width: 1 },
  alaw: { encoding: 'a-law', width: 1 },
};

export function aiffLayout(file: AudioFile): PcmLayout | undefined {
  const chunks = [...chunksOf(file, true)];
  const [common, sound] = ['COMM', 'SSND'].map((id) => chunks.find((chunk) => chunk.id === id));
  if (!common || !sound) throw file.bad(`truncated or damaged: it has no ${common ? 'sound' : 'format'} chunk`);
  const compressed = file.header(8, 4).toString('latin1') === 'AIFC';
  const fields = file.header(common.start, compressed ? 22 : 18);
  const compression = compressed ? fields.toString('latin1', 18).toLowerCase() : 'none';
  if (!Object.hasOwn(AIFF_ENCODINGS, compression)) return undefined;
  return {
    // The rate is an 80-bit float: a biased exponent, then a mantissa with its leading one.
    rate: Math.round(fields.readUInt32BE(10) * 2 ** (fields.readUInt16BE(8) - 16383 - 31)),
    channels: fields.readUInt16BE(0),
    encoding: 'signed',
    width: Math.ceil(fields.readUInt16BE(6) / 8),
    bigEndian: true,
    start: sound.start + 8 + file.header(sound.start, 4).readUInt32BE(),
    length: fields.readUInt32BE(2) || undefined,
    ...AIFF_ENCODINGS[compression],
  };
}

const SPHERE_ENCODINGS = new Map<string, PcmLayout['encoding']>([
  ['pcm', 'signed'],
  ['ulaw', 'mu-law'],
  ['mu-law', 'mu-law'],
  ['alaw', 'a-law'],
]);

export function sphereLayout(file: AudioFile): PcmLayout | undefined {
  const start = Number(file.header(8, 8).toString('latin1'));
  if (!Number.isInteger(start) || start < 16) throw file.bad('damaged: its header does not give its own size');
  const lines = file.header(0, start).toString('latin1').split('end_head')[0].split('\n');
  const fields = new Map(lines.map((line) => line.trim().split(/\s+/)).map(([name, , value]) => [name, value]));
  const order = fields.get('sample_byte_format') ?? '';
  const coding = order.startsWith('shortpack') ? order : (fields.get('sample_coding') ?? 'pcm');
  if (coding.startsWith('pcm,embedded-shorten')) return undefined;
  const encoding = SPHERE_ENCODINGS.get(coding);
  if (!encoding) {
    throw file.bad(`unsupported: its coding is ${coding.slice(0, 40)}. Convert it to WAV, as with sph2pipe -p -f wav`);
  }
  const channels = Number(fields.get('channel_count') ?? 1);
  const width = Number(fields.get('sample_n_bytes') ?? (encoding === 'signed' ? 2 : 1));
  // Some writers count the samples of all channels together.
  const count = Number(fields.get('sample_count'));
  const length = start + count * width === file.size ? count / channels : count;
  return {
    rate: Math.round(Number(fields.get('sample_rate') ?? 0)) || 0,
    channels,
    encoding,
    width,
    bigEndian: /^(10|210|3210)$/.test(order),
    start,
    length: Number.isInteger(length) && length > 0 ? length : undefined,
  };
}
