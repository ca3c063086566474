import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { BadAudioError } from '../../src/audio/audio-file.js';
import { openAudio } from '../../src/audio/read.js';
import { packagePath } from '../../src/support/package.js';
import { expectClose, fixture, realSpeech, referencePython, scratch } from '../support/helpers.js';
import { decodeRaw, ffmpegFor, floatsOf, largestDifference, put, sound, wavBytes } from './support.js';

// SciPy reads the widths from 36 bits up, which libsndfile and ffmpeg refuse, into the top of 64-bit integers.
const LIBSNDFILE_OR_SCIPY = `
import re, sys, soundfile
from scipy.io import wavfile
for i, path in enumerate(sys.argv[2:]):
    if re.search(r'-(36|45|53|64)bit[.]wav$', path):
        (wavfile.read(path)[1] / 2**63).astype('float32').tofile(f'{sys.argv[1]}/{i}')
        continue
    try: soundfile.read(path, dtype='float32')[0].tofile(f'{sys.argv[1]}/{i}')
    except Exception: pass
`;

test('every public sample decodes to what libsndfile, SciPy or ffmpeg gives', async (context) => {
  const root = realSpeech(context, 'formats');
  const ffmpeg = ffmpegFor(context);
  const names = fs
    .readdirSync(root, { recursive: true })
    .filter((name) => /\.(wav|flac|mp3|ogg|opus|m4a|sph)$/.test(name));
  const out = scratch();
  execFileSync(referencePython(context), ['-c', LIBSNDFILE_OR_SCIPY, out, ...names.map((name) => join(root, name))]);
  const unchecked = [];
  for (const [i, name] of names.entries()) {
    const { samples } = await decodeRaw(join(root, name));
    const tolerance = /\.(mp3|ogg|opus|m4a)$|^misnamed/.test(name) ? 5e-5 : 0;
    const bySndfile = fs.existsSync(join(out, `${i}`)) ? floatsOf(fs.readFileSync(join(out, `${i}`))) : undefined;
    if (bySndfile && largestDifference(samples, bySndfile) <= tolerance) continue;
    let byFfmpeg = bySndfile;
    try {
      byFfmpeg = floatsOf(ffmpeg('-i', join(root, name), '-f', 'f32le', '-'));
    } catch {}
    if (byFfmpeg) expect.soft(largestDifference(samples, byFfmpeg), name).toBeLessThanOrEqual(tolerance);
    else unchecked.push(name);
  }
  expect(names.length).toBeGreaterThan(60);
  expect(unchecked).toEqual([]);
});

const ENCODINGS = [
  ['a.wav', '-c:a pcm_alaw', 0],
  ['mu.wav', '-c:a pcm_mulaw', 0],
  ['24.wav', '-af volume=8 -c:a pcm_s24le', 0],
  ['adpcm.wav', '-c:a adpcm_ms', 0],
  ['16.aiff', '', 0],
  ['8.aiff', '-c:a pcm_s8', 0],
  ['24.aiff', '-c:a pcm_s24be', 0],
  ['little.aiff', '-c:a pcm_s16le', 0],
  ['float.aiff', '-c:a pcm_f32be', 0],
  [
    'deep.flac',
    '-af volume=0.7 -sample_fmt s32 -lpc_type cholesky -min_prediction_order 30 -max_prediction_order 32',
    0,
  ],
  ['mid.flac', '-ch_mode mid_side -compression_level 8', 0],
  ['right.flac', '-ch_mode right_side -compression_level 0', 0],
  ['left.flac', '-ch_mode left_side -frame_size 1000', 0],
  ['vbr.mp3', '-q:a 4', 1e-5],
  ['layer2.mp2', '', 1e-4],
  ['vorbis.ogg', '', 0],
  ['opus.webm', '', 0],
  ['aac.m4a', '-movflags +faststart', 0],
];

