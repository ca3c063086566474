import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Batch } from '../data/loader.js';
import type { BatchPlan } from '../data/stream.js';
import type { Context } from '../engine/context.js';

/**
 * The sum of `measure`, which gives `size` numbers, over the validation batches. Ranks take turns in them.
 * Undefined if a rank was asked to stop.
 */
export async function sumOverBatches(
  plans: readonly BatchPlan[],
  load: (plans: readonly BatchPlan[]) => AsyncIterable<Batch>,
  size: number,
  measure: (batch: Batch) => ArrayLike<number>,
  { ranks, signal, report }: Context,
): Promise<number[] | undefined> {
  const own = plans.filter((_, i) => i % ranks.size === ranks.rank);
  const sums = new Array<number>(size).fill(0);
  let done = 0;
  for await (const batch of load(own)) {
    await nextTurn();
    if (signal.aborted) break;
    const values = measure(batch);
    for (let i = 0; i < size; i++) sums[i] += values[i];
    report({ type: 'progress', task: 'Validating', done: ++done, total: own.length, unit: 'batches' });
  }
  const [missed, ...totals] = await ranks.sum([own.length - done, ...sums]);
  return missed > 0 ? undefined : totals;
}
