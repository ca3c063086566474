import { expect, test } from 'vitest';
import { MODEL_SIZES } from '../../src/model/config.js';
import { Hubert } from '../../src/model/hubert.js';
import { declaredWeights, initialValues } from '../../src/model/weights.js';
import { elementCount } from '../../src/support/shapes.js';
import { expectClose } from '../support/helpers.js';

function specsOf(size, classes, differences = {}) {
  const { encoder, finalDim } = MODEL_SIZES[size];
  return declaredWeights(
    (w) => new Hubert({ encoder: { ...encoder, ...differences }, head: { kind: 'units', classes, finalDim } }, w),
  );
}

test.each([
  ['base', 100, 94_594_176],
  ['base', 500, 94_696_576],
  ['large', 500, 316_606_336],
  ['xlarge', 500, 964_317_568],
])("%s with %i classes has torchaudio's %i parameters", (size, classes, count) => {
  const specs = specsOf(size, classes);
  expect(specs.reduce((sum, { shape }) => sum + elementCount(shape), 0)).toBe(count);
  expect(new Set(specs.map(({ name }) => name)).size).toBe(specs.length);
});

const normal = (deviation) => ({ mean: 0, deviation, kurtosis: 3 });
const uniform = (low, high) => ({
  mean: (low + high) / 2,
  deviation: (high - low) / 12 ** 0.5,
  kurtosis: 1.8,
  low,
  high,
});
const within = (bound) => uniform(-bound, bound);

/** What torchaudio's base model starts from. The first pattern that matches holds. */
const INITIALISATION = [
  [/conv_layers\.0\.conv\.weight/, normal(Math.sqrt(2 / 10))],
  [/conv_layers\.[1-4]\.conv\.weight/, normal(Math.sqrt(2 / (512 * 3)))],
  [/conv_layers\.[56]\.conv\.weight/, normal(Math.sqrt(2 / (512 * 2)))],
  [/layer_norm\.weight/, 1],
  [/feature_projection\.projection/, within(1 / Math.sqrt(512))],
  [/final_proj/, within(1 / Math.sqrt(768))],
  [/bias/, 0],
  [/weight_v/, within(1 / Math.sqrt(8 * 768))],
  [/_proj\.weight|_dense\.weight/, normal(0.02)],
  [/mask_embedding|label_embeddings/, uniform(0, 1)],
] as const;

const specs = specsOf('base', 100, { layers: 1 });

test.each(specs.map(({ name }) => name).filter((name) => !name.endsWith('weight_g')))(
  '%s starts as in torchaudio',
  (name) => {
    const values = initialValues(specs, name, 1337);
    const [, expected] = INITIALISATION.find(([pattern]) => pattern.test(name));
    if (typeof expected === 'number') return expect(new Set(values)).toEqual(new Set([expected]));
    const moments = [0, 0, 0];
    for (const value of values) {
      const z = (value - expected.mean) / expected.deviation;
      moments[0] += z;
      moments[1] += z * z;
      moments[2] += z * z * z * z;
    }
    // Five standard errors of each moment of a normal distribution.
    const error = (variance) => 5 * Math.sqrt(variance / values.length);
    expect(Math.abs(moments[0] / values.length)).toBeLessThan(error(1));
    expect(Math.abs(moments[1] / values.length - 1)).toBeLessThan(error(2));
    expect(Math.abs(moments[2] / values.length - expected.kurtosis)).toBeLessThan(error(96));
    if ('low' in expected) {
      expect(values.every((value) => value >= Math.fround(expected.low) && value <= Math.fround(expected.high))).toBe(
        true,
      );
    }
  },
);

test("the positional convolution's magnitude starts at the norm of each tap", () => {
  const tiny = specsOf('tiny', 100);
  const prefix = 'wav2vec2.encoder.transformer.pos_conv_embed.conv.';
  const direction = initialValues(tiny, `${prefix}weight_v`, 3);
  const norms = Array.from({ length: 32 }, (_, tap) => Math.hypot(...direction.filter((_, i) => i % 32 === tap)));
  expectClose(initialValues(tiny, `${prefix}weight_g`, 3), norms, { tolerance: 1e-6 });
});

test('starting values depend on the seed and the name alone', () => {
  const values = (part, seed, classes = 100) =>
    initialValues(
      specsOf('tiny', classes),
      `wav2vec2.encoder.transformer.layers.0.attention.${part}_proj.weight`,
      seed,
    );
  expect(values('q', 1, 500)).toEqual(values('q', 1));
  expect(values('q', 2)[0]).not.toBe(values('q', 1)[0]);
  expect(values('k', 1)[0]).not.toBe(values('q', 1)[0]);
});
