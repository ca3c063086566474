// With several corpora, a validation's line also has each one's own figures, as METRIC/CORPUS.
import type { MetricsRecord } from './metrics-log.js';

export function ofCorpus(corpus: string, metrics: Record<string, number>): Record<string, number> {
  return Object.fromEntries(Object.entries(metrics).map(([name, value]) => [`${name}/${corpus}`, value]));
}

/** Each corpus's figures as a record of their own. */
export function corporaIn(record: MetricsRecord | undefined): Map<string, MetricsRecord> {
  const corpora = new Map<string, MetricsRecord>();
  if (!record) return corpora;
  for (const [key, value] of Object.entries(record)) {
    const [, name, corpus] = /^(loss|\w+_(?:loss|accuracy|entropy))\/(.+)$/s.exec(key) ?? [];
    if (corpus) corpora.set(corpus, { step: record.step, split: record.split, ...corpora.get(corpus), [name]: value });
  }
  return corpora;
}
