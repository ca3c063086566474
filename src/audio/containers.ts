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
  ['MP4', 'mov', /^....(ftyp(?!hei|avif|mif1)|moov|mdat)/s],
  ['WebM', 'matroska', '1a45dfa3'],
  ['Wave64', 'w64', '726966662e91cf11'],
  ['CAF', 'caf', '636166660001'],
  ['AU', 'au', '2e736e6400'],
  ['AMR', 'amr', /^#!AMR/],
  ['WMA', 'asf', '3026b2758e66cf11'],
  ['WavPack', 'wv', /^wvpk/],
  ['AVI', 'avi', /^RIFF....AVI /s],
  ['AAC', 'aac', /^\xff[\xf0\xf1\xf8\xf9]/],
];

const HEAD_BYTES = 1 << 13;

const NOT_AUDIO = 'not audio: its content is in no known audio format';

export function identify(file: AudioFile): Container {
  if (file.size === 0) throw file.bad('empty');
  let start = 0;
  let head = file.bytes(0, 16);
  while (head.length >= 10 && head.toString('latin1', 0, 3) === 'ID3' && head[3] < 5) {
    start += 10 + (head[5] & 0x10 ? 10 : 0) + head.subarray(6, 10).reduce((size, byte) => size * 128 + (byte & 127), 0);
    head = file.bytes(start, 16);
  }
  const [text, digits] = [head.toString('latin1'), head.toString('hex')];
  for (const [name, demuxer, signature] of SIGNATURES) {
    if (typeof signature === 'string' ? digits.startsWith(signature) : signature.test(text))
      return { name, demuxer, start };
  }
  const mp3 = findMp3(file.bytes(start, HEAD_BYTES));
  if (mp3 >= 0) return { name: 'MP3', demuxer: 'mp3', start: start + mp3 };
  if (text.startsWith('version https://')) throw file.bad('not audio: it is a Git LFS pointer (run git lfs pull)');
  const cutShort = start > 0 ? start + HEAD_BYTES > file.size : file.size < 12 && /^(RIF|FORM)/.test(text);
  throw file.bad(cutShort ? 'truncated: it ends before its audio starts' : NOT_AUDIO);
}