describe.for(ENCODINGS)('%s', ([name, options, tolerance]) => {
  test('decodes as ffmpeg does under any name, and is refused when cut short', async (context) => {
    const ffmpeg = ffmpegFor(context);
    const folder = scratch();
    const source = put(join(folder, 'source.wav'), wavBytes(sound(120_000), { rate: 32000, channels: 2 }));
    ffmpeg('-i', source, ...options.split(' ').filter(Boolean), join(folder, name));
    const bytes = fs.readFileSync(join(folder, name));
    const { samples } = await decodeRaw(put(join(folder, '-i concat:a|b %d $(x) "é\n.TXT'), bytes));
    const expected = floatsOf(ffmpeg('-i', join(folder, name), '-f', 'f32le', '-'));
    expect(largestDifference(samples, expected)).toBeLessThanOrEqual(tolerance);

    // A bare MPEG stream declares no length, so a shorter one is as good as any.
    if (name.endsWith('mp2')) return;
    const cut = put(join(folder, 'cut'), bytes.subarray(0, Math.floor(0.7 * bytes.length)));
    await expect(openAudio(cut)).rejects.toThrow(/: truncated/);
  });
});

test('Opus has the length and the sound of its source, without ffmpeg to decode it', async () => {
  const bytes = fs.readFileSync(fixture('audio/tones.opus'));
  const read = async (content) => (await decodeRaw(put(join(scratch(), 'a'), content))).samples;
  expectClose(await read(bytes), sound(16000), { tolerance: 0.25 });
  expect(await read(Buffer.concat([bytes, Buffer.from('TAG'.padEnd(128))]))).toHaveLength(16000);
  await expect(read(bytes.subarray(0, -9))).rejects.toThrow(/truncated/);
  await expect(read(bytes.map((byte, i) => (i === 500 ? ~byte : byte)))).rejects.toThrow(/damaged: the Ogg page/);
});

describe('WAV headers', () => {
  const samples = sound(1000);

  test.for([0, 0x7ffff000, 0xffffffff])('a size of %i, left by a pipe, runs to the end of the file', async (size) => {
    const bytes = wavBytes(samples);
    bytes.writeUInt32LE(size, 40);
    expect((await decodeRaw(put(join(scratch(), 'a.wav'), bytes))).samples).toEqual(samples);
  });

  test('a size that has wrapped past 4 GiB gives the whole recording', async () => {
    const path = put(join(scratch(), 'a.wav'), wavBytes(samples, { float: true }));
    fs.truncateSync(path, fs.statSync(path).size + 2 ** 32);
    const source = await openAudio(path);
    expect(source.samples).toBe(1000 + 2 ** 30);
    await source.close();
  });

  test('24-bit samples in four bytes each are not read as packed ones', async () => {
    const bytes = wavBytes(samples, { float: true });
    bytes.writeUInt16LE(1, 20);
    bytes.writeUInt16LE(24, 34);
    await expect(openAudio(put(join(scratch(), 'a.wav'), bytes))).rejects.toThrow(/24-bit samples of 4 bytes/);
  });

  test('an ID3 tag may come first', async (context) => {
    ffmpegFor(context);
    const bytes = Buffer.concat([Buffer.from('ID3\x03\0\0\0\0\x01\0'), Buffer.alloc(128), wavBytes(samples)]);
    expect((await decodeRaw(put(join(scratch(), 'a.wav'), bytes))).samples).toEqual(samples);
  });

  test('chunks of any size, padded or not, are passed over', async () => {
    const [path, bytes] = [join(scratch(), 'a.wav'), wavBytes(samples)];
    const property = fc.asyncProperty(fc.uint8Array({ maxLength: 9 }), fc.boolean(), async (body, padded) => {
      const chunk = [
        Buffer.from('note'),
        Buffer.of(body.length, 0, 0, 0),
        body,
        Buffer.alloc(padded ? body.length % 2 : 0),
      ];
      put(path, Buffer.concat([bytes.subarray(0, 36), ...chunk, bytes.subarray(36), ...chunk]));
      expect(largestDifference((await decodeRaw(path)).samples, samples)).toBe(0);
    });
    await fc.assert(property, { numRuns: 30 });
  });
});

