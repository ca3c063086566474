// One frame of a FLAC stream (RFC 9639, section 9).
// Training spends its decoding time here, so the loops keep to 32-bit integers and allocate nothing.

export interface StreamInfo {
  rate: number;
  channels: number;
  bits: number;
  largestBlock: number;
  /** Samples in each channel, or 0 if the encoder did not know. */
  length: number;
}

export interface FrameHeader {
  firstSample: number;
  count: number;
  /** 0 to 7: independent channels. 8, 9 and 10: left and side, side and right, mid and side. */
  assignment: number;
  /** Where the first subframe starts. */
  body: number;
}

/** The reader loads four bytes at a time and checks for the end afterwards, so a buffer needs this much room. */
export const PADDING_BYTES = 16;
export const LONGEST_HEADER = 16;

const RATES = [0, 88200, 176400, 192000, 8000, 16000, 22050, 24000, 32000, 44100, 48000, 96000];
const BITS = [0, 8, 12, -1, 16, 20, 24, 32];

/** The header at `start`, if there is one that belongs to this stream. */
export function readFrameHeader(bytes: Uint8Array, start: number, info: StreamInfo): FrameHeader | undefined {
  if (bytes[start] !== 0xff || (bytes[start + 1] & 0xfe) !== 0xf8) return undefined;
  const sizeCode = bytes[start + 2] >> 4;
  const rateCode = bytes[start + 2] & 15;
  const assignment = bytes[start + 3] >> 4;
  const bits = BITS[(bytes[start + 3] >> 1) & 7] || info.bits;
  const channels = assignment < 8 ? assignment + 1 : 2;
  if (sizeCode === 0 || assignment > 10 || channels !== info.channels || bits !== info.bits) return undefined;
  if (rateCode === 15 || (RATES[rateCode] || info.rate) !== info.rate) return undefined;

  // The frame's number, or its first sample's, is coded like a UTF-8 character.
  let at = start + 4;
  const lead = Math.clz32(~(bytes[at] << 24));
  if (lead === 1 || lead > 7) return undefined;
  let number = bytes[at++] & (0x7f >> lead);
  for (let i = 1; i < lead; i++) number = number * 64 + (bytes[at++] & 63);

  let count = sizeCode === 1 ? 192 : sizeCode < 6 ? 144 << sizeCode : 1 << sizeCode;
  if (sizeCode === 6) count = bytes[at++] + 1;
  if (sizeCode === 7) count = (bytes[at++] << 8) + bytes[at++] + 1;
  if (rateCode >= 12) at += rateCode === 12 ? 1 : 2;
  if (count > info.largestBlock || crc8(bytes, start, at) !== bytes[at]) return undefined;
  return { firstSample: bytes[start + 1] & 1 ? number : number * info.largestBlock, count, assignment, body: at + 1 };
}

/** Thrown through the decoder's loops. It is no Error, since nobody reads its stack. */
class Fault {
  constructor(readonly kind: 'incomplete' | 'damaged') {}
}

/** Decodes the frame at `start` into `channels`, and gives the place after it. `bytes` has padding after `end`. */
export function decodeFrame(
  bytes: Uint8Array,
  start: number,
  end: number,
  header: FrameHeader,
  bits: number,
  channels: Int32Array[],
): number | Fault['kind'] {
  const { assignment, count } = header;
  const reader = new BitReader(bytes, header.body, end);
  try {
    const side = assignment < 8 ? -1 : assignment === 9 ? 0 : 1;
    for (let c = 0; c < channels.length; c++) decodeSubframe(reader, channels[c], count, c === side ? bits + 1 : bits);
    reader.read(-reader.position & 7);
    const checked = reader.position >>> 3;
    if (reader.read(16) !== crc16(bytes, start, checked)) return 'damaged';
    if (assignment >= 8) restoreStereo(channels[0], channels[1], count, assignment);
    return checked + 2;
  } catch (error) {
    if (error instanceof Fault) return error.kind;
    throw error;
  }
}

