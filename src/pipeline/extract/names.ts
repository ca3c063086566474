// A recording's name can depend on the others: it gains its shard's when a new shard uses the same names, and a
// folder's when a table comes to span more folders. One that an output already has keeps its name there.

import { basename, resolve } from 'node:path';
import { groupBy } from '../../support/collections.js';
import type { Digests, Recording } from './recording.js';
import type { Entry, Store } from './store.js';

export function keepEarlierNames(recordings: readonly Recording[], stores: readonly Store[], digests: Digests): void {
  const names = new Set(recordings.map(({ name }) => name));
  const unclaimed = new Map<string, Entry>();
  for (const { written } of stores) {
    for (const entry of written.values()) if (!names.has(entry.name)) unclaimed.set(entry.name, entry);
  }
  // A file that follows the path of its audio is where a program will look for it, and a corpus's own id stands.
  const mayChange = ({ name, input: { namedBy } }: Recording): boolean =>
    namedBy === 'listing' || (namedBy === 'path' && stores[0].fileOf(name) === undefined);
  const unnamed = new Set(
    recordings.filter(
      (recording) => mayChange(recording) && !stores.some(({ written }) => written.has(recording.name)),
    ),
  );

  const match = (
    keyOf: (item: Entry | Recording) => string,
    isSame: (entry: Entry, recording: Recording) => boolean,
  ): void => {
    const entries = groupBy(unclaimed.values(), keyOf);
    for (const recording of entries.size > 0 ? unnamed : []) {
      const entry = entries
        .get(keyOf(recording))
        ?.find((other) => unclaimed.has(other.name) && isSame(other, recording));
      if (!entry) continue;
      recording.name = entry.name;
      unclaimed.delete(entry.name);
      unnamed.delete(recording);
    }
  };
  const lastPart = ({ name }: Entry | Recording): string => basename(name);
  match(
    ({ stamp }) => stamp,
    () => true,
  );
  // The corpus has been moved or copied.
  match(
    lastPart,
    (entry, recording) => areRelated(entry.name, recording.name) && entry.digest === digests.of(recording),
  );
  // The audio has changed, which the folder must get to see.
  match(lastPart, (entry, { name, input }) => areRelated(entry.name, name) && entry.audio === resolve(input.file));
}

/** Whether one name is the other with more folders in it. */
function areRelated(...names: [string, string]): boolean {
  const [short, long] = names.map((name) => name.split('/')).sort((a, b) => a.length - b.length);
  return long.reduce((found, part) => found + Number(part === short[found]), 0) === short.length;
}