function sphereBytes(samples, order) {
  const fields = `sample_count -i ${samples.length}\nsample_rate -i 16000\nsample_byte_format -s2 ${order}\nend_head\n`;
  const data = wavBytes(samples).subarray(44);
  return Buffer.concat([
    Buffer.from(`NIST_1A\n   1024\n${fields}`.padEnd(1024)),
    order === '10' ? data.swap16() : data,
  ]);
}

test.for(['01', '10'])('SPHERE in byte order %s', async (order) => {
  expect((await decodeRaw(put(join(scratch(), 'SA1.WAV'), sphereBytes(sound(900), order)))).samples).toEqual(
    sound(900),
  );
});

test('MP3 files that were joined, tags and all, give the sum of their lengths', async () => {
  const tag = Buffer.concat([Buffer.from('ID3\x03\0\0\0\0\x01\0'), Buffer.alloc(128, 0xff)]);
  const part = Buffer.concat([tag, fs.readFileSync(fixture('audio/tones.mp3'))]);
  const [one, two] = await Promise.all(
    [[part], [part, part]].map((parts) => openAudio(put(join(scratch(), 'a'), Buffer.concat(parts)))),
  );
  expect(one.samples).toBe(16000);
  expect(Math.abs(two.samples - 32000)).toBeLessThan(3000);
  await Promise.all([one.close(), two.close()]);
});

test('any damage gives audio or a reason, never another error', async () => {
  const path = join(scratch(), 'damaged');
  const files = [
    wavBytes(sound(500)),
    sphereBytes(sound(500), '01'),
    ...['flac', 'mp3', 'aiff', 'opus'].map((extension) => fs.readFileSync(fixture(`audio/tones.${extension}`))),
  ];
  const edits = fc.array(fc.tuple(fc.oneof(fc.nat(90), fc.nat()), fc.nat(255)), { maxLength: 4 });
  const property = fc.asyncProperty(
    fc.constantFrom(...files.keys()),
    edits,
    fc.option(fc.nat(3000), { freq: 2 }),
    async (kind, changes, length) => {
      const bytes = Buffer.from(files[kind]);
      for (const [at, value] of changes) bytes[at % bytes.length] = value;
      try {
        const source = await openAudio(put(path, bytes.subarray(0, length ?? undefined)));
        expect((await source.read(0, source.samples).finally(source.close)).every(Number.isFinite)).toBe(true);
      } catch (error) {
        if (!(error instanceof BadAudioError)) expect(error.message).toMatch(/needs ffmpeg/);
      }
    },
  );
  await fc.assert(property, { numRuns: 300 });
});

test('a name that the system refuses is a bad file, not a crash', async () => {
  await expect(openAudio(join(scratch(), 'a'.repeat(300)))).rejects.toThrow(BadAudioError);
});

test('a playlist is not audio, so ffmpeg never follows it', async () => {
  const folder = scratch();
  put(join(folder, 'a.wav'), wavBytes(sound(900)));
  await expect(openAudio(put(join(folder, 'list.mp3'), 'ffconcat version 1.0\nfile a.wav\n'))).rejects.toThrow(
    /not audio/,
  );
});

test('without ffmpeg, a format that needs it says how to get it', () => {
  const path = put(join(scratch(), 'talk.m4a'), '\0\0\0\x18ftypM4A and so on');
  const script = `import('${packagePath('dist/audio/read.js')}').then((m) => m.openAudio(process.argv[1])).catch((e) => console.log(e.message))`;
  const said = execFileSync(process.execPath, ['-e', script, path], { env: { PATH: scratch() } }).toString();
  expect(said).toMatch(/talk\.m4a is MP4 audio, which needs ffmpeg.*Install it/);
});
