// The parts of the fast recipe, each against its reference.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { divideByDeviations, MFCC_DIM, mfcc } from '../../src/audio/mfcc.js';
import { LAYERS_PREFIX } from '../../src/model/encoder.js';
import { instantiate, zeros } from '../../src/model/weights.js';
import { frameCount } from '../../src/support/frames.js';
import { Random } from '../../src/support/random.js';
import { augment } from '../../src/train/augment.js';
import { muon } from '../../src/train/optimizers/muon.js';
import { ENGINES } from '../support/engines.js';
import { expectClose, fixture } from '../support/helpers.js';
import { largestDifference, sound } from '../support/models.js';
import { tensorsOf } from '../support/runs.js';

const reference = tensorsOf(fixture(''), 'fast.safetensors');

describe.each(ENGINES)('on $name', ({ open }) => {
  test("log-mel features are torchaudio's, alone or padded", async () => {
    const ops = await open();
    const [waveform, expected] = [reference.get('waveform'), reference.get('features')];
    const alone = ops.scope(() => ops.read(ops.logMel(ops.upload(waveform, [1, waveform.length]), undefined)));
    expect(largestDifference(alone, expected)).toBeLessThan(1e-4);

    const rows = sound(2 * 6000);
    rows.set(waveform);
    const padded = ops.scope(() =>
      ops.read(ops.logMel(ops.upload(rows, [2, 6000]), ops.lengths([waveform.length, 6000]))),
    );
    expect(largestDifference(padded.subarray(0, expected.length), expected)).toBeLessThan(1e-4);
  });

  test("three steps are torch.optim.Muon's, within the bfloat16 that it computes in", async () => {
    const ops = await open();
    const shapes = { wide: [8, 24], tall: [24, 8], square: [16, 16] };
    const { model, parameters } = instantiate(ops, (weights) =>
      Object.entries(shapes).map(([name, shape]) => weights.tensor(LAYERS_PREFIX + name, shape, zeros)),
    );
    for (const name in shapes) parameters.write(LAYERS_PREFIX + name, reference.get(`${name}.before`));
    for (let step = 0; step < 3; step++) {
      for (const [i, name] of Object.keys(shapes).entries()) {
        const size = model[i].shape[0] * model[i].shape[1];
        const gradient = reference.get(`${name}.gradients`).subarray(step * size, (step + 1) * size);
        parameters.write(LAYERS_PREFIX + name, gradient, 'gradient');
      }
      const steps = new Map(Object.keys(shapes).map((name) => [LAYERS_PREFIX + name, step + 1]));
      muon.step(parameters, { steps, learningRate: 0.01, weightDecay: 0.5, gradientScale: 1, betas: [0, 0], eps: 1 });
    }
    for (const name in shapes) {
      const moved = (values) => values.map((value, i) => value - reference.get(`${name}.before`)[i]);
      const [ours, theirs] = [parameters.read(LAYERS_PREFIX + name), reference.get(`${name}.after`)];
      expectClose(moved(ours), moved(theirs), { tolerance: 0.02, name });
    }
    parameters.dispose();
  });
});

test('normalised MFCCs have variance 1, and those of silence stay 0', () => {
  const features = divideByDeviations(mfcc(sound(16_000), true));
  for (let k = 0; k < MFCC_DIM; k++) {
    const column = features.filter((_, i) => i % MFCC_DIM === k);
    expect(column.reduce((sum, value) => sum + value ** 2, 0) / column.length).toBeCloseTo(1, 3);
  }
  expect(Math.max(...divideByDeviations(mfcc(new Float32Array(1600), true)).map(Math.abs))).toBeLessThan(1e-2);
});

describe('augmentation', () => {
  /** Each row's audio is a staircase that rises with its labels. */
  function batchOf(lengths) {
    const samples = Math.max(...lengths);
    const frames = frameCount(samples);
    const waveforms = new Float32Array(lengths.length * samples);
    const labels = new Int32Array(lengths.length * frames).fill(-1);
    for (const [b, length] of lengths.entries()) {
      for (let n = 0; n < length; n++) waveforms[b * samples + n] = 1 + Math.floor(Math.max(0, n - 40) / 320);
      for (let t = 0; t < frameCount(length); t++) labels[b * frames + t] = 1 + t;
    }
    return { batch: { waveforms, labels, lengths }, samples, frames };
  }
  const someLengths = fc.array(fc.integer({ min: 400, max: 3000 }), { minLength: 1, maxLength: 4 });

  test('a warped frame has the label of the audio in it, and padding and the batch itself stay', () => {
    fc.assert(
      fc.property(someLengths, fc.nat(), (lengths, seed) => {
        const { batch, samples, frames } = batchOf(lengths);
        const warped = augment(batch, { warp: 0.3, mixProb: 0 }, new Random(seed));
        expect(batch).toEqual(batchOf(lengths).batch);
        expect(augment(batch, { warp: 0.3, mixProb: 0 }, new Random(seed))).toEqual(warped);
        for (const [b, length] of lengths.entries()) {
          const row = warped.waveforms.subarray(b * samples, (b + 1) * samples);
          expect(row.subarray(length).some(Boolean)).toBe(false);
          for (let t = 0; t < frames; t++) {
            const label = warped.labels[b * frames + t];
            if (t >= frameCount(length)) expect(label).toBe(-1);
            else expect(row.subarray(320 * t + 160, 320 * t + 240).some((x) => Math.round(x) === label)).toBe(true);
          }
        }
      }),
      { numRuns: 20 },
    );
  });

  test('about the share of rows asked for get another voice, 5 to 20 dB down', () => {
    const batch = { waveforms: sound(400 * 200), labels: new Int32Array(200), lengths: Array(200).fill(400) };
    const { waveforms } = augment(batch, { warp: 0, mixProb: 0.5 }, new Random(1));
    const power = (values, b) => values.subarray(400 * b, 400 * (b + 1)).reduce((sum, x) => sum + x * x, 0);
    const added = waveforms.map((value, i) => value - batch.waveforms[i]);
    const below = batch.lengths.map((_, b) => 10 * Math.log10(power(batch.waveforms, b) / power(added, b)));
    const mixed = below.filter(Number.isFinite);
    expect(Math.abs(mixed.length - 100)).toBeLessThan(25);
    expect([Math.min(...mixed), Math.max(...mixed)].map(Math.round)).toEqual([5, 20]);
  });
});
