// Warping, mixing and masking on the device.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NO_LABEL } from '../../src/engine/augmentation.js';
import { drawSpans, PRETRAINING_MASK } from '../../src/loss/masking.js';
import { frameCount } from '../../src/support/frames.js';
import { Random } from '../../src/support/random.js';
import { augment, drawAugmentation } from '../../src/train/augment.js';
import { onEveryEngine } from '../engine/support.js';
import { readArrays } from '../support/arrays.js';
import { ENGINES } from '../support/engines.js';
import { expectClose } from '../support/helpers.js';
import { sound } from '../support/models.js';

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Each row's audio is a staircase that rises with its labels. */
function staircases(lengths) {
  const samples = Math.max(...lengths);
  const frames = frameCount(samples);
  const waveforms = new Float32Array(lengths.length * samples);
  const labels = new Int32Array(lengths.length * frames).fill(NO_LABEL);
  for (const [b, length] of lengths.entries()) {
    for (let n = 0; n < length; n++) waveforms[b * samples + n] = 1 + Math.floor(Math.max(0, n - 40) / 320);
    for (let t = 0; t < frameCount(length); t++) labels[b * frames + t] = 1 + t;
  }
  return { waveforms, labels, lengths };
}

function augmented(ops, { waveforms, labels, lengths }, options, seed) {
  const [rows, samples] = [lengths.length, waveforms.length / lengths.length];
  const inputs = drawAugmentation(lengths, options, new Random(seed));
  return ops.scope(() => {
    const draws = Object.fromEntries(Object.entries(inputs).map(([name, x]) => [name, ops.upload(x.values, x.shape)]));
    const clean = {
      waveforms: ops.upload(waveforms, [rows, samples]),
      labels: ops.upload(labels, [rows, frameCount(samples)]),
    };
    const heard = augment(ops, clean, clean.waveforms, draws, options, ops.lengths(lengths, samples));
    expectClose(ops.read(clean.waveforms), waveforms, { tolerance: 0 });
    return { waveforms: ops.read(heard.waveforms), labels: ops.read(heard.labels), speeds: inputs.speeds?.values };
  });
}

function masks(ops, rows, frames, masking, seed) {
  const { seeds, spans } = drawSpans(rows, frames, masking, new Random(seed));
  const draw = () => ops.spanMask(ops.upload(seeds, [rows]), ops.upload(spans, [rows]), frames, masking.spanLength);
  return { mask: ops.scope(() => ops.read(draw())), spans };
}

