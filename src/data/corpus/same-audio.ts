// The one rule for whether two utterances share audio. It goes by their recordings' decoded samples, so names, links,
// archives and lossless copies make no difference.
import { groupBy } from '../../support/collections.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import type { StoredManifest } from '../manifest.js';

/** A part of a recording, in samples at 16 kHz. */
export interface Stretch {
  /** The recording's checksum, or its path in a prepared corpus, which has none. */
  checksum?: number | string;
  /** The recording's length, which tells equal checksums apart. Manifests do not keep it for segments. */
  whole?: number;
  offset?: number;
  samples: number;
}

/** Neighbouring segments are often padded into each other, by less than a word. */
const SHARED_EDGE = SAMPLE_RATE / 4;

export class AudioIndex<T extends Stretch> {
  private readonly byChecksum: Map<Stretch['checksum'], T[]>;

  constructor(stretches: Iterable<T>) {
    this.byChecksum = groupBy(stretches, ({ checksum }) => checksum);
  }

  sharing(stretch: Stretch): T[] {
    return this.byChecksum.get(stretch.checksum)?.filter((other) => overlap(stretch, other)) ?? [];
  }
}

function overlap(a: Stretch, b: Stretch): boolean {
  if (a.whole && b.whole && a.whole !== b.whole) return false;
  const [start, otherStart] = [a.offset ?? 0, b.offset ?? 0];
  const shared = Math.min(start + a.samples, otherStart + b.samples) - Math.max(start, otherStart);
  return shared > Math.min(SHARED_EDGE, a.samples / 2, b.samples / 2);
}

/** Those of `items` that share audio with any of `others`, which are not held in memory. */
export function sharedWith<T extends Stretch>(items: readonly T[], others: Iterable<Stretch>): Set<T> {
  let index: AudioIndex<T> | undefined;
  const shared = new Set<T>();
  for (const other of others) {
    index ??= new AudioIndex(items);
    for (const item of index.sharing(other)) shared.add(item);
  }
  return shared;
}

export function stretchAt(manifest: StoredManifest, index: number): Stretch {
  const { checksum = manifest.span(index).path, offset, samples } = manifest.entry(index);
  return { checksum, whole: offset === undefined ? samples : undefined, offset, samples };
}

/** The same for the same part of the same recording. */
export function stretchKey({ checksum, whole, offset, samples }: Stretch): string {
  return `${checksum} ${whole} ${offset} ${samples}`;
}
