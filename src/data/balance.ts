// How much of the audio that is drawn comes from each of several corpora (Zanon Boito et al. 2024; Babu et al. 2021).
import type { Split } from '../support/layout.js';
import { corporaOf, type Snapshot } from './manifest-snapshot.js';

/** A corpus's entries in a manifest: from `first` to before `end`. */
export interface CorpusRange {
  name: string;
  first: number;
  end: number;
  /** Of the audio that is drawn. Absent where every hour counts the same. */
  share?: number;
}

/** In proportion to each corpus's weight, times its training hours to the power `balance`. */
export function sharesOf(snapshot: Snapshot): number[] {
  const masses = corporaOf(snapshot).map(
    ({ weight = 1, splits }) => weight * splits.train.seconds ** (snapshot.balance ?? 1),
  );
  const total = masses.reduce((sum, mass) => sum + mass);
  return masses.map((mass) => mass / total);
}

export function corpusRanges(snapshot: Snapshot, split: Split): CorpusRange[] {
  const corpora = corporaOf(snapshot);
  const even = (snapshot.balance ?? 1) === 1 && corpora.every(({ weight = 1 }) => weight === (corpora[0].weight ?? 1));
  const shares = even || corpora.length === 1 || split === 'valid' ? [] : sharesOf(snapshot);
  let end = 0;
  return corpora.map(({ name = '', splits }, i) => {
    const first = end;
    end += splits[split].utterances;
    return { name, first, end, share: shares[i] };
  });
}