onEveryEngine((bench) => {
  test('a warped frame has the label of the audio in it, and padding stays', () => {
    const someLengths = fc.array(fc.integer({ min: 400, max: 3000 }), { minLength: 1, maxLength: 4 });
    const holds = (lengths, seed) => {
      const warped = augmented(bench.ops, staircases(lengths), { warp: 0.3, mixProb: 0 }, seed);
      const [samples, frames] = [Math.max(...lengths), frameCount(Math.max(...lengths))];
      for (const [b, length] of lengths.entries()) {
        const row = warped.waveforms.subarray(b * samples, (b + 1) * samples);
        expect(row.subarray(length).some(Boolean)).toBe(false);
        for (let t = 0; t < frames; t++) {
          const label = warped.labels[b * frames + t];
          if (t >= frameCount(length)) expect(label).toBe(NO_LABEL);
          else expect(row.subarray(320 * t + 160, 320 * t + 240).some((x) => Math.round(x) === label)).toBe(true);
        }
      }
    };
    fc.assert(fc.property(someLengths, fc.nat(), holds), { numRuns: 12 });
  });

  test('a warped tone is the tone of that speed, to the end of a long row', () => {
    const [samples, tone] = [12 * 16_000, (n) => Math.sin((2 * Math.PI * n) / 80)];
    const waveforms = Float32Array.from({ length: samples }, (_, n) => tone(n));
    const batch = { waveforms, labels: new Int32Array(frameCount(samples)), lengths: [samples] };
    for (const seed of [1, 2]) {
      const warped = augmented(bench.ops, batch, { warp: 0.25, mixProb: 0 }, seed);
      // The taps of two lobes add up to as much as 1.02.
      expectClose(
        warped.waveforms,
        waveforms.map((_, n) => tone(n * warped.speeds[0])),
        { tolerance: 0.02 },
      );
    }
  });

  test('about the share of rows asked for get another voice, 5 to 20 dB down', () => {
    const batch = { waveforms: sound(400 * 200), labels: new Int32Array(200), lengths: Array(200).fill(400) };
    const { waveforms } = augmented(bench.ops, batch, { warp: 0, mixProb: 0.5 }, 1);
    const power = (values, b) => sum(values.subarray(400 * b, 400 * (b + 1)).map((x) => x * x));
    const added = waveforms.map((value, i) => value - batch.waveforms[i]);
    const below = batch.lengths.map((_, b) => 10 * Math.log10(power(batch.waveforms, b) / power(added, b)));
    const mixed = below.filter(Number.isFinite);
    expect(Math.abs(mixed.length - 100)).toBeLessThan(25);
    expect([Math.min(...mixed), Math.max(...mixed)].map(Math.round)).toEqual([5, 20]);
  });

  test('a mask is whole spans from distinct starts, and never covers the last frame', () => {
    const holds = (spanLength, more, probability, seed) => {
      const frames = spanLength + more;
      const { mask, spans } = masks(bench.ops, 2, frames, { probability, spanLength, minSpans: 2 }, seed);
      for (const b of [0, 1]) {
        const row = mask.subarray(b * frames, (b + 1) * frames);
        const runs = row.join('').split('0').filter(Boolean);
        expect(Math.min(...runs.map((run) => run.length))).toBeGreaterThanOrEqual(spanLength);
        expect(sum(row)).toBeGreaterThanOrEqual(spanLength + spans[b] - 1);
        expect(sum(row)).toBeLessThanOrEqual(spanLength * spans[b]);
        expect(row.at(-1)).toBe(0);
      }
    };
    const upTo = (max) => fc.integer({ min: 1, max });
    fc.assert(
      fc.property(
        upTo(10),
        upTo(200),
        upTo(100).map((n) => n / 100),
        fc.nat(),
        holds,
      ),
      { numRuns: 30 },
    );
  });

  test("masks have the distribution of torchaudio's for a row alone", () => {
    const alone = readArrays('parity/masking.json').filter(({ lengths }) => lengths.length === 1);
    expect(alone).not.toEqual([]);
    for (const {
      lengths: [frames],
      draws,
      frequencies,
      edges,
    } of alone) {
      const { mask } = masks(bench.ops, draws, frames, PRETRAINING_MASK, 0);
      const counts = new Float64Array(frames);
      let changes = 0;
      for (let i = 0; i < mask.length; i++) {
        counts[i % frames] += mask[i] / draws;
        if (i % frames > 0 && mask[i] !== mask[i - 1]) changes += 1 / draws;
      }
      expectClose(counts, frequencies.values, { tolerance: 0.05, name: "each frame's frequency" });
      expectClose([changes], [edges], { tolerance: 0.03, name: 'edges' });
    }
  });
});

test('every engine draws the same masks, and hears the same audio', async () => {
  const batch = { ...staircases([3000, 2000, 2500]) };
  const [first, ...others] = await Promise.all(
    ENGINES.map(async ({ open }) => {
      const ops = await open();
      return { ...augmented(ops, batch, { warp: 0.25, mixProb: 1 }, 3), ...masks(ops, 4, 99, PRETRAINING_MASK, 3) };
    }),
  );
  for (const other of others) {
    expect([other.mask, other.labels]).toEqual([first.mask, first.labels]);
    expectClose(other.waveforms, first.waveforms);
  }
});
