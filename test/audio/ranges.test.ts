import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkAudio } from '../../src/audio/check.js';
import { Recording } from '../../src/audio/decode.js';
import { probeSeconds } from '../../src/audio/ffmpeg.js';
import { readSpan } from '../../src/audio/read.js';
import { fixture, scratch } from '../support/helpers.js';
import { decodeRaw, ffmpegFor, put, sound, wavBytes } from './support.js';

/** The bytes between two copies of themselves, which a decoder that left its range would go on into. */
function packed(bytes) {
  const path = put(join(scratch(), 'shard,1.tar'), Buffer.concat([Buffer.alloc(7), bytes, bytes, bytes]));
  return { path, range: { start: 7 + bytes.length, length: bytes.length, member: 'a/b' } };
}

test.for(['flac', 'mp3', 'aiff', 'opus'])('%s in a range of a file is checked as it is on its own', async (ending) => {
  const path = fixture(`audio/tones.${ending}`);
  const check = (place) => checkAudio(place, join(scratch(), 'copy.wav'), false);
  expect(await check(packed(fs.readFileSync(path)))).toEqual(await check(path));
});

test.for(['wav', 'flac'])('%s of no stated length ends with its range, and is sought in', async (format, context) => {
  const samples = sound(60_000);
  const place = packed(ffmpegFor(context)('-i', put(join(scratch(), 'a.wav'), wavBytes(samples)), '-f', format, '-'));
  expect(await readSpan({ ...place, offset: 59_000, samples: 1000 })).toEqual(samples.subarray(59_000));
  await expect(readSpan({ ...place, offset: 59_001, samples: 1000 })).rejects.toThrow(/tar \(a\/b\): it has 60,000/);
});

test.for(['m4a', 'ogg'])('ffmpeg reads %s from a range', async (ending, context) => {
  const path = join(scratch(), `a.${ending}`);
  ffmpegFor(context)('-i', fixture('audio/tones.flac'), path);
  const place = packed(fs.readFileSync(path));
  expect(await decodeRaw(place)).toEqual(await decodeRaw(path));
  const recording = new Recording(place);
  recording.close();
  expect(await probeSeconds(place, recording.container)).toBe(await probeSeconds(path, recording.container));
});

test('a range that a cut file no longer holds is truncated', () => {
  const place = packed(wavBytes(sound(900)));
  fs.truncateSync(place.path, place.range.start + place.range.length - 1);
  expect(() => new Recording(place)).toThrow(/truncated: the file that holds it ends/);
});
