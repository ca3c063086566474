// The CPU kernels against their ATen twins, at sizes that cross their tiles, blocks and tasks.
import fc from 'fast-check';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { DType } from '../../src/engine/torch/aten.js';
import { atenEngine, testEngine } from '../support/engines.js';
import { expectClose } from '../support/helpers.js';
import { Bench, HEAVY_DROPOUT, normals } from './support.js';
import { backwardPass, EXTRACTORS } from './whole-model.js';

const [fast, plain] = [new Bench(testEngine), new Bench(atenEngine)];
beforeAll(async () => {
  plain.ops = await atenEngine();
  fast.ops = await testEngine({ threads: 3 });
});

/** The output, and the gradient of each input. */
function evaluate(bench: Bench, shapes: Record<string, number[]>, compute, deviation = 1) {
  const { ops } = bench;
  const names = Object.keys(shapes);
  const scaled = (name) => normals(name, shapes[name], name === 'x' ? 1 : deviation);
  const parameters = bench.parameters(Object.fromEntries(names.map((name) => [name, scaled(name)])));
  const call = () => compute(ops, Object.fromEntries(names.map((name) => [name, parameters.tensor(name)])));
  bench.differentiate(() => {
    const y = call();
    return ops.sumOfSquares(ops.residual(y, bench.upload(normals('offset', [...y.shape])), undefined));
  });
  const found = [bench.read(call), ...names.map((name) => parameters.read(name, 'gradient'))];
  parameters.dispose();
  return new Map(['output', ...names].map((name, i) => [name, found[i]]));
}

function expectTwins(shapes, compute, deviation?) {
  const [actual, expected] = [fast, plain].map((bench) => evaluate(bench, shapes, compute, deviation));
  const floor =
    1e-6 * Math.max(...[...expected.values()].map((values) => values.reduce((a, b) => Math.max(a, Math.abs(b)), 0)));
  for (const [name, values] of expected) expectClose(actual.get(name), values, { tolerance: 2e-5, floor, name });
}

