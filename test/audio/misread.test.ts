import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { checkAudio } from '../../src/audio/check.js';
import { openAudio, readSpan } from '../../src/audio/read.js';
import { expectClose, fixture, scratch } from '../support/helpers.js';
import { decodeRaw, ffmpegFor, floatsOf, largestDifference, put, sound, wavBytes } from './support.js';

const samples = sound(16000);
const file = (...parts) => put(join(scratch(), 'a'), Buffer.concat(parts.map((part) => Buffer.from(part, 'latin1'))));
const check = (path) => checkAudio(path, `${path}.copy`, false);
const tones = (ending) => fs.readFileSync(fixture(`audio/tones.${ending}`));

describe('a wrong size in a header', () => {
  function declaring(size) {
    const bytes = wavBytes(samples);
    bytes.writeUInt32LE(size, 40);
    return file(bytes);
  }

  test.for([32002, 32036, 32044])('%i for 32000 loses nothing, and needs no word', async (size) => {
    expect(await check(declaring(size))).toEqual(await check(declaring(32000)));
  });

  test('a guess of a program that streams gives all that is there, with a remark', async () => {
    expect(await check(declaring(2e9))).toMatchObject({ samples: 16000, remark: expect.stringMatching(/streamed/) });
    await expect(check(declaring(32400))).rejects.toThrow(/truncated/);
  });

  test('AIFF may miscount too', async () => {
    const bytes = tones('aiff');
    const at = bytes.indexOf('COMM') + 10;
    const frames = bytes.readUInt32BE(at);
    bytes.writeUInt32BE(frames + 1, at);
    expect((await decodeRaw(file(bytes))).samples).toEqual((await decodeRaw(file(tones('aiff')))).samples);
  });

  test('audio past the declared end is named, and tags and padding are not', async () => {
    const wav = wavBytes(samples);
    expect(await check(declaring(8000))).toMatchObject({ samples: 4000, remark: expect.stringMatching(/last 0.75 s/) });
    expect((await check(file(wav, wav))).remark).toMatch(/last 1.00 s are not used/);
    expect((await check(file(tones('flac'), tones('flac')))).remark).toMatch(/its end is not used/);
    for (const start of ['', 'id3 \0\x20\0\0', 'ID3\x03']) {
      expect((await check(file(wav, start, Buffer.alloc(8192)))).remark).toBeUndefined();
    }
    expect((await check(file(tones('flac'), 'TAG'.padEnd(128)))).remark).toBeUndefined();
  });
});

describe('SPHERE', () => {
  const sphere = (fields) =>
    file(`NIST_1A\n   1024\nsample_rate -i 16000\n${fields}\nend_head\n`.padEnd(1024), wavBytes(samples).subarray(44));

  test('may count the samples of both channels', async () => {
    expect((await decodeRaw(sphere('channel_count -i 2\nsample_count -i 16000'))).samples).toEqual(samples);
  });

  test.for(['sample_coding -s27 ulaw,embedded-shorten-v2.00', 'sample_byte_format -s12 shortpack-v0'])(
    'with %s names its coding and the tool for it',
    (field) => expect(check(sphere(field))).rejects.toThrow(/unsupported: its coding is .*short.*sph2pipe/),
  );
});

describe('containers', () => {
  const tag = Buffer.concat([Buffer.from('ID3\x03\0\0\0\0\x01\0'), Buffer.alloc(128)]);

  test.for([
    ['mp3', 0],
    ['mp3', 7],
    ['flac', 0],
  ])('%s is found after a tag and 20,000 bytes of %i', async ([ending, filler]) => {
    expect(await check(file(tag, Buffer.alloc(20000, filler), tones(ending)))).toEqual(
      await check(file(tones(ending))),
    );
  });

  test.for(['a.mpg', 'a.ts', 'a.m2ts', 'a.flv', 'a.nut', 'a.ac3', 'a.tta', 'a.voc'])(
    '%s decodes as in ffmpeg, and not as bare MP3',
    async (name, context) => {
      const [ffmpeg, path] = [ffmpegFor(context), join(scratch(), name)];
      ffmpeg('-i', fixture('audio/tones.flac'), '-ar', '44100', path);
      const expected = floatsOf(ffmpeg('-i', path, '-f', 'f32le', '-'));
      expect(largestDifference((await decodeRaw(path)).samples, expected)).toBe(0);
    },
  );

  test('an archive of MP3 files is not one itself', async () => {
    for (const start of ['PK\x03\x04', `${'a.mp3'.padEnd(257, '\0')}ustar`]) {
      await expect(check(file(start, tones('mp3')))).rejects.toThrow(/not audio: it is an archive/);
    }
  });

  test('MP3 frames in unknown packets are refused, and one break is named', async () => {
    const bare = tones('mp3').subarray(1000);
    const packets = Array.from({ length: 8 }, () => [bare, 'packet header']).flat();
    await expect(check(file(...packets))).rejects.toThrow(/unknown container/);
    expect((await check(file(...packets.slice(0, 3)))).remark).toMatch(/damaged in 1 place/);
    expect((await check(file(tones('mp3'), tag, tones('mp3'), 'junk'))).remark).toBeUndefined();
  });
});

describe('channels', () => {
  const stereo = (left, right, rate = 16000) => {
    const both = Float32Array.from({ length: 32000 }, (_, i) => (i % 2 ? right : left)(samples[i >> 1]));
    return file(wavBytes(both, { rate, channels: 2, float: true }));
  };

  test('that cancel give the louder one, in a copy, in a window and when resampled', async () => {
    const inverted = [(x) => 0.1 - 0.9 * x, (x) => x];
    const path = stereo(...inverted);
    expect((await check(path)).remark).toMatch(/cancel each other, so only channel 2/);
    expect((await decodeRaw(`${path}.copy`)).samples).toEqual(samples);
    expect(await readSpan({ path, offset: 9000, samples: 500 })).toEqual(samples.subarray(9000, 9500));

    const [both, one] = [stereo(...inverted, 8000), file(wavBytes(samples, { rate: 8000 }))];
    const read = (path) => readSpan({ path, offset: 0, samples: 32000 });
    expect(await read(both)).toEqual(await read(one));
  });

  test('of which one is silent are still averaged', async () => {
    const source = await openAudio(
      stereo(
        (x) => x,
        () => 0,
      ),
    );
    expect(source.remark).toBeUndefined();
    expectClose(
      await source.read(0, 16000),
      samples.map((x) => x / 2),
    );
    await source.close();
  });
});
