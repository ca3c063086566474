import fc from 'fast-check';
import { expect, test } from 'vitest';
import { testEngine } from '../support/engines.js';

test('arguments and results may be longer than the array that carries them', async () => {
  const { aten } = await testEngine();
  const values = Float32Array.from({ length: 3000 }, (_, i) => i);
  aten.scopes.run(() => {
    const parts = aten.ops('unbind.int', aten.upload(values, [1500, 2]));
    expect(parts.map(({ shape }) => `${shape}`)).toEqual(Array(1500).fill('2'));
    expect(aten.read(aten.op('cat', parts), Float32Array)).toEqual(values);
  });
});

test('any numbers on the wire, and any arguments, give an error and no crash', async () => {
  const { aten } = await testEngine();
  const { index } = aten.addon.findOperator('aten::narrow', '');
  const numbers = fc.array(fc.constantFrom(-1, 0, 1, 2, 3, 4, 5, 6, 0.5, Number.NaN), { maxLength: 7 });
  const refusesNumbers = (values, start) => {
    expect(() => aten.addon.call(index, Float64Array.from(values), start, [])).toThrow();
  };
  fc.assert(fc.property(numbers, fc.nat(9), refusesNumbers));
  fc.assert(fc.property(fc.array(fc.anything()), (values) => void expect(() => aten.op('cat', ...values)).toThrow()));
});
