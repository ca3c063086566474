import { expect, test } from 'vitest';
import { drawNoise } from '../../src/model/noise.js';
import { Random } from '../../src/support/random.js';
import { expectClose } from '../support/helpers.js';
import { array, HEAVY_DROPOUT, MODEL_KINDS, normals, onEveryEngine, raggedBatch } from './support.js';

const share = (values, holds) => values.filter(holds).length / values.length;

onEveryEngine((bench) => {
  const x = normals('x', [4, 101, 99]);
  const dropped = (rate, seed) => bench.read(() => bench.ops.dropout(bench.upload(x), { rate, seed }));

  test.each([0.05, 0.1, 0.5])('dropout zeroes %f of the elements and scales up the rest', (rate) => {
    const y = dropped(rate, 7);
    expect(Math.abs(share(y, (value) => value === 0) - rate)).toBeLessThan(0.01);
    expectClose(
      y,
      x.values.map((value, i) => (y[i] === 0 ? 0 : value / (1 - rate))),
    );
  });

  test('the seed alone decides what is dropped', () => {
    const first = dropped(0.5, 2 ** 32 - 1);
    for (const seed of [0, 1, 2 ** 31, 2 ** 32 - 2]) {
      const other = dropped(0.5, seed);
      expect(share(other, (value, i) => value === first[i])).toBeCloseTo(0.5, 1);
    }
    expect(dropped(0.5, 2 ** 32 - 1)).toEqual(first);
  });

  test('neighbours, frames and rows are dropped independently', () => {
    const y = dropped(0.5, 3);
    for (const lag of [1, 2, 4, 99, 1024, 101 * 99]) {
      const alike = share(y.subarray(lag), (value, i) => (value === 0) === (y[i] === 0));
      expect(Math.abs(alike - 0.5), `lag ${lag}`).toBeLessThan(0.015);
    }
  });

  test('the gradient passes where the value did, in dropout and in residual', () => {
    const { ops } = bench;
    const dropout = { rate: 0.25, seed: 5 };
    const parameters = bench.parameters({ alone: x, trunk: array(Array(x.values.length).fill(0), x.shape), branch: x });
    const [alone, trunk, branch] = ['alone', 'trunk', 'branch'].map((name) => parameters.tensor(name));
    const offset = normals('offset', x.shape);
    for (const [name, compute] of [
      ['alone', () => ops.dropout(alone, dropout)],
      ['branch', () => ops.residual(trunk, branch, dropout)],
    ] as const) {
      const y = bench.read(compute);
      expect(share(y, (value) => value === 0)).toBeCloseTo(0.25, 1);
      bench.differentiate(() => ops.sumOfSquares(ops.residual(compute(), bench.upload(offset), undefined)));
      const outer = y.map((value, i) => 2 * (value + offset.values[i]));
      expectClose(
        parameters.read(name, 'gradient'),
        outer.map((value, i) => (y[i] === 0 ? 0 : value / 0.75)),
      );
      if (name === 'branch') expectClose(parameters.read('trunk', 'gradient'), outer);
    }
  });

  test('attention drops its weights after the softmax', () => {
    // With one-hot frames, no query and the identity as values, the output is the matrix of attention weights.
    const size = 64;
    const identity = Array.from({ length: size * size }, (_, i) => (i % (size + 1) === 0 ? 1 : 0));
    const parameters = bench.parameters({
      identity: array(identity, [size, size]),
      zeros: array(Array(size * size).fill(0), [size, size]),
      bias: array(Array(size).fill(0)),
    });
    const affine = (name) => ({ weight: parameters.tensor(name), bias: parameters.tensor('bias') });
    const attention = { query: affine('zeros'), key: affine('zeros'), value: affine('identity'), heads: 1 };
    const frames = array([...identity, ...identity], [2, size, size]);
    const weights = (seed) =>
      bench.read(() => bench.ops.selfAttention(bench.upload(frames), attention, undefined, { rate: 0.25, seed }));
    const y = weights(1);
    expect(Math.abs(share(y, (value) => value === 0) - 0.25)).toBeLessThan(0.02);
    expectClose(
      y,
      y.map((value) => (value === 0 ? 0 : 1 / size / 0.75)),
    );
    expect(y.subarray(size * size)).not.toEqual(y.subarray(0, size * size));
    expect(weights(2)).not.toEqual(y);
    expect(weights(1)).toEqual(y);
  });

  test.each(MODEL_KINDS)('with every dropout on, the gradients of a %s model are the slopes of its loss', (kind) => {
    const { backward, gradients, parameters } = bench.model(kind);
    const batch = raggedBatch([4000, 2777]);
    const noise = drawNoise([false, false], HEAVY_DROPOUT, new Random('noise'));
    const { loss } = backward(batch, noise);
    const checked = [...gradients()].filter(([name]) =>
      /layers\.0\.(attention|feed).*weight|projection\.weight/.test(name),
    );
    expect(checked).toHaveLength(7);
    expect(backward(batch).loss).not.toBe(loss);
    for (const [name, gradient] of checked) {
      const [weights, norm, step] = [parameters.read(name), Math.hypot(...gradient), 0.01];
      const [above, below] = [step, -step].map((distance) => {
        parameters.write(
          name,
          weights.map((value, i) => value + (distance * gradient[i]) / norm),
        );
        return backward(batch, noise).loss;
      });
      parameters.write(name, weights);
      expectClose([(above - below) / (2 * step)], [norm], { tolerance: 0.01, name });
    }
  });
});
