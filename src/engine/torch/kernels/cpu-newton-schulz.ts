// Muon's iteration in half the multiplications, which in a small model's update are a third of all.
//
// A step is X ← Z·X, where Z = a + b·G + c·G² and G = X·Xᵀ. The next G is Z·G·Z, so a long X can wait until the steps' Z
// have been multiplied together. All of those matrices are symmetric and commute, so half of each product is enough.
import type { NewtonSchulz } from '../../parameters.js';
import { type Aten, DType, type TorchTensor as T } from '../aten.js';

/** x is [B, short, long]. */
export function newtonSchulz(aten: Aten, x: T, { coefficients: [a, b, c], steps }: NewtonSchulz, inInt16: boolean): T {
  const isLong = x.shape[2] >= 2 * x.shape[1];
  // Without a new G from X, its rounding grows twelvefold in each step. Only float32 can afford that.
  const rounds = inInt16 && !isLong;
  const times = (left: T, right: T): T => aten.op('hubert::symmetric_product', left, right, rounds, null, []);
  const factorOf = (gram: T): T => aten.op('hubert::symmetric_product', gram, gram, rounds, gram, [c, b, a]);

  return aten.scopes.chain(x, isLong ? [steps] : Array<number>(steps).fill(1), (x, count) => {
    let gram = times(x, aten.op('mT', x));
    let factor = factorOf(gram);
    let all = factor;
    for (let step = 1; step < count; step++) {
      gram = times(factor, times(factor, gram));
      factor = factorOf(gram);
      all = times(factor, all);
    }
    const next = aten.create('empty.memory_format', x.shape, DType.fp32);
    aten.ops('hubert::product', next, all, x, null, false, rounds);
    return next;
  });
}