describe('CPU kernels', () => {
  beforeEach((context) => {
    if (/ATen/.test(fast.ops.info.hardware)) context.skip('needs Linux and an x86 processor with AVX2');
    expect(plain.ops.info.hardware).toMatch(/ATen kernels/);
  });

  test('the product takes any sizes, layouts and batches, and writes nothing beside its output', () => {
    const { aten } = fast.ops;
    const size = fc.oneof(
      fc.integer({ min: 0, max: 20 }),
      fc.integer({ min: 60, max: 135 }),
      fc.constantFrom(401, 900, 1250),
    );
    const flags = fc.array(fc.boolean(), { minLength: 5, maxLength: 5 });
    const property = fc.property(size, size, size, fc.integer({ min: 1, max: 3 }), flags, (m, n, k, batch, choices) => {
      fc.pre(m * n * k < 1e8);
      const [aByColumns, bByColumns, hasBias, accumulate, summed] = choices;
      const [actual, expected] = fast.ops.scope(() => {
        const matrices = (name, rows, columns, byColumns) => {
          const [outer, inner] = byColumns ? [columns, rows] : [rows, columns];
          const stored = aten.op('narrow', fast.upload(normals(name, [batch, outer, inner + 3])), 2, 1, inner);
          return byColumns ? aten.op('mT', stored) : stored;
        };
        const [a, b] = [matrices('a', m, k, aByColumns), matrices('b', k, n, bByColumns)];
        const bias = hasBias ? fast.upload(normals('bias', [n])) : undefined;
        const twin = (out) => {
          const products = aten.op('bmm', a, b);
          if (!accumulate) aten.op('zero_', out);
          aten.op('add_.Tensor', out, summed ? aten.op('sum.dim_IntList', products, [0]) : products);
          if (bias) aten.op('add_.Tensor', out, bias);
        };
        return [(out) => aten.ops('hubert::product', out, a, b, bias, accumulate), twin].map((write) => {
          const frame = fast.upload(normals('out', [...(summed ? [] : [batch]), m + 2, n + 2]));
          write(aten.op('narrow', aten.op('narrow', frame, -1, 1, n), -2, 1, m));
          return fast.ops.read(frame);
        });
      });
      expectClose(actual, expected, { tolerance: 2e-6 });
    });
    fc.assert(property, { numRuns: 80 });
  });

  test.each([
    { rows: 2, steps: 203, inputs: 150, outputs: 70, kernel: 3, stride: 2 },
    { rows: 1, steps: 2600, inputs: 19, outputs: 33, kernel: 2, stride: 2, kind: 'layer' },
    { rows: 3, steps: 40, inputs: 5, outputs: 16, kernel: 2, stride: 3 },
  ])('a convolution block: %o', ({ rows, steps, inputs, outputs, kernel, stride, kind }) => {
    const shapes = {
      x: [rows, steps, inputs],
      weight: [outputs, inputs, kernel],
      bias: [outputs],
      gain: [outputs],
      shift: [outputs],
    };
    expectTwins(shapes, (ops, t) =>
      ops.convBlock(t.x, { conv: t, stride, norm: kind && { kind, weight: t.gain, bias: t.shift } }, undefined),
    );
  });

  test.each(['group', 'layer'])('the first block, with %s norm', (kind) => {
    const waveforms = normals('waveforms', [2, 10_503]);
    expectTwins({ weight: [70, 1, 10], gain: [70], shift: [70] }, (ops, t) => {
      const block = { conv: t, stride: 5, norm: { kind, weight: t.gain, bias: t.shift } };
      return ops.convBlock(ops.upload(waveforms.values, waveforms.shape), block, ops.lengths([10_503, 7000], 10_503));
    });
  });

  test.each([
    { frames: 75, width: 96, groups: 2, kernel: 128 },
    { frames: 3, width: 21, groups: 3, kernel: 7 },
    { frames: 20, width: 160, groups: 2, kernel: 8 },
  ])('the positional convolution: %o', ({ frames, width, groups, kernel }) => {
    const shapes = {
      x: [2, frames, width],
      magnitude: [1, 1, kernel],
      direction: [width, width / groups, kernel],
      bias: [width],
    };
    expectTwins(shapes, (ops, t) => ops.positionalConv(t.x, t));
  });

  test.each([
    { frames: 203, width: 70, kernel: 15, before: 7 },
    { frames: 5, width: 9, kernel: 31, before: 30 },
  ])('the gated convolution: %o', ({ frames, width, kernel, before }) => {
    expectTwins({ x: [2, frames, 2 * width], taps: [width, 1, kernel] }, (ops, t) =>
      ops.gatedConv(t.x, t.taps, before),
    );
  });

  test.each([1, 15, 16, 100, 768])('layer norm and GELU, %i wide', (width) => {
    const shapes = { x: [2, 167, width], weight: [width], bias: [width] };
    if (width > 1) expectTwins(shapes, (ops, t) => ops.layerNorm(t.x, t));
    expectTwins({ wide: shapes.x }, (ops, t) => ops.gelu(t.wide), 4);
  });

  test('GELU is right far from 0, and passes NaN on', () => {
    const x = [-1e30, -200, -12, -0, 12, 200, 1e30, Number.NaN];
    const y = fast.read(() => fast.ops.gelu(fast.ops.upload(Float32Array.from(x), [x.length])));
    expect([...y].map((value) => value + 0)).toEqual(x.map((value) => Math.fround(Math.max(0, value))));
  });

  test.each([
    { frames: 230, heads: 2, width: 128, lengths: [230, 97] },
    { frames: 450, heads: 1, width: 80, lengths: [450, 450] },
    { frames: 9, heads: 3, width: 15, lengths: [1, 9, 0] },
    { frames: 260, heads: 2, width: 44, lengths: [260, 31], rotaryBase: 10_000 },
  ])('attention: %o', ({ frames, heads, width, lengths, rotaryBase }) => {
    const shapes = {
      x: [lengths.length, frames, width],
      q: [width, width],
      k: [width, width],
      v: [width, width],
      bias: [width],
    };
    const compute = (ops, t) => {
      const [query, key, value] = [t.q, t.k, t.v].map((weight) => ({ weight, bias: t.bias }));
      return ops.selfAttention(t.x, { query, key, value, heads, rotaryBase }, ops.lengths(lengths, frames), undefined);
    };
    expectTwins(shapes, compute, 0.15);
  });

  test('attention with dropout is softmax, then the dropout kernel, then a product', () => {
    const { aten } = fast.ops;
    const [rows, frames, heads, width, rate, seed] = [2, 131, 3, 60, 0.3, 9];
    fast.ops.scope(() => {
      const qkv = fast.upload(normals('qkv', [rows, frames, 3 * width]));
      const gradient = fast.upload(normals('gradient', [rows, frames, width]));
      const factors = aten.op(
        'hubert::dropout',
        aten.create('ones', [rows, heads, frames, frames], DType.fp32),
        rate,
        seed,
      );
      const leaf = aten.op('requires_grad_', aten.op('detach', qkv));
      const [q, k, v] = aten.ops(
        'unbind.int',
        aten.op('permute', aten.op('view', leaf, [rows, frames, 3, heads, -1]), [2, 0, 3, 1, 4]),
      );
      const scores = aten.op('div.Scalar', aten.op('matmul', q, aten.op('mT', k)), Math.sqrt(width / heads));
      const context = aten.op('matmul', aten.op('mul.Tensor', aten.op('softmax.int', scores, 3), factors), v);
      const output = aten.op('reshape', aten.op('transpose.int', context, 1, 2), gradient.shape);
      const kernel = (dy?) => fast.ops.read(aten.op('hubert::attention', qkv, heads, [frames, frames], rate, seed, dy));
      expectClose(kernel(), fast.ops.read(aten.op('detach', output)), { tolerance: 2e-6 });
      expectClose(kernel(gradient), fast.ops.read(aten.gradients(output, gradient, [leaf])[0]), { tolerance: 2e-6 });
    });
  });

  test('a wrong shape or type is an error, not a crash', () => {
    const { aten } = fast.ops;
    fast.ops.scope(() => {
      const [x, y] = [fast.upload(normals('x', [2, 3, 6])), fast.upload(normals('y', [2, 3]))];
      expect(() => aten.ops('hubert::product', y, y, y, null, false)).toThrow(/cannot be multiplied/);
      expect(() => aten.op('hubert::gelu', x, y)).toThrow(/Expected the shape/);
      expect(() => aten.op('hubert::gelu', aten.cast(x, DType.bf16))).toThrow(/Float/);
      expect(() => aten.op('hubert::dropout', x, 1, 0)).toThrow(/rate/);
      expect(() => aten.op('hubert::attention', x, 1, [3, 4], 0, 0)).toThrow(/lengths/);
      expect(() => aten.op('hubert::attention', x, 3, [3, 3], 0, 0)).toThrow(/heads/);
      expect(() => aten.op('hubert::layer_norm', x, y, y, 1e-5, false)).toThrow(/Expected the shape/);
    });
  });

  test.each(EXTRACTORS)('a whole model agrees with its twin: %o', (changes) => {
    const [actual, expected] = [fast, plain].map(({ ops }) => backwardPass(ops, changes));
    expectClose(actual.totals, expected.totals, { tolerance: 1e-5 });
    expectClose(actual.gradients, expected.gradients, { tolerance: 1e-5 });
  });

  test.each(EXTRACTORS)('the number of threads changes no bit of a loss or a gradient: %o', async (changes) => {
    const bits = async (threads) => {
      const { totals, gradients } = backwardPass(await testEngine({ threads }), changes, HEAVY_DROPOUT);
      return Buffer.concat([Buffer.from(totals.buffer), Buffer.from(gradients.buffer)]);
    };
    const alone = await bits(1);
    for (const threads of [2, 3]) expect((await bits(threads)).equals(alone), `${threads} threads`).toBe(true);
  });
});