class BitReader {
  /** In bits, like `limit`. */
  position: number;
  private readonly limit: number;
  private readonly view: DataView;

  constructor(bytes: Uint8Array, start: number, end: number) {
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.position = 8 * start;
    this.limit = 8 * end;
  }

  /** Up to 31 bits. */
  read(count: number): number {
    if (count === 0) return 0;
    if (count > 25) return (this.read(count - 16) << 16) | this.read(16);
    const at = this.position;
    this.position += count;
    if (this.position > this.limit) throw new Fault('incomplete');
    return (this.view.getInt32(at >>> 3) << (at & 7)) >>> (32 - count);
  }

  signed(count: number): number {
    return (this.read(count) << (32 - count)) >> (32 - count);
  }

  unary(): number {
    let zeros = 0;
    while (this.read(1) === 0) zeros++;
    return zeros;
  }

  rice(target: Int32Array, from: number, to: number, parameter: number): void {
    const { view, limit } = this;
    let at = this.position;
    for (let i = from; i < to; i++) {
      if (at > limit) throw new Fault('incomplete');
      // At least 25 bits of the word are real, which nearly always holds a whole code.
      const word = view.getInt32(at >>> 3) << (at & 7);
      const zeros = Math.clz32(word);
      const length = (zeros + 1 + parameter) | 0;
      let folded: number;
      if (length <= 25) {
        folded = ((word >>> (32 - length)) + ((zeros - 1) << parameter)) | 0;
        at = (at + length) | 0;
      } else {
        this.position = at;
        folded = (this.unary() << parameter) | this.read(parameter);
        at = this.position | 0;
      }
      target[i] = (folded >>> 1) ^ -(folded & 1);
    }
    this.position = at;
  }
}

const FIXED_PREDICTORS = [[], [1], [2, -1], [3, -3, 1], [4, -6, 4, -1]];
const coefficients = new Int32Array(32);

function decodeSubframe(reader: BitReader, samples: Int32Array, count: number, storedBits: number): void {
  const type = reader.read(7);
  const wasted = reader.read(1) ? reader.unary() + 1 : 0;
  const bits = storedBits - wasted;
  if (bits < 1) throw new Fault('damaged');
  if (type === 0) samples.fill(reader.signed(bits), 0, count);
  else if (type === 1) for (let i = 0; i < count; i++) samples[i] = reader.signed(bits);
  else if ((type >= 8 && type <= 12) || (type >= 32 && type < 64)) decodePredicted(reader, samples, count, bits, type);
  else throw new Fault('damaged');
  if (wasted > 0) for (let i = 0; i < count; i++) samples[i] <<= wasted;
}

function decodePredicted(reader: BitReader, samples: Int32Array, count: number, bits: number, type: number): void {
  const order = type < 32 ? type - 8 : type - 31;
  if (order > count) throw new Fault('damaged');
  for (let i = 0; i < order; i++) samples[i] = reader.signed(bits);
  let shift = 0;
  coefficients.fill(0);
  if (type < 32) {
    coefficients.set(FIXED_PREDICTORS[order]);
  } else {
    const precision = reader.read(4) + 1;
    shift = reader.signed(5);
    if (precision === 16 || shift < 0) throw new Fault('damaged');
    for (let i = 0; i < order; i++) coefficients[i] = reader.signed(precision);
  }
  decodeResidual(reader, samples, count, order);

  let gain = 0;
  for (let i = 0; i < order; i++) gain += Math.abs(coefficients[i]);
  const fitsInteger = gain * 2 ** (bits - 1) < 2 ** 31;
  const unrolledFrom = fitsInteger && order <= 12 ? Math.min(12, count) : count;
  predictExactly(samples, order, unrolledFrom, order, shift);
  if (unrolledFrom < count) predictUnrolled(samples, count, order > 8, shift);
}

