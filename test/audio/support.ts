import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { Recording } from '../../src/audio/decode.js';
import { wavHeader } from '../../src/audio/wav-writer.js';
import { Random } from '../../src/support/random.js';
import { needs } from '../support/helpers.js';

const hasFfmpeg = spawnSync('ffmpeg', ['-version']).status === 0;

/** Skips the test without ffmpeg; else gives a function that runs it and returns its output. */
export function ffmpegFor(context) {
  needs(context, hasFfmpeg, 'ffmpeg');
  return (...args) => execFileSync('ffmpeg', ['-v', 'error', '-y', ...args], { maxBuffer: 1 << 28, stdio: 'pipe' });
}

export const floatsOf = (bytes) => new Float32Array(Uint8Array.from(bytes).buffer);

/** Tones in swelling noise, on the 16-bit grid. */
export function sound(length, seed = 0) {
  const random = new Random('sound', seed);
  return Float32Array.from({ length }, (_, i) => {
    const noise = 0.2 * Math.sin(i / 5000) ** 8 * (random.uniform() - 0.5);
    return Math.round(32768 * (0.3 * Math.sin(i / (9 + seed)) + 0.2 * Math.sin(i / 31) + noise)) / 32768;
  }).map((value) => value || 0);
}

/** A WAV file's bytes. `samples` are interleaved. */
export function wavBytes(samples, { rate = 16000, channels = 1, float = false } = {}) {
  const data = float ? Float32Array.from(samples) : Int16Array.from(samples, (value) => value * 32768);
  const format = { rate, channels, width: float ? 4 : 2, encoding: float ? 'float' : 'signed' };
  return Buffer.concat([wavHeader(format, samples.length / channels), Buffer.from(data.buffer)]);
}

export function put(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

/** A file's samples, interleaved, before any mixing or resampling. */
export async function decodeRaw(path) {
  const recording = new Recording(path);
  try {
    const parts = [];
    let rate = 0;
    for await (const block of recording.blocks()) {
      const { channels } = block;
      const part = new Float32Array(channels.length * channels[0].length);
      for (let i = 0; i < part.length; i++) part[i] = channels[i % channels.length][Math.floor(i / channels.length)];
      parts.push(Buffer.from(part.buffer));
      rate = block.rate;
    }
    return { rate, samples: floatsOf(Buffer.concat(parts)) };
  } finally {
    recording.close();
  }
}

/** Infinity if the lengths differ. */
export function largestDifference(actual, expected) {
  if (actual.length !== expected.length) return Number.POSITIVE_INFINITY;
  let largest = 0;
  for (let i = 0; i < actual.length; i++) largest = Math.max(largest, Math.abs(actual[i] - expected[i]));
  return largest;
}
