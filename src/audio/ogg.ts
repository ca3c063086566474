// The Ogg container (RFC 3533): pages, which hold packets in segments of up to 255 bytes.
import type { AudioFile } from './audio-file.js';

export interface Page {
  serial: number;
  /** The codec's clock after the last packet that ends on this page. */
  granule: number;
  endsStream: boolean;
  /** The length of each segment. One under 255 ends a packet. */
  lacing: Buffer;
  body: Buffer;
  /** The whole page. */
  bytes: Buffer;
}

const MARKER = 'OggS\0';
const HEADER_BYTES = 27;
const LARGEST_PAGE = HEADER_BYTES + 255 + 255 * 255;
const CHECKSUM = { from: 22, to: 26 };

/** The page at `position`, if it is whole and passes its checksum. */
export function pageAt(file: AudioFile, position: number): Page | undefined {
  const head = file.bytes(position, HEADER_BYTES + 255);
  if (head.length < HEADER_BYTES || head.toString('latin1', 0, MARKER.length) !== MARKER) return undefined;
  const bodyStart = HEADER_BYTES + head[HEADER_BYTES - 1];
  const lacing = head.subarray(HEADER_BYTES, bodyStart);
  const size = lacing.reduce((sum, length) => sum + length, bodyStart);
  const bytes = file.bytes(position, size);
  if (bytes.length < size || checksumOf(bytes) !== bytes.readInt32LE(CHECKSUM.from)) return undefined;
  return {
    serial: bytes.readUInt32LE(14),
    granule: Number(bytes.readBigInt64LE(6)),
    endsStream: (bytes[5] & 4) !== 0,
    lacing,
    body: bytes.subarray(bodyStart),
    bytes,
  };
}

/** Refuses a file that ends inside a page, which ffmpeg would decode without a word. */
export function lastPage(file: AudioFile): Page {
  const start = Math.max(0, file.size - 2 * LARGEST_PAGE);
  const tail = file.bytes(start, file.size - start);
  for (let at = tail.lastIndexOf(MARKER); at >= 0; at = tail.subarray(0, at).lastIndexOf(MARKER)) {
    const page = pageAt(file, start + at);
    if (!page) continue;
    if (page.endsStream || at + page.bytes.length === tail.length) return page;
    break;
  }
  throw file.bad('truncated or damaged: its last Ogg page is not whole');
}

const CRC32 = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte << 24;
  for (let bit = 0; bit < 8; bit++) crc = crc < 0 ? (crc << 1) ^ 0x04c11db7 : crc << 1;
  return crc;
});

/** Ogg's CRC-32 runs from the high bit, unlike zlib's, and takes its own field for zeros. */
function checksumOf(page: Buffer): number {
  let crc = 0;
  for (let i = 0; i < page.length; i++) {
    const byte = i >= CHECKSUM.from && i < CHECKSUM.to ? 0 : page[i];
    crc = (crc << 8) ^ CRC32[(crc >>> 24) ^ byte];
  }
  return crc;
}
