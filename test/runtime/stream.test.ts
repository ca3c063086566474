import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadLanguageModel, loadModel, textOf } from '../../src/runtime/index.js';
import { WindowedStream } from '../../src/runtime/stream.js';
import { resamplerFrom } from '../../src/runtime/waveform.js';
import { frameCount } from '../../src/support/frames.js';
import { sound } from '../support/models.js';
import { ARPA, recogniserFile } from './support.js';

const model = await loadModel(recogniserFile(), { intraOpNumThreads: 1 });
const lm = await loadLanguageModel(new TextEncoder().encode(ARPA));

/** Pushes without waiting, from one buffer that is overwritten, as an audio callback does. */
async function streamed(samples, rate, chunk, options) {
  const [stream, buffer] = [model.stream(rate, options), new Float32Array(chunk)];
  const calls = [];
  for (let start = 0; start < samples.length; start += chunk) {
    const part = samples.subarray(start, start + chunk);
    buffer.set(part);
    calls.push(stream.push(buffer.subarray(0, part.length)));
  }
  return Promise.all([...calls, stream.finish()]);
}

test('every frame is decoded once and in order, from a window of bounded length with context on both sides', async () => {
  const cases = fc.tuple(
    fc.integer({ min: 0, max: 150_000 }),
    fc.double({ min: 1, max: 4, noNaN: true }),
    fc.integer({ min: 500, max: 100_000 }),
  );
  const property = fc.asyncProperty(cases, async ([length, seconds, chunk]) => {
    // Each sample holds its own position, and each frame's "logits" are its start and its context.
    const samples = new Float32Array(length).map((_, i) => i);
    const logitsOf = async (window) => {
      expect(window.length).toBeLessThanOrEqual(16_000 * seconds);
      expect(window.at(-1) - window[0]).toBe(window.length - 1);
      const frames = frameCount(window.length);
      return Float32Array.from([...Array(frames).keys()].flatMap((t) => [window[320 * t], t, frames - 1 - t]));
    };
    const heard = [];
    const push = (logits) => {
      heard.push(...logits);
      return [];
    };
    const decoder = { push, pending: () => [], finish: () => [] };
    const stream = new WindowedStream({ resampler: resamplerFrom(16_000), logitsOf, classes: 3, decoder }, seconds);
    for (let start = 0; start < length; start += chunk) await stream.push(samples.subarray(start, start + chunk));
    await stream.finish();

    const [frames, context] = [frameCount(length), Math.floor(frameCount(16_000 * seconds) / 4)];
    expect(heard.filter((_, i) => i % 3 === 0)).toEqual([...Array(frames).keys()].map((t) => 320 * t));
    const isStarved = (t) =>
      heard[3 * t + 1] < Math.min(context, t) || heard[3 * t + 2] < Math.min(context, frames - 1 - t);
    expect([...Array(frames).keys()].filter(isStarved)).toEqual([]);
  });
  await fc.assert(property, { numRuns: 40 });
});

test.each([
  ['greedy', {}],
  ['beam search', { lm, beamSize: 8 }],
])('%s: words come before the end, whatever the chunks', async (_name, decoding) => {
  const [samples, options] = [sound(4 * 22_050), { ...decoding, windowSeconds: 1 }];
  const parts = await streamed(samples, 22_050, 1000, options);
  expect(parts.slice(0, parts.length / 2).flat().length).toBeGreaterThan(0);
  expect(parts.flat().at(-1).end).toBeGreaterThan(3);
  expect((await streamed(samples, 22_050, samples.length, options)).flat()).toEqual(parts.flat());

  const whole = await model.words(samples, 22_050, decoding);
  expect((await streamed(samples, 22_050, 1000, decoding)).flat()).toEqual(whole);
  expect(await model.transcribe(samples, 22_050, decoding)).toBe(textOf(whole));
});

test('the language model changes the text', async () => {
  const samples = sound(32_000);
  expect(await model.transcribe(samples, 16_000, { lm })).not.toBe(await model.transcribe(samples, 16_000));
});

test('wrong calls are named', async () => {
  expect(() => model.stream(16_000, { windowSeconds: 61 })).toThrow(/windowSeconds is 61/);
  expect(() => model.stream()).toThrow(/Give the sample rate/);
  const stream = model.stream(16_000);
  await expect(stream.push([0, 0])).rejects.toThrow(/must be a Float32Array/);
  expect(await stream.finish()).toEqual([]);
  await expect(stream.push(sound(400))).rejects.toThrow(/is finished/);

  const spoilt = model.stream(16_000);
  await expect(spoilt.push(Float32Array.of(Number.NaN))).rejects.toThrow(/NaN/);
  await expect(spoilt.finish()).rejects.toThrow(/NaN/);
});
