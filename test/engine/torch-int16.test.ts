// Training on a CPU with products in 16-bit integers, and Muon's iteration on symmetric halves.
import fc from 'fast-check';
import { beforeEach, describe, expect, test } from 'vitest';
import { DType } from '../../src/engine/torch/aten.js';
import { atenEngine, testEngine } from '../support/engines.js';
import { expectClose } from '../support/helpers.js';
import { HEAVY_DROPOUT, normals } from './support.js';
import { backwardPass, EXTRACTORS } from './whole-model.js';

const exact = await testEngine();
const { aten } = exact;
beforeEach((context) => {
  if (/ATen/.test(exact.info.hardware)) context.skip('needs Linux and an x86 processor with AVX2');
});

const upload = ({ values, shape }) => exact.upload(values, shape);
const double = (x) => aten.cast(x, DType.fp64);
const read = (x) => exact.read(aten.op('contiguous', aten.cast(x, DType.fp32)));

function inInt16(a, b) {
  const out = aten.create('zeros', [a.shape[0], b.shape[1]], DType.fp32);
  aten.ops('hubert::product', out, a, b, null, false, true);
  return out;
}

describe('a product in int16', () => {
  test('is off by a small share of its row and column norms, at any size, layout and scale', () => {
    const size = fc.oneof(fc.integer({ min: 1, max: 40 }), fc.integer({ min: 45, max: 110 }), fc.constant(803));
    const property = fc.property(size, size, size, fc.boolean(), fc.boolean(), (m, n, k, aTurned, bTurned) => {
      fc.pre(m * n * k < 1e7);
      exact.scope(() => {
        // Lines whose scales lie many powers of ten apart.
        const lines = (name, count, turned) => {
          const scales = aten.op('exp', aten.op('mul.Scalar', upload(normals(`${name} scales`, [count, 1])), 4));
          const x = aten.op('mul.Tensor', upload(normals(name, [count, k])), scales);
          return turned ? aten.op('t', aten.op('contiguous', aten.op('t', x))) : x;
        };
        const [a, b] = [lines('a', m, aTurned), lines('b', n, bTurned)];
        const [ofA, ofB] = [a, b].map((x) => aten.op('linalg_vector_norm', x, 2, [1]));
        const expected = aten.op('mm', double(a), aten.op('t', double(b)));
        const error = aten.op('sub.Tensor', inInt16(a, aten.op('t', b)), expected);
        const shares = aten.op('div.Tensor', error, aten.op('outer', ofA, ofB));
        expect(read(aten.op('max', aten.op('abs', shares)))[0]).toBeLessThan(8e-5);
      });
    });
    fc.assert(property, { numRuns: 60 });
  });

  test('does not overflow on lines that are parallel, or that have one element', () => {
    exact.scope(() => {
      const values = Float32Array.from({ length: 3 * 400 }, (_, i) => (i < 400 ? -3 : i === 400 ? 7 : 0));
      const x = exact.upload(values, [3, 400]);
      expectClose(read(inInt16(x, aten.op('t', x))), [3600, -21, 0, -21, 49, 0, 0, 0, 0], { tolerance: 5e-4 });
    });
  });

  test.each([Number.NaN, Number.POSITIVE_INFINITY])('passes %d on, in its own row only', (bad) => {
    exact.scope(() => {
      const [a, b] = [exact.upload(Float32Array.of(1, bad, 3, 4), [2, 2]), upload(normals('b', [2, 1]))];
      expect([...read(inInt16(a, b))].map(Number.isFinite)).toEqual([false, true]);
    });
  });
});

describe('--precision int16', () => {
  test.each(EXTRACTORS)("gives gradients within 0.001 of float32's, on any number of threads: %o", async (changes) => {
    const pass = async (options) => backwardPass(await testEngine(options), changes, HEAVY_DROPOUT);
    const [actual, expected] = [await pass({ precision: 'int16', threads: 1 }), await pass({})];
    expectClose(actual.gradients, expected.gradients, { tolerance: 1e-3 });
    expect(actual.totals).not.toEqual(expected.totals);
    const onThree = await pass({ precision: 'int16', threads: 3 });
    expect(Buffer.from(onThree.gradients.buffer).equals(Buffer.from(actual.gradients.buffer))).toBe(true);
  });

  test('leaves what needs no gradient in float32', async () => {
    const [actual, expected] = [await testEngine({ precision: 'int16' }), exact].map((ops) => {
      const [x, weight] = [normals('x', [1, 9, 50]), normals('w', [20, 50])];
      const tensor = ({ values, shape }) => ops.upload(values, shape);
      return ops.scope(() => ops.read(ops.linear(tensor(x), { weight: tensor(weight) })));
    });
    expect(actual).toEqual(expected);
  });

  test('is refused without our kernels, and by tfjs', async () => {
    await expect(atenEngine({ precision: 'int16' })).rejects.toThrow(/needs our CPU kernels.*--precision fp32/);
    await expect(testEngine({ precision: 'int16', engine: 'tfjs' })).rejects.toThrow(/--precision int16/);
  });
});

describe.each([
  { precision: 'fp32', tolerance: 1e-3 },
  { precision: 'int16', tolerance: 0.03 },
])("Muon's iteration in $precision", ({ precision, tolerance }) => {
  const method = { coefficients: [3.4445, -4.775, 2.0315], steps: 5, epsilon: 1e-7 };

  // A gradient's singular values fall steeply, which is the hard case. PyTorch's own bf16 is off by 0.08 here.
  test.each([
    [70, 70],
    [61, 122],
    [128, 512],
  ])(`is within ${tolerance} of the plain one in float64, for %i × %i`, async (short, long) => {
    const [{ graph }, plain] = [await testEngine({ precision }), await atenEngine()];
    const [actual, expected] = [graph, plain.graph].map(({ aten, kernels }, isPlain) =>
      aten.scopes.run(() => {
        const tensor = ({ values, shape }) => aten.upload(values, shape);
        const falling = { values: Float32Array.from({ length: short }, (_, i) => (i + 1) ** -1.5), shape: [short] };
        const left = aten.op('mul.Tensor', tensor(normals('left', [2, short, short])), tensor(falling));
        const x = aten.op('bmm', left, tensor(normals('right', [2, short, long])));
        const unit = aten.op('div.Tensor', x, aten.op('linalg_vector_norm', x, 2, [1, 2], true));
        const result = kernels.newtonSchulz(isPlain ? aten.cast(unit, DType.fp64) : unit, method);
        return aten.read(aten.cast(result, DType.fp32), Float32Array);
      }),
    );
    expectClose(actual, expected, { tolerance });
  });
});
