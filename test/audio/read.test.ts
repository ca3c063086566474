import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { AudioFile } from '../../src/audio/audio-file.js';
import { openAudio, readSpan } from '../../src/audio/read.js';
import { Resampler, resample } from '../../src/audio/resample.js';
import { expectClose, fixture, referencePython, scratch } from '../support/helpers.js';
import { askPython } from '../support/python.js';
import { ffmpegFor, largestDifference, put, sound, wavBytes } from './support.js';

async function expectWindows(path, samples) {
  const property = fc.asyncProperty(fc.nat(samples.length), fc.nat(9000), async (offset, count) => {
    const expected = samples.subarray(offset, offset + count);
    expect(largestDifference(await readSpan({ path, offset, samples: expected.length }), expected)).toBe(0);
  });
  await fc.assert(property, { numRuns: 60 });
}

describe('windows', () => {
  test('of WAV and FLAC files are exact', async () => {
    await expectWindows(put(join(scratch(), 'a.wav'), wavBytes(sound(200_000))), sound(200_000));
    await expectWindows(fixture('audio/tones.flac'), sound(16000));
  });

  test('of a long, uneven FLAC stream with no stated length are exact, and read little of it', async (context) => {
    const folder = scratch();
    const samples = sound(2_000_000).fill(0, 300_000, 1_500_000);
    const bytes = ffmpegFor(context)('-i', put(join(folder, 'a.wav'), wavBytes(samples)), '-f', 'flac', '-');
    const path = put(join(folder, 'a.flac'), bytes);
    await expectWindows(path, samples);

    const source = await openAudio(path);
    expect(source.samples).toBe(samples.length);
    const reads = vi.spyOn(AudioFile.prototype, 'readInto');
    await source.read(1_800_000, 16000).finally(source.close);
    expect(reads.mock.results.reduce((sum, { value }) => sum + value, 0)).toBeLessThan(bytes.length / 3);
    reads.mockRestore();
  });

  test('of other audio are the mean of its channels at 16 kHz', async () => {
    const [left, right] = [sound(44100, 1), sound(44100, 2)];
    const both = Float32Array.from({ length: 88200 }, (_, i) => (i % 2 ? right : left)[i >> 1]);
    const source = await openAudio(put(join(scratch(), 'a.wav'), wavBytes(both, { rate: 44100, channels: 2 })));
    const expected = resample(
      left.map((value, i) => (value + right[i]) / 2),
      44100,
    );
    expect(source.samples).toBe(16000);
    expect(await source.read(15000, 5000)).toEqual(expected.subarray(15000));
    await source.close();
  });
});

test('a file that has gone bad gives its reason', async () => {
  const folder = scratch();
  const flac = fs.readFileSync(fixture('audio/tones.flac'));
  const read = (name, bytes) => readSpan({ path: put(join(folder, name), bytes), offset: 0, samples: 16000 });
  await expect(read('cut', flac.subarray(0, -500))).rejects.toThrow(/cut: truncated: it holds 0\.9\d s of the 1\.00 s/);
  await expect(
    read(
      'flip',
      flac.map((byte, i) => (i === 4000 ? byte ^ 1 : byte)),
    ),
  ).rejects.toThrow(/flip: damaged/);
  await expect(read('short', wavBytes(sound(900)))).rejects.toThrow(/900 samples.*16,000/);
  await expect(read('nan', wavBytes(sound(16000).fill(Number.NaN, 5, 6), { float: true }))).rejects.toThrow(/NaN/);
  await expect(readSpan({ path: join(folder, 'gone'), offset: 0, samples: 1 })).rejects.toThrow(/does not exist/);
  await expect(openAudio(folder)).rejects.toThrow(/is a folder/);
});

describe('resampling', () => {
  const tone = (hertz, rate) =>
    Float32Array.from({ length: rate / 4 }, (_, i) => Math.sin((2 * Math.PI * hertz * i) / rate));
  const middle = (samples) => samples.subarray(500, 3500);

  test.for([
    [8000, 3400],
    [11025, 4000],
    [44100, 7000],
    [48000, 100],
    [44101, 3000],
  ])('from %i Hz keeps %i Hz', ([rate, hertz]) => {
    expect(largestDifference(middle(resample(tone(hertz, rate), rate)), middle(tone(hertz, 16000)))).toBeLessThan(2e-4);
  });

  test.for([8010, 9000, 15000])('leaves under -85 dB of %i Hz', (hertz) => {
    expect(Math.max(...middle(resample(tone(hertz, 44100), 44100)).map(Math.abs))).toBeLessThan(10 ** (-85 / 20));
  });

  test('does not depend on how the stream is cut', () => {
    const rates = fc.constantFrom(8000, 16000, 22050, 48000);
    const property = fc.property(rates, fc.array(fc.nat(400), { maxLength: 6 }), (rate, sizes) => {
      const samples = sound(sizes.reduce((a, b) => a + b, 0));
      const resampler = new Resampler(rate);
      let at = 0;
      const parts = sizes.flatMap((size) => {
        at += size;
        return [...resampler.push(samples.subarray(at - size, at))];
      });
      const whole = resample(samples, rate);
      expect(whole.length).toBe(Math.ceil((samples.length * 16000) / rate));
      expect([...parts, ...resampler.push(new Float32Array(0), true)]).toEqual([...whole]);
    });
    fc.assert(property, { numRuns: 40 });
  });

  test("agrees with torchaudio's", async (context) => {
    const script = `
import json, sys, torch, torchaudio
x = torch.tensor(json.loads(sys.argv[1]), dtype=torch.float64)
ys = [torchaudio.functional.resample(x, rate, 16000, 48, 0.945, 'sinc_interp_kaiser', 8.6) for rate in (8000, 44100)]
print(json.dumps(torch.cat(ys).tolist()))`;
    const input = sound(9000);
    const expected = await askPython(referencePython(context), script, JSON.stringify([...input]));
    expectClose([...resample(input, 8000), ...resample(input, 44100)], expected, { tolerance: 1e-5 });
  });

  test('refuses a rate that is none', () => {
    expect(() => resample(sound(10), 44.1)).toThrow(/whole number from 1000/);
  });
});
