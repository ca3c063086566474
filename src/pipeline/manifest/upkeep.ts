// What happens to finished manifests at the start of every run: they stay as they are, and follow their corpus.
import fs from 'node:fs';
import { addedFiles, type Mismatch, NameSet, spotCheck } from '../../data/corpus/changes.js';
import { segmentsDigest } from '../../data/corpus/cuts.js';
import { VALID_PATH_KEY } from '../../data/corpus/snapshot.js';
import { quoteName, StoredManifest } from '../../data/manifest.js';
import {
  isInside,
  locate,
  manifestFiles,
  placeOf,
  type Snapshot,
  writeSnapshot,
} from '../../data/manifest-snapshot.js';
import { readLeftOut } from '../../data/manifest-summary.js';
import { entriesFingerprint, writeFairseqManifest } from '../../data/manifest-writer.js';
import { audioRoot, findPrepared, lineOfEntry, preparedEntries } from '../../data/sources/prepared.js';
import { readRows } from '../../data/sources/rows.js';
import { findSplits, type Where } from '../../data/sources/splits.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { layout, SPLITS, type Split } from '../../support/layout.js';
import { lineError } from '../../support/text.js';

type Manifests = Record<Split, StoredManifest>;

/** The snapshot with its places brought up to date. A flag that would have made other manifests is refused. */
export function followCorpus(stored: Snapshot, where: Where, monitor: Monitor): Snapshot {
  const { expDir, rootPath, validPath, segments } = where;
  const refuse = (flag: string, how: string): UsageError =>
    new UsageError(`The manifests in ${expDir} were made ${how} ${flag}. Leave the flag out, or use a new --exp-dir.`);
  if (validPath && stored.validation !== 'valid-path') throw refuse('--valid-path', 'without');
  if (segments && segmentsDigest(readRows(segments, 'segment')) !== stored.segments) {
    throw refuse('--segments', stored.segments ? 'with other' : 'without');
  }
  const roots = stored.validation === 'prepared' ? preparedRoots(stored, where, monitor) : rawRoots(stored, where);
  const [train, valid] = SPLITS.map((split) => ({ ...stored.splits[split], root: placeOf(expDir, roots[split]) }));
  return { ...stored, rootPath: placeOf(expDir, rootPath), splits: { train, valid } };
}

function storedRoots({ splits }: Snapshot, expDir: string): Record<Split, string> {
  return { train: locate(expDir, splits.train.root), valid: locate(expDir, splits.valid.root) };
}

function rawRoots(stored: Snapshot, where: Where): Record<Split, string> {
  const roots = storedRoots(stored, where.expDir);
  const moved = where.rootPath !== locate(where.expDir, stored.rootPath);
  const train = moved ? findSplits(where).train.root : roots.train;
  return { train, valid: stored.validation === 'valid-path' ? (where.validPath ?? roots.valid) : train };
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
  return { train: audioRoot(prepared, 'train'), valid: audioRoot(prepared, 'valid') };
}

/** Makes sure that the audio is where `snapshot` says, then writes whatever differs from `stored`. */
export async function publish(
  snapshot: Snapshot,
  stored: Snapshot | undefined,
  where: Where,
  monitor: Monitor,
): Promise<void> {
  const { expDir } = where;
  const [train, valid] = SPLITS.map((split) => new StoredManifest(expDir, split, snapshot));
  const manifests = { train, valid };
  const moved = !!stored && SPLITS.some((split) => manifests[split].root !== storedRoots(stored, expDir)[split]);
  verify(manifests, snapshot, moved, where, monitor);
  if (stored && snapshot.validation !== 'prepared') await reportChanges(manifests, snapshot, where, monitor);

  const current = { ...snapshot, fairseqPaths: [train.root, valid.root] };
  if (SPLITS.some((split) => snapshot.splits[split].converted > 0))
    current.fairseqPaths.push(layout.audioCache(expDir));
  const unchanged = JSON.stringify(current) === JSON.stringify(stored);
  for (const split of SPLITS) {
    if (!unchanged || !fs.existsSync(manifestFiles(expDir).fairseq(split)))
      writeFairseqManifest(expDir, split, manifests[split]);
  }
  if (!unchanged) writeSnapshot(expDir, current);
  if (moved) monitor.report({ type: 'note', message: `The corpus is now read from ${train.root}.` });
}

