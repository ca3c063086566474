// Finished manifests stay as they are, and follow their corpora to wherever these now lie.

import { segmentsDigest } from '../../data/corpus/cuts.js';
import { type CorpusRecord, corporaOf, locate, placeOf, type Snapshot } from '../../data/manifest-snapshot.js';
import { entriesFingerprint } from '../../data/manifest-writer.js';
import type { Tree } from '../../data/sources/folder.js';
import { isFolder, listUtterances } from '../../data/sources/list.js';
import { audioRoot, findPrepared, preparedEntries } from '../../data/sources/prepared.js';
import { readRows } from '../../data/sources/rows.js';
import { findSplits, type Where } from '../../data/sources/splits.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { bySplit, SPLITS, type Split } from '../../support/layout.js';

/** The snapshot with its places and weights brought up to date. A flag that would have made other manifests is refused. */
export async function followCorpora(stored: Snapshot, corpora: Where[], monitor: Monitor): Promise<Snapshot> {
  const records: CorpusRecord[] = [];
  for (const [i, record] of corporaOf(stored).entries()) {
    const where = corpora[i];
    refuseOtherFlags(record, where);
    const roots =
      record.validation === 'prepared'
        ? preparedRoots(stored, where, monitor)
        : await listedRoots(record, where, monitor);
    const splits = bySplit((split) => ({ ...record.splits[split], root: placeOf(where.expDir, roots[split]) }));
    records.push({ ...record, weight: where.weight, rootPath: placeOf(where.expDir, where.rootPath), splits });
  }
  const [first] = records;
  const splits = bySplit((split) => ({ ...stored.splits[split], root: first.splits[split].root }));
  return { ...stored, rootPath: first.rootPath, splits, corpora: stored.corpora && records };
}

function refuseOtherFlags(stored: CorpusRecord, { expDir, validPath, segments }: Where): void {
  const refuse = (flag: string, how: string): UsageError =>
    new UsageError(`The manifests in ${expDir} were made ${how} ${flag}. Leave the flag out, or use a new --exp-dir.`);
  if (validPath && stored.validation !== 'valid-path') throw refuse('--valid-path', 'without');
  if (segments === null && (stored.detector || stored.segments)) throw refuse('--segments none', 'without');
  const rows = segments ? [...readRows(segments, 'segment')] : undefined;
  if (rows && ![true, false].some((channels) => segmentsDigest(rows, channels) === stored.segments)) {
    throw refuse('--segments', stored.segments ? 'with other' : 'without');
  }
}

export function storedRoots({ splits }: CorpusRecord, expDir: string): Record<Split, string> {
  return bySplit((split) => locate(expDir, splits[split].root));
}

async function listedRoots(stored: CorpusRecord, where: Where, monitor: Monitor): Promise<Record<Split, string>> {
  const rootOf = async (place: Tree | string): Promise<string> =>
    typeof place !== 'string'
      ? place.root
      : isFolder(place)
        ? place
        : (await listUtterances(place, false, monitor)).root;
  const roots = storedRoots(stored, where.expDir);
  const moved = where.rootPath !== locate(where.expDir, stored.rootPath);
  const train = moved ? await rootOf(findSplits(where).train) : roots.train;
  if (stored.validation !== 'valid-path') return { train, valid: train };
  return { train, valid: where.validPath ? await rootOf(where.validPath) : roots.valid };
}

function preparedRoots(
  stored: Snapshot,
  { rootPath, dataset, expDir }: Where,
  monitor: Monitor,
): Record<Split, string> {
  const prepared = findPrepared(rootPath, dataset);
  if (!prepared) {
    if (rootPath === locate(expDir, stored.rootPath)) return storedRoots(stored, expDir);
    throw new UsageError(`${expDir} was made from a prepared folder, and ${rootPath} is not one. Check --root-path.`);
  }
  const changed = SPLITS.find(
    (split) => entriesFingerprint(preparedEntries(prepared.manifests[split])) !== stored.splits[split].fingerprint,
  );
  if (changed) {
    const what = `${prepared.manifests[changed]} lists other audio than when ${expDir} was made from it`;
    if (stored.labels)
      throw new PretrainError(`${what}, so its labels no longer fit. Restore it, or use a new --exp-dir.`);
    monitor.report({
      type: 'warning',
      message: `${what}. The first list is used; a new --exp-dir would take this one.`,
    });
  }
  return { train: audioRoot(rootPath, prepared.manifests.train), valid: audioRoot(rootPath, prepared.manifests.valid) };
}
