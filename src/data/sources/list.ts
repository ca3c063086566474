// From a path that a user names to its utterances. Here alone the source is chosen.
import { statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { systemPath } from '../../audio/audio-file.js';
import type { Monitor } from '../../support/events.js';
import { explained } from '../../support/files.js';
import { listFiles, type Tree } from './folder.js';
import type { Listing } from './source.js';
import { listTable } from './table.js';
import { addTranscribed } from './trans-txt.js';

export function isFolder(path: string): boolean {
  return explained(path, () => statSync(systemPath(path))).isDirectory();
}

/** With `texts`, audio that has none is left out. Without, any file of a folder may be audio. */
export async function listUtterances(place: string | Tree, texts: boolean, monitor: Monitor): Promise<Listing> {
  if (typeof place === 'string') {
    if (isFolder(place)) return listUtterances({ root: place, folders: [''], excluded: [] }, texts, monitor);
    if (texts || /\.[ct]sv$/i.test(place)) return listTable(place);
    return { root: dirname(place), utterances: [{ name: basename(place) }], leftOut: [] };
  }
  const listing: Listing = { root: place.root, utterances: [], leftOut: [] };
  const progress = { type: 'progress', task: 'Listing files', unit: 'files' } as const;
  for await (const names of listFiles(place, monitor)) {
    if (texts) addTranscribed(listing, names);
    else for (const name of names) listing.utterances.push({ name });
    monitor.report({ ...progress, done: listing.utterances.length });
  }
  monitor.report({ ...progress, done: listing.utterances.length, total: listing.utterances.length });
  return listing;
}
