import { expect, test } from 'vitest';
import { EXTRACTOR_PREFIX } from '../../src/model/encoder.js';
import { COSINE_HEAD_PREFIX } from '../../src/model/heads/cosine.js';
import { drawNoise } from '../../src/model/noise.js';
import { Random } from '../../src/support/random.js';
import { expectClose } from '../support/helpers.js';
import { array, HEAVY_DROPOUT, MODEL_KINDS, onEveryEngine, raggedBatch } from './support.js';

const batch = raggedBatch([4000, 2777]);
const noise = drawNoise([false, false], HEAVY_DROPOUT, new Random('noise'));

/** Those that `isTrained` must be as expected, and the rest exactly zero. */
function expectGradients(actual, expected, isTrained = (_name: string) => true) {
  for (const [name, values] of actual) {
    if (isTrained(name)) expectClose(values, expected.get(name), { tolerance: 1e-5, floor: 1e-5, name });
    else expect(Math.hypot(...values), name).toBe(0);
  }
}

const TRAINED = {
  everything: () => true,
  'all but the extractor': (name) => !name.startsWith(EXTRACTOR_PREFIX),
  'the head': (name) => name.startsWith(COSINE_HEAD_PREFIX),
  'the extractor': (name) => name.startsWith(EXTRACTOR_PREFIX),
  biases: (name) => name.endsWith('bias'),
  'all but biases': (name) => !name.endsWith('bias'),
};

onEveryEngine((bench) => {
  for (const kind of MODEL_KINDS) {
    for (const activationCheckpointing of [false, true]) {
      const how = `${kind}${activationCheckpointing ? ', with activation checkpointing' : ''}`;

      test.each(Object.keys(TRAINED))(`training %s gives those gradients and no others: ${how}`, async (part) => {
        const whole = bench.model(kind);
        const terms = whole.backward(batch, noise);
        const ops = await bench.open({ activationCheckpointing });
        const { parameters, backward, gradients } = bench.model(kind, ops);
        parameters.setTrainable(TRAINED[part]);
        expectClose([backward(batch, noise).loss], [terms.loss], { tolerance: 1e-6 });
        expectGradients(gradients(), whole.gradients(), TRAINED[part]);

        const live = ops.memory().tensors;
        backward(batch, noise);
        expect(ops.memory().tensors).toBe(live);
        parameters.setTrainable(() => true);
        parameters.zeroGradients();
        backward(batch, noise);
        expectGradients(gradients(), whole.gradients());
      });

      test(`onFinished hears once of each parameter, when its gradient is final: ${how}`, async () => {
        const { parameters, backward, gradients } = bench.model(kind, await bench.open({ activationCheckpointing }));
        const names = new Map(parameters.shapes.map(({ name }) => [parameters.tensor(name), name]));
        const heard = [];
        backward(batch, noise, (tensor) =>
          heard.push([names.get(tensor), parameters.read(names.get(tensor), 'gradient')]),
        );
        expect(heard).toHaveLength(names.size);
        expect(new Map(heard)).toEqual(gradients());
      });
    }

    test(`a dropped layer gets no gradient: ${kind}`, () => {
      const { backward, gradients, model } = bench.model(kind);
      backward(batch, drawNoise([true, false], HEAVY_DROPOUT, new Random('noise')));
      const [dropped] = model.encoder.transformer.layerPrefixes;
      for (const [name, values] of gradients()) {
        if (!name.endsWith('k_proj.bias')) expect(Math.hypot(...values) === 0, name).toBe(name.startsWith(dropped));
      }
    });

    test.each([0, 1])(`a mask of only %i gives finite gradients: ${kind}`, (value) => {
      const { backward, parameters } = bench.model(kind);
      const { masked, unmasked } = backward({ ...batch, mask: batch.mask.map(() => value) });
      expect([masked > 0, unmasked > 0]).toEqual([value === 1, value === 0]);
      const [norm] = bench.read(() => parameters.gradientNorm());
      expect([Number.isFinite(norm), norm > 0]).toEqual([true, value === 1]);
    });

    test(`the same batch gives the same bits: ${kind}`, () => {
      const [first, second] = [bench.model(kind), bench.model(kind)];
      expect(first.backward(batch, noise)).toEqual(second.backward(batch, noise));
      expect(first.gradients()).toEqual(second.gradients());
    });
  }

  test('a tensor that is used twice gets both gradients', () => {
    const { ops } = bench;
    const parameters = bench.parameters({ x: array([1, -2], [1, 1, 2]) });
    bench.differentiate(() => {
      const x = parameters.tensor('x');
      const twice = ops.residual(x, x, undefined);
      return ops.sumOfSquares(ops.residual(ops.residual(twice, twice, undefined), x, undefined));
    });
    expect([...parameters.read('x', 'gradient')]).toEqual([50, -100]);
  });
});
