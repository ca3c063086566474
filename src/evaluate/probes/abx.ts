// ABX (Schatz et al., 2013), as ZeroSpeech scores it: A and X are one phone and B is another, all between the same
// neighbours, and it is an error if X lies nearer to B than to A. A and B have one speaker. X has the same, or another.

import type { Engine } from '../../engine/engine.js';
import type { Tensor } from '../../engine/layers.js';
import { groupBy, sum } from '../../support/collections.js';
import { stopIfAsked } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { Random } from '../../support/random.js';
import { framesOf } from '../clips.js';
import type { AbxItem } from './abx-items.js';
import { warpedDistance } from './dtw.js';
import { type LayerFeatures, type Measurements, type Probe, TooLittleError } from './probe.js';

/** Every triplet is scored unless that means more pairs of frames than this, as from about 45 minutes of speech. */
const MOST_FRAME_PAIRS = 2e8;
/** Beyond it, ZeroSpeech's own limits hold. */
const LIMITS = { itemsInGroup: 10, otherSpeakers: 5 };

/** The items of one phone in one context by one speaker. */
type Group = AbxItem[];

/** What one speaker says in one context: the groups that serve as A and B, each with the groups that are its X. */
type Block = { group: Group; xs: Group[] }[];

const groupsOf = <T>(items: readonly T[], keyOf: (item: T) => string): T[][] => [...groupBy(items, keyOf).values()];
const conditionOf = (a: Group, x: Group): 'abxWithin' | 'abxAcross' => (a === x ? 'abxWithin' : 'abxAcross');

export function abxProbe(items: readonly AbxItem[], seed: number, mostFramePairs = MOST_FRAME_PAIRS): Probe {
  const contexts = groupsOf(items, ({ context }) => context).map((inContext) =>
    groupsOf(inContext, ({ speaker }) => speaker).map((spoken) => groupsOf(spoken, ({ phone }) => phone)),
  );
  const isSampled = sum(contexts.map(framePairs)) > mostFramePairs;
  const random = isSampled ? new Random(seed, 'ABX') : undefined;
  const blocks = contexts.flatMap((speakers) => blocksOf(speakers, random));
  if (blocks.length === 0) {
    throw new TooLittleError(
      'No speaker says two phones between the same neighbours, with one of them said again. Give more audio.',
    );
  }

  const cells = { abxWithin: 0, abxAcross: 0 };
  for (const block of blocks) {
    for (const { group, xs } of block) for (const x of xs) cells[conditionOf(group, x)] += block.length - 1;
  }
  const speakers = formatCount(new Set(items.map(({ speaker }) => speaker)).size, 'speaker');
  const source = `${formatCount(items.length, 'item')} by ${speakers}${isSampled ? ', sampled as ZeroSpeech does' : ''}`;
  const about = Object.entries(cells)
    .filter(([, count]) => count > 0)
    .map(([name, count]) => [name, `error in ${formatCount(count, 'cell')}, from ${source}.`]);
  const used = blocks.flatMap((block) => block.flatMap(({ group, xs }) => [group, ...xs]));
  return {
    passages: [...new Set([...new Set(used)].flat().map(({ passage }) => passage))],
    about: Object.fromEntries(about),
    identity: [isSampled && seed, items.map(({ passage, ...item }) => [passage.name, item])],
    async score(features, context): Promise<Measurements> {
      const errors = { abxWithin: new CellErrors(), abxAcross: new CellErrors() };
      for (const block of blocks) {
        await stopIfAsked(context);
        context.engine.scope(() => scoreBlock(context.engine, features, block, errors));
      }
      return Object.fromEntries(about.map(([name]) => [name, { value: errors[name as keyof typeof errors].mean() }]));
    },
  };
}

/** How many pairs of frames all the triplets of one context compare. */
function framePairs(speakers: readonly Group[][]): number {
  const byPhone = groupsOf(speakers.flat(2), ({ phone }) => phone);
  const frames = new Map(byPhone.map((items) => [items[0].phone, framesOf(items)]));
  const pairsOf = (groups: Group[]): number =>
    framesOf(groups.flat()) * sum(groups.map(([{ phone }]) => frames.get(phone) as number));
  return sum(speakers.filter((groups) => groups.length > 1).map(pairsOf));
}