/** A few bad files are skipped when they are met. Many mean that this is not the corpus. */
function verify(manifests: Manifests, snapshot: Snapshot, moved: boolean, where: Where, monitor: Monitor): void {
  const groups: Split[][] = manifests.train.root === manifests.valid.root ? [[...SPLITS]] : [['train'], ['valid']];
  for (const splits of groups) {
    const checks = splits.map((split) => ({ split, ...spotCheck(manifests[split]) }));
    const tried = checks.reduce((sum, check) => sum + check.tried, 0);
    const all = checks.flatMap(({ split, mismatches }) => mismatches.map((mismatch) => ({ split, ...mismatch })));
    const grave = all.filter(({ readable }) => !readable || (moved && snapshot.validation !== 'prepared'));
    const share = (count: number): string => `${count} of the ${formatCount(tried, 'file')} tried`;
    if (grave.length > tried * (moved ? 0.2 : 0.5)) throw wrongCorpus(grave[0], share(grave.length), snapshot, where);
    if (all.length === 0) continue;
    const message = `The manifests do not match ${share(all.length)}, such as ${quoteName(all[0].path)}: ${all[0].reason}.`;
    monitor.report({ type: 'warning', message });
  }
}

function wrongCorpus(
  first: Mismatch & { split: Split },
  share: string,
  snapshot: Snapshot,
  where: Where,
): PretrainError {
  const { expDir, rootPath, dataset } = where;
  const problem = `${share} cannot be used, such as ${quoteName(first.path)}: ${first.reason}.`;
  const manifest = snapshot.validation === 'prepared' && findPrepared(rootPath, dataset)?.manifests[first.split];
  if (manifest) {
    const remedy = 'Check the folder on line 1, or point --root-path at the audio itself to have it prepared anew.';
    return lineError(manifest, lineOfEntry(manifest, first.index), `${problem} ${remedy}`);
  }
  if (isInside(layout.audioCache(expDir), first.path)) {
    return new PretrainError(
      `${problem} To convert the audio again, remove ${layout.manifests(expDir)} and run the same command.`,
    );
  }
  const flag = first.split === 'valid' && snapshot.validation === 'valid-path' ? '--valid-path' : '--root-path';
  return new PretrainError(
    `${problem} If the corpus has moved, give its new place with ${flag}. For another corpus, use a new --exp-dir.`,
  );
}

async function reportChanges(manifests: Manifests, snapshot: Snapshot, where: Where, monitor: Monitor): Promise<void> {
  const { train, valid } = manifests;
  // With --segments, files that the table does not name were never meant to be used.
  if (snapshot.segments || !fs.existsSync(train.root) || !fs.existsSync(valid.root)) return;
  const ownRoot = snapshot.validation === 'valid-path';
  const prefix = ownRoot ? VALID_PATH_KEY : '';
  function* keys(converted: boolean): Generator<string> {
    for (const [manifest, start] of [
      [train, ''],
      [valid, prefix],
    ] as const) {
      for (let index = 0; index < manifest.size; index++) {
        const { name, copy } = manifest.entry(index);
        if (!!copy === converted) yield start + name;
      }
    }
    if (converted) for (const { name } of readLeftOut(where.expDir)) yield name;
  }
  const [needed, dispensable] = [new NameSet(keys(false)), new NameSet(keys(true))];
  const known = (key: string): boolean => needed.find(key) || dispensable.find(key);

  const trees = findSplits({ ...where, validPath: ownRoot ? valid.root : undefined });
  let added = await addedFiles(trees.train, '', known, monitor);
  if (trees.valid) added = added.concat(await addedFiles(trees.valid, prefix, known, monitor));
  const warn = (message: string): void => monitor.report({ type: 'warning', message });
  if (added.length > 0) {
    warn(
      `Unused: ${formatCount(added.length, 'file')} added since the manifests were made, such as ` +
        `${quoteName(added[0])}. A new --exp-dir would include them.`,
    );
  }
  if (needed.unfound > 0)
    warn(`Gone since the manifests were made, and skipped: ${formatCount(needed.unfound, 'file')}.`);
}
