// What kind of file this is, by its first bytes. Names are not believed.
import type { AudioFile } from './audio-file.js';
import { findMp3 } from './mp3.js';

export interface Container {
  name: string;
  /** ffmpeg's name for it. */
  demuxer: string;
  /** Where it starts, after any ID3 tags. */
  start: number;
}

/** Matched against the bytes as Latin-1 text, or, for those with control characters, as hexadecimal digits. */
const SIGNATURES: [name: string, demuxer: string, signature: RegExp | string][] = [
  ['WAV', 'wav', /^(RIFF|RIFX|RF64|BW64)....WAVE/s],
  ['FLAC', 'flac', /^fLaC/],
  ['AIFF', 'aiff', /^FORM....AIF[FC]/s],
  ['SPHERE', 'nistsphere', /^NIST_1A\n/],
  ['Ogg', 'ogg', /^OggS/],
  ['MP4', 'mov', /^....(ftyp(?!hei|avif|mif1)|moov|mdat|wide....mdat)/s],
  ['WebM', 'matroska', '1a45dfa3'],
  ['Wave64', 'w64', '726966662e91cf11'],
  ['CAF', 'caf', '636166660001'],
  ['AU', 'au', '2e736e6400'],
  ['AMR', 'amr', /^#!AMR/],
  ['WMA', 'asf', '3026b2758e66cf11'],
  ['WavPack', 'wv', /^wvpk/],
  ['AVI', 'avi', /^RIFF....AVI /s],
  ['MPEG', 'mpeg', '000001ba'],
  // Packets of 188 bytes, or of 192 with a time before each, that open with a G. Text has no zeros.
  ['MPEG-TS', 'mpegts', /^(?=.{0,16}\0)((G.{187}){3}|(.{4}G.{187}){3}.{4})G/s],
  ['FLV', 'flv', '464c5601'],
  ['MXF', 'mxf', '060e2b34020501010d010201'],
  ['RealMedia', 'rm', /^\.RMF/],
  ['NUT', 'nut', /^nut\/multimedia/],
  ['AC-3', 'ac3', '0b77'],
  ['TTA', 'tta', /^TTA1/],
  ['VOC', 'voc', /^Creative Voice File/],
  ['AAC', 'aac', /^\xff[\xf0\xf1\xf8\xf9]/],
];

/** What these hold may be audio, which must not pass for the file's own. */
const ARCHIVE = /^(PK\p{Cc}{2}|Rar!|PAR1|ARROW1|.{257}ustar)/su;

const HEAD_BYTES = 1 << 13;
/** How far the audio is looked for, after a tag that understates its size or after zeros. */
const PADDING_BYTES = 1 << 20;

const NOT_AUDIO = 'not audio: its content is in no known audio format';

export function identify(file: AudioFile): Container {
  if (file.size === 0) throw file.bad('empty');
  const start = afterTags(file);
  const known = bySignature(file, start);
  if (known) return known;
  const head = file.bytes(start, HEAD_BYTES);
  const text = head.toString('latin1');
  if (ARCHIVE.test(text)) throw file.bad('not audio: it is an archive. Unpack any audio that it holds');
  const found = afterPadding(file, start, head);
  if (found) return found;
  if (text.startsWith('version https://')) throw file.bad('not audio: it is a Git LFS pointer (run git lfs pull)');
  const cutShort = start > 0 ? start + HEAD_BYTES > file.size : file.size < 12 && /^(RIF|FORM)/.test(text);
  throw file.bad(cutShort ? 'truncated: it ends before its audio starts' : NOT_AUDIO);
}

function afterTags(file: AudioFile): number {
  for (let start = 0; ; ) {
    const head = file.bytes(start, 10);
    if (head.length < 10 || head.toString('latin1', 0, 3) !== 'ID3' || head[3] >= 5) return start;
    start += 10 + (head[5] & 0x10 ? 10 : 0) + head.subarray(6, 10).reduce((size, byte) => size * 128 + (byte & 127), 0);
  }
}

function bySignature(file: AudioFile, start: number): Container | undefined {
  const head = file.bytes(start, 1024);
  const [text, digits] = [head.toString('latin1'), head.toString('hex', 0, 16)];
  const match = SIGNATURES.find(([, , signature]) =>
    typeof signature === 'string' ? digits.startsWith(signature) : signature.test(text),
  );
  return match && { name: match[0], demuxer: match[1], start };
}

/** MP3 has no signature, and may start anywhere. */
function afterPadding(file: AudioFile, start: number, head: Buffer): Container | undefined {
  const far = start > 0 || head[0] === 0;
  let mp3 = findMp3(head);
  if (mp3 < 0 && far) {
    const bytes = file.bytes(start, PADDING_BYTES);
    const zeros = bytes.findIndex((byte) => byte !== 0);
    const padded = start > 0 && zeros > 0 && bySignature(file, start + zeros);
    if (padded) return padded;
    mp3 = findMp3(bytes);
  }
  return mp3 < 0 ? undefined : { name: 'MP3', demuxer: 'mp3', start: start + mp3 };
}