/** With `random`, only a sample within the limits. */
function blocksOf(all: readonly Group[][], random?: Random): Block[] {
  const some = <T>(list: T[], most: number): T[] => (random ? random.shuffle(list, most).slice(0, most) : [...list]);
  const speakers = all.map((groups) => groups.map((group) => some(group, LIMITS.itemsInGroup)));
  const byPhone = groupBy(speakers.flat(), ([{ phone }]) => phone);
  const xsOf = (group: Group): Group[] => {
    const others = some(byPhone.get(group[0].phone) as Group[], LIMITS.otherSpeakers + 1).filter((x) => x !== group);
    return [...(group.length > 1 ? [group] : []), ...some(others, LIMITS.otherSpeakers)];
  };
  return speakers
    .filter((groups) => groups.length > 1)
    .map((groups) => groups.map((group) => ({ group, xs: xsOf(group) })))
    .filter((block) => block.some(({ xs }) => xs.length > 0));
}

function scoreBlock(
  engine: Engine,
  { width, of }: LayerFeatures,
  block: Block,
  errors: Record<'abxWithin' | 'abxAcross', CellErrors>,
): void {
  /** The items' frames one after another, and where each item starts. */
  const join = (items: readonly AbxItem[]): { frames: Tensor; starts: Map<AbxItem, number> } => {
    const [values, starts] = [new Float32Array(framesOf(items) * width), new Map<AbxItem, number>()];
    let row = 0;
    for (const item of items) {
      const from = item.firstFrame * width;
      values.set(of(item.passage).subarray(from, from + item.frames * width), row * width);
      starts.set(item, row);
      row += item.frames;
    }
    return { frames: engine.upload(values, [row, width]), starts };
  };
  const spoken = block.flatMap(({ group }) => group);
  const targets = join(spoken);
  const columns = framesOf(spoken);

  for (const { group: a, xs } of block) {
    if (xs.length === 0) continue;
    const { cosines, starts } = engine.scope(() => {
      const { frames, starts } = join(xs.flat());
      return { cosines: engine.read(engine.cosineLogits(frames, targets.frames, 1)), starts };
    });
    const distances = (x: AbxItem, group: Group): number[] =>
      group
        .filter((item) => item !== x)
        .map((item) => {
          const corner = (starts.get(x) as number) * columns + (targets.starts.get(item) as number);
          return warpedDistance(cosines, corner, columns, x.frames, item.frames);
        });
    for (const x of xs) {
      const toA = x.map((item) => distances(item, a));
      for (const { group: b } of block) {
        if (b === a) continue;
        const toB = x.map((item) => distances(item, b));
        errors[conditionOf(a, x)].add(a[0], b[0], cellError(toA, toB));
      }
    }
  }
}

/** From each X's distances to every A and to every B. A tie is half an error. */
function cellError(toA: readonly number[][], toB: readonly number[][]): number {
  let [errors, triplets] = [0, 0];
  for (const [x, distances] of toA.entries()) {
    for (const a of distances) for (const b of toB[x]) errors += a > b ? 1 : a === b ? 0.5 : 0;
    triplets += distances.length * toB[x].length;
  }
  return errors / triplets;
}

/** Averages over contexts and X's speakers, then over A's speakers, then over the ordered pairs of phones. */
class CellErrors {
  private readonly cells = new Map<string, { pair: string; errors: number[] }>();

  add(a: AbxItem, b: AbxItem, error: number): void {
    const pair = `${a.phone}\n${b.phone}`;
    const key = `${pair}\n${a.speaker}`;
    if (!this.cells.has(key)) this.cells.set(key, { pair, errors: [] });
    this.cells.get(key)?.errors.push(error);
  }

  mean(): number {
    const mean = (values: readonly number[]): number => sum(values) / values.length;
    const pairs = groupsOf([...this.cells.values()], ({ pair }) => pair);
    return mean(pairs.map((speakers) => mean(speakers.map(({ errors }) => mean(errors)))));
  }
}
