import fc from 'fast-check';
import { expect, test } from 'vitest';
import { OutOfMemoryError } from '../../src/engine/engine.js';
import { DType } from '../../src/engine/torch/aten.js';
import { testEngine } from '../support/engines.js';

test('tensors made and freed in any order keep their values', async () => {
  const { aten } = await testEngine();
  const action = fc.record({ slot: fc.nat(7), length: fc.integer({ min: 1, max: 60_000 }) });
  const property = fc.property(fc.array(action, { minLength: 40, maxLength: 80 }), (actions) => {
    const slots = new Map();
    const checkAndFree = ({ tensor, value }) => {
      expect(aten.read(tensor, Float32Array).every((found) => found === value)).toBe(true);
      tensor.release();
    };
    for (const [value, { slot, length }] of actions.entries()) {
      if (slots.has(slot)) checkAndFree(slots.get(slot));
      slots.set(slot, { tensor: aten.upload(new Float32Array(length).fill(value), [length]), value });
    }
    slots.forEach(checkAndFree);
  });
  fc.assert(property, { numRuns: 10 });
});

test('freed tensors join up, so ever larger ones take no more memory than the largest', async () => {
  const { aten } = await testEngine();
  const before = process.memoryUsage.rss();
  for (let megabytes = 4; megabytes <= 100; megabytes += 4) {
    aten.scopes.run(() => {
      for (const share of [0.5, 0.2, 0.3]) aten.create('ones', [Math.round(share * megabytes * 250_000)], DType.fp32);
    });
  }
  expect(process.memoryUsage.rss() - before).toBeLessThan(150e6);
});

test('a tensor beyond all memory is refused, and the next one is made', async () => {
  const { aten } = await testEngine();
  aten.scopes.run(() => {
    expect(() => aten.create('zeros', [2 ** 46], DType.fp32)).toThrow(OutOfMemoryError);
    expect(aten.read(aten.op('sum', aten.create('ones', [100_000], DType.fp32)), Float32Array)[0]).toBe(100_000);
  });
});