function decodeResidual(reader: BitReader, samples: Int32Array, count: number, order: number): void {
  const parameterBits = 4 + reader.read(2);
  const partitions = 1 << reader.read(4);
  const size = (count / partitions) | 0;
  if (parameterBits > 5 || size * partitions !== count || size < order) throw new Fault('damaged');
  for (let from = order, to = size; to <= count; from = to, to += size) {
    const parameter = reader.read(parameterBits);
    if (parameter < (1 << parameterBits) - 1) {
      reader.rice(samples, from, to, parameter);
    } else {
      const bits = reader.read(5);
      for (let i = from; i < to; i++) samples[i] = reader.signed(bits);
    }
  }
}

/** Adds the prediction to the residual in doubles, which hold any sum that 25-bit samples can make. */
function predictExactly(samples: Int32Array, from: number, to: number, order: number, shift: number): void {
  const scale = 1 / (1 << shift);
  for (let i = from; i < to; i++) {
    let sum = 0;
    for (let j = 0; j < order; j++) sum += coefficients[j] * samples[i - 1 - j];
    samples[i] += Math.floor(sum * scale);
  }
}

/** The same from sample 12 on, several times faster, for the orders and depths that speech corpora have. */
function predictUnrolled(s: Int32Array, count: number, beyondEight: boolean, shift: number): void {
  const { imul } = Math;
  const c = coefficients;
  // biome-ignore format: a table
  const c0 = c[0], c1 = c[1], c2 = c[2], c3 = c[3], c4 = c[4], c5 = c[5], c6 = c[6], c7 = c[7];
  // biome-ignore format: a table
  let s0 = s[11], s1 = s[10], s2 = s[9], s3 = s[8], s4 = s[7], s5 = s[6], s6 = s[5], s7 = s[4];
  for (let i = 12; i < count; i++) {
    let sum = (imul(c7, s7) + imul(c6, s6) + imul(c5, s5) + imul(c4, s4)) | 0;
    if (beyondEight) {
      sum = (sum + imul(c[8], s[i - 9]) + imul(c[9], s[i - 10]) + imul(c[10], s[i - 11]) + imul(c[11], s[i - 12])) | 0;
    }
    sum = (sum + imul(c3, s3) + imul(c2, s2) + imul(c1, s1) + imul(c0, s0)) | 0;
    s7 = s6;
    s6 = s5;
    s5 = s4;
    s4 = s3;
    s3 = s2;
    s2 = s1;
    s1 = s0;
    s0 = (s[i] + (sum >> shift)) | 0;
    s[i] = s0;
  }
}

function restoreStereo(first: Int32Array, second: Int32Array, count: number, assignment: number): void {
  for (let i = 0; i < count; i++) {
    const side = assignment === 9 ? first[i] : second[i];
    if (assignment === 9) first[i] += second[i];
    if (assignment === 10) first[i] += (side + 1) >> 1;
    second[i] = first[i] - side;
  }
}

function crc8(bytes: Uint8Array, start: number, end: number): number {
  let crc = 0;
  for (let i = start; i < end; i++) {
    crc ^= bytes[i];
    for (let bit = 0; bit < 8; bit++) crc = crc & 0x80 ? (crc << 1) ^ 0x107 : crc << 1;
  }
  return crc;
}

/** Entry 256·k + b is the remainder of byte b followed by k zero bytes, so that four bytes go in one step. */
const CRC16 = Uint16Array.from({ length: 1024 }, (_, entry) => {
  let crc = (entry & 255) << 8;
  for (let bit = 0; bit < 8 + 8 * (entry >> 8); bit++) crc = crc & 0x8000 ? (crc << 1) ^ 0x18005 : crc << 1;
  return crc;
});

function crc16(bytes: Uint8Array, start: number, end: number): number {
  const table = CRC16;
  let crc = 0;
  let i = start;
  for (; i + 4 <= end; i += 4) {
    crc = table[768 + ((crc >> 8) ^ bytes[i])] ^ table[512 + ((crc & 255) ^ bytes[i + 1])];
    crc ^= table[256 + bytes[i + 2]] ^ table[bytes[i + 3]];
  }
  for (; i < end; i++) crc = ((crc << 8) & 0xffff) ^ table[(crc >> 8) ^ bytes[i]];
  return crc;
}
