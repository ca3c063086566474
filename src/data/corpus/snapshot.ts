// Makes the manifests of a corpus for pretraining.
import { resolve } from 'node:path';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import type { Split } from '../../support/layout.js';
import { type Entry, quoteName } from '../manifest.js';
import { manifestFiles, placeOf, type Snapshot } from '../manifest-snapshot.js';
import { recordSplits, writeLeftOut } from '../manifest-writer.js';
import { listUtterances } from '../sources/list.js';
import { audioRoot, findPrepared, type Prepared, preparedEntries } from '../sources/prepared.js';
import type { LeftOut } from '../sources/source.js';
import { findSplits, type Where } from '../sources/splits.js';
import { type Built, buildEntries } from './build.js';
import { cutByTable, cutByVoiceActivity } from './cuts.js';
import { divide, divideRecording } from './hold-out.js';

/** Marks the keys of files below --valid-path. No name below a root starts with a slash. */
export const VALID_PATH_KEY = '/valid/';

export async function snapshotCorpus(where: Where, monitor: Monitor): Promise<Snapshot> {
  const { dataset, expDir, rootPath } = where;
  const prepared = findPrepared(rootPath, dataset);
  const made = await (prepared ? snapshotPrepared(prepared, where, monitor) : snapshotListed(where, monitor));
  return { dataset, rootPath: placeOf(expDir, rootPath), ...made };
}

type Made = Omit<Snapshot, 'dataset' | 'rootPath'>;

async function snapshotPrepared(prepared: Prepared, where: Where, monitor: Monitor): Promise<Made> {
  if (where.validPath || where.segments) {
    throw new UsageError(
      `${where.rootPath} is already prepared, and ${where.validPath ? '--valid-path' : '--segments'} would change ` +
        'its manifests. Leave that flag out, or point --root-path at the audio itself.',
    );
  }
  const [train, valid] = (['train', 'valid'] as const).map((split) => ({
    root: audioRoot(prepared, split),
    entries: preparedEntries(prepared.manifests[split]),
  }));
  const splits = await recordSplits(where.expDir, { train, valid }, [], monitor);
  return { validation: 'prepared', splits, labels: prepared.labels };
}

async function snapshotListed(where: Where, monitor: Monitor): Promise<Made> {
  const { dataset, expDir, rootPath, validPath } = where;
  const trees = findSplits(where);
  if (trees.unused.length > 0)
    monitor.report({ type: 'note', message: `Not used for pretraining: ${trees.unused.join(', ')}.` });
  const listings = [await listUtterances(trees.train, false, monitor)];
  if (trees.valid) listings.push(await listUtterances(trees.valid, false, monitor));
  const segments = where.segments && cutByTable(listings, where.segments, rootPath, monitor);
  if (dataset === 'librilight') listings.forEach(cutByVoiceActivity);

  const keyOf = (name: string, listing: number): string => (listing > 0 && validPath ? VALID_PATH_KEY + name : name);
  const built = await buildEntries(listings, expDir, keyOf, monitor);
  const [train, valid] = built;
  const leftOut = built.flatMap((part, i) =>
    part.leftOut.map(({ name, reason }) => ({ name: keyOf(name, i), reason })),
  );
  if (train.entries.length === 0) throw nothingUsable(train, leftOut, expDir);
  if (validPath && valid.entries.length === 0) throw nothingUsable(valid, leftOut, expDir);

  const held = valid?.entries.length > 0 ? undefined : (divide(train.entries) ?? divideOnly(train, monitor));
  const splits = held
    ? { train: { ...train, entries: held.train }, valid: { ...train, entries: held.valid } }
    : { train, valid };
  const [silent, measured] = [train.silent + (valid?.silent ?? 0), train.measured + (valid?.measured ?? 0)];
  return {
    validation: validPath ? 'valid-path' : held ? 'held-out' : 'dev-split',
    splits: await recordSplits(expDir, splits, leftOut, monitor),
    silentShare: measured > 0 ? silent / measured : undefined,
    segments,
  };
}

function divideOnly({ root, entries }: Built, monitor: Monitor): Record<Split, Entry[]> {
  const parts = divideRecording(entries);
  const path = resolve(root, entries[0].name);
  if (!parts) throw new PretrainError(`${path} is the only recording, and too short to train on. Add more audio.`);
  const message =
    'There is one recording, so its end is the validation set, which flatters the model. See --valid-path.';
  monitor.report({ type: 'warning', message });
  return parts;
}

function nothingUsable({ root, leftOut }: Built, all: LeftOut[], expDir: string): PretrainError {
  if (leftOut.length === 0) return new PretrainError(`Found no audio to use in ${root}. Check the path.`);
  writeLeftOut(expDir, all);
  const examples = leftOut.slice(0, 3).map(({ name, reason }) => `\n  ${quoteName(name)}: ${reason}`);
  return new PretrainError(
    `No file in ${root} can be used. ${manifestFiles(expDir).leftOut} gives each reason, such as:${examples.join('')}`,
  );
}
