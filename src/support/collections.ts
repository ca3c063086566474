// What lists and maps lack in Node 20.

/** Adds to the list under `key`. */
export function addTo<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  lists.get(key)?.push(item) ?? lists.set(key, [item]);
}

/** The groups, and the items in each, keep their order. */
export function groupBy<Key, Item>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) addTo(groups, keyOf(item), item);
  return groups;
}

export function sum(values: ArrayLike<number>): number {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i];
  return total;
}

/** 0 if there are no values. */
export function largest(values: ArrayLike<number>): number {
  let most = values[0] ?? 0;
  for (let i = 0; i < values.length; i++) most = Math.max(most, values[i]);
  return most;
}

export function indicesBelow(count: number): Uint32Array {
  const indices = new Uint32Array(count);
  for (let i = 0; i < count; i++) indices[i] = i;
  return indices;
}

export function allFinite(values: ArrayLike<number>): boolean {
  return Number.isFinite(sum(values));
}

/** The first place from `low` up to `high` that passes a test which all later places pass too, or else `high`. */
export function firstWhere(low: number, high: number, passes: (place: number) => boolean): number {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Takes no more than `count` from the iterator. */
export function firstOf<Item>(items: Iterable<Item>, count: number): Item[] {
  const first: Item[] = [];
  for (const item of items) if (first.push(item) === count) break;
  return first;
}
