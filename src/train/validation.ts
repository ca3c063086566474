import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Context } from '../engine/context.js';
import { ofCorpus } from '../formats/corpus-metrics.js';
import type { Metrics, Sums, Training } from './tasks/task.js';

/** Ranks take turns in the validation batches. Undefined if one of them was asked to stop. */
export async function validate(
  { task, feed }: Training,
  step: number,
  maxSamples: number,
  { engine, ranks, signal, report }: Context,
): Promise<Metrics | undefined> {
  const own = feed.validation.filter((_, i) => i % ranks.size === ranks.rank);
  const names = ['loss', 'count', ...task.sumNames, ...task.tallyNames];
  const byCorpus = feed.corpora.map(() => new Map(names.map((name) => [name, 0])));
  let done = 0;
  for await (const batch of feed.load(own, 'valid')) {
    await nextTurn();
    if (signal.aborted) break;
    const sums = byCorpus[batch.plan.corpus ?? 0];
    for (const piece of batch.lengths.length > 0 ? task.measure(batch, maxSamples) : []) {
      engine.scope(() => {
        for (const [name, value] of Object.entries(piece())) {
          sums.set(name, (sums.get(name) as number) + (typeof value === 'number' ? value : engine.read(value)[0]));
        }
      });
    }
    report({ type: 'progress', task: 'Validating', done: ++done, total: own.length, unit: 'batches' });
  }
  const [missed, ...values] = await ranks.sum([own.length - done, ...byCorpus.flatMap((sums) => [...sums.values()])]);
  if (missed > 0) return undefined;
  const figures = (corpora: number[]): Metrics => {
    const total = (i: number): number => corpora.reduce((sum, corpus) => sum + values[corpus * names.length + i], 0);
    const sums = Object.fromEntries(names.map((name, i) => [name, total(i)])) as Sums;
    return { ...task.metrics(sums), ...task.conclude(sums) };
  };
  const each = feed.corpora.length > 1 ? feed.corpora.map((name, corpus) => ofCorpus(name, figures([corpus]))) : [];
  return Object.assign(figures([...feed.corpora.keys()]), ranks.rank === 0 && (await task.inspect?.(step)), ...each);
}
