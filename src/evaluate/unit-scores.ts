// How good discrete units are: their use, and their agreement with phones (Hsu et al., 2021, §IV-F).
import { largest, sum } from '../support/collections.js';
import type { PhoneTrack } from './alignments/track.js';

export interface ClusterUse {
  clusters: number;
  /** The clusters that some frame falls in. */
  used: number;
  /** e to the entropy: this many equally common clusters would be as hard to guess. */
  perplexity: number;
}

export interface PhoneScores {
  /** I(phone; cluster) / H(phone): the share of doubt about the phone that knowing the cluster removes. */
  pnmi: number;
  /** The accuracy of guessing each cluster's commonest phone. */
  phonePurity: number;
  /** The accuracy of guessing each phone's commonest cluster. */
  clusterPurity: number;
}

export type UnitScores = ClusterUse & Partial<PhoneScores>;

/** For each phone, how many of its 10 ms steps fell in each cluster. */
export type PhoneTable = { phone: string; counts: number[] }[];

/** Counts pooled over utterances. */
export class UnitTally {
  private readonly frames: number[];
  private readonly byPhone = new Map<string, number[]>();

  constructor(private readonly clusters: number) {
    this.frames = new Array(clusters).fill(0);
  }

  /** Units are at 50 Hz and phones at 100 Hz, so each unit counts twice. The longer list is cut to the shorter. */
  add(units: ArrayLike<number>, phones: PhoneTrack = []): void {
    for (let i = 0; i < units.length; i++) this.frames[units[i]]++;
    for (const { phone, start, end } of phones) {
      const last = Math.min(end, 2 * units.length);
      if (last <= start) continue;
      const counts = this.byPhone.get(phone) ?? new Array(this.clusters).fill(0);
      this.byPhone.set(phone, counts);
      for (let step = start; step < last; step++) counts[units[step >> 1]]++;
    }
  }

  table(): PhoneTable {
    return [...this.byPhone.keys()].sort().map((phone) => ({ phone, counts: this.byPhone.get(phone) as number[] }));
  }

  scores(): UnitScores {
    return { ...clusterUse(this.frames), ...(this.byPhone.size > 0 ? phoneScores(this.table()) : {}) };
  }
}

export function clusterUse(frames: readonly number[]): ClusterUse {
  const used = frames.filter((count) => count > 0).length;
  return { clusters: frames.length, used, perplexity: Math.exp(entropy(frames)) };
}

/** Of scores listed from layer 0, the layer with the highest PNMI. Labels cannot come from layer 0, so it never wins. */
export function bestLayerOf(layers: readonly UnitScores[]): number {
  const pnmis = layers.slice(1).map(({ pnmi = 0 }) => pnmi);
  return 1 + pnmis.indexOf(largest(pnmis));
}

function phoneScores(table: PhoneTable): PhoneScores {
  const rows = table.map(({ counts }) => counts);
  const columns = rows[0].map((_, cluster) => rows.map((row) => row[cluster]));
  const total = sum(rows.map(sum));
  const phoneEntropy = entropy(rows.map(sum));
  const information = phoneEntropy + entropy(columns.map(sum)) - entropy(rows.flat());
  return {
    pnmi: phoneEntropy > 0 ? Math.max(0, information / phoneEntropy) : 0,
    phonePurity: sum(columns.map(largest)) / total,
    clusterPurity: sum(rows.map(largest)) / total,
  };
}

/** In nats. */
function entropy(counts: readonly number[]): number {
  const total = sum(counts);
  return sum(counts.map((count) => (count > 0 ? (count / total) * Math.log(total / count) : 0)));
}
