// What happens to the manifests at the start of every run: they are compared with the audio, and what differs is told.

import fs from 'node:fs';
import { addedFiles, type Mismatch, NameSet, spotCheck } from '../../data/corpus/changes.js';
import { keyPrefix } from '../../data/corpus/make-manifests.js';
import { changedRecordings, restoreCopies } from '../../data/corpus/recheck.js';
import { quoteName, readManifests, type StoredManifest } from '../../data/manifest.js';
import {
  type CorpusRecord,
  corporaOf,
  manifestFiles,
  type Snapshot,
  writeSnapshot,
} from '../../data/manifest-snapshot.js';
import { readLeftOut } from '../../data/manifest-summary.js';
import { isWhole, writeFairseqManifest } from '../../data/manifest-writer.js';
import { findPrepared, lineOfEntry } from '../../data/sources/prepared.js';
import { findSplits, type Where } from '../../data/sources/splits.js';
import { PretrainError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { layout, SPLITS, type Split } from '../../support/layout.js';
import { isInside } from '../../support/paths.js';
import { lineError } from '../../support/text.js';
import { storedRoots } from './follow.js';

type Manifests = Record<Split, StoredManifest>;

/** One corpus of the manifests. */
interface Corpus {
  manifests: Manifests;
  /** Its place among them. */
  index: number;
  record: CorpusRecord;
  where: Where;
  moved: boolean;
}

/** Makes sure that the audio is where `snapshot` says, then writes whatever differs from `stored`. */
export async function publish(
  snapshot: Snapshot,
  stored: Snapshot | undefined,
  places: Where[],
  monitor: Monitor,
): Promise<void> {
  const [{ expDir }] = places;
  const manifests = readManifests(expDir, snapshot);
  const { train, valid } = manifests;
  const converted = SPLITS.some((split) => snapshot.splits[split].converted > 0);
  const restored = stored && converted ? await restoreCopies(manifests, expDir, monitor) : 0;
  if (restored > 0)
    monitor.report({
      type: 'note',
      message: `Made again, since lost or cut: ${formatCount(restored, 'converted file')}.`,
    });

  const corpora = corporaOf(snapshot).map((record, index): Corpus => {
    const before = stored && storedRoots(corporaOf(stored)[index], expDir);
    const moved = !!before && SPLITS.some((split) => manifests[split].roots[index] !== before[split]);
    return { manifests, index, record, where: places[index], moved };
  });
  for (const corpus of corpora) verify(corpus, monitor);
  for (const corpus of stored ? corpora : []) await reportChanges(corpus, monitor);
  const changed = stored && (await changedEntries(manifests, snapshot, expDir, monitor));

  const fairseqPaths = [...train.roots, ...valid.roots, ...(converted ? [layout.audioCache(expDir)] : [])];
  const current = { ...snapshot, fairseqPaths, changed };
  const unchanged = JSON.stringify(current) === JSON.stringify(stored);
  for (const split of SPLITS) {
    if (!unchanged || !isWhole(manifestFiles(expDir).fairseq(split), manifests[split].size + 1))
      writeFairseqManifest(expDir, split, manifests[split]);
  }
  if (!unchanged) writeSnapshot(expDir, current);
  for (const { index } of corpora.filter(({ moved }) => moved))
    monitor.report({ type: 'note', message: `The corpus is now read from ${train.roots[index]}.` });
}

/** Their labels are those of other audio, so they are skipped until they are restored. */
async function changedEntries(
  manifests: Manifests,
  { splits }: Snapshot,
  expDir: string,
  monitor: Monitor,
): Promise<Snapshot['changed']> {
  const changed = await changedRecordings(manifests, expDir, monitor);
  if (changed.length === 0) return undefined;
  const names = changed.slice(0, 3).map(({ path }) => quoteName(path));
  const problem = `Changed since the manifests were made: ${formatCount(changed.length, 'file')}, such as ${names.join(', ')}.`;
  const remedy = 'Restore them, or use a new --exp-dir.';
  if (2 * changed.length > splits.train.files + splits.valid.files) throw new PretrainError(`${problem} ${remedy}`);
  monitor.report({ type: 'warning', message: `${problem} They are skipped. ${remedy}` });
  const entries: Snapshot['changed'] = { train: [], valid: [] };
  for (const { places } of changed) for (const [split, index] of places) entries[split].push(index);
  return entries;
}

/** A few bad files are skipped when they are met. Many mean that this is not the corpus. */
function verify({ manifests, index, record, where, moved }: Corpus, monitor: Monitor): void {
  const groups: Split[][] =
    manifests.train.roots[index] === manifests.valid.roots[index] ? [[...SPLITS]] : [['train'], ['valid']];
  for (const splits of groups) {
    const checks = splits.map((split) => ({ split, ...spotCheck(manifests[split], index) }));
    const tried = checks.reduce((sum, check) => sum + check.tried, 0);
    const all = checks.flatMap(({ split, mismatches }) => mismatches.map((mismatch) => ({ split, ...mismatch })));
    const grave = all.filter(({ readable }) => !readable || (moved && record.validation !== 'prepared'));
    const share = (count: number): string => `${count} of the ${formatCount(tried, 'file')} tried`;
    if (grave.length > tried * (moved ? 0.2 : 0.5)) throw wrongCorpus(grave[0], share(grave.length), record, where);
    if (all.length === 0) continue;
    const message = `The manifests do not match ${share(all.length)}, such as ${quoteName(all[0].path)}: ${all[0].reason}.`;
    monitor.report({ type: 'warning', message });
  }
}

function wrongCorpus(
  first: Mismatch & { split: Split },
  share: string,
  record: CorpusRecord,
  where: Where,
): PretrainError {
  const { expDir, rootPath, dataset } = where;
  const problem = `${share} cannot be used, such as ${quoteName(first.path)}: ${first.reason}.`;
  const manifest = record.validation === 'prepared' && findPrepared(rootPath, dataset)?.manifests[first.split];
  if (manifest) {
    const remedy = 'Check the folder on line 1, or point --root-path at the audio itself to have it prepared anew.';
    return lineError(manifest, lineOfEntry(manifest, first.index), `${problem} ${remedy}`);
  }
  if (isInside(layout.audioCache(expDir), first.path)) {
    return new PretrainError(
      `${problem} Its original is gone or has changed, so it cannot be made again. Restore that, or give its new place with --root-path.`,
    );
  }
  const flag = first.split === 'valid' && record.validation === 'valid-path' ? '--valid-path' : '--root-path';
  return new PretrainError(
    `${problem} If the corpus has moved, give its new place with ${flag}. For another corpus, use a new --exp-dir.`,
  );
}

async function reportChanges({ manifests, index: corpus, record, where }: Corpus, monitor: Monitor): Promise<void> {
  const roots = storedRoots(record, where.expDir);
  // Files that a list does not name were never meant to be used.
  if (record.validation === 'prepared' || record.segments || record.chosen) return;
  if (!SPLITS.every((split) => fs.existsSync(roots[split])) || !fs.existsSync(where.rootPath)) return;
  const ownRoot = record.validation === 'valid-path';
  const prefixes = { train: keyPrefix(record.name, false), valid: keyPrefix(record.name, ownRoot) };
  function* keys(converted: boolean): Generator<string> {
    for (const split of SPLITS) {
      const { first, end } = manifests[split].corpora[corpus];
      for (let index = first; index < end; index++) {
        const { name, copy, member } = manifests[split].entry(index);
        if (!!copy === converted) yield prefixes[split] + (member?.archive ?? name);
      }
    }
    if (converted) for (const { name } of readLeftOut(where.expDir)) yield name;
  }
  const [needed, dispensable] = [new NameSet(keys(false)), new NameSet(keys(true))];
  const known = (key: string): boolean => needed.find(key) || dispensable.find(key);

  const trees = findSplits({ ...where, validPath: ownRoot ? roots.valid : undefined });
  let added: string[] = [];
  for (const split of SPLITS) {
    const tree = trees[split];
    if (typeof tree === 'string') return;
    if (tree) added = added.concat(await addedFiles(tree, prefixes[split], known, monitor));
  }
  // Manifests keep the audio of a folder that would now be taken for a test split.
  if (needed.unfound > 0 && typeof trees.train === 'object') {
    const others = { root: trees.train.root, folders: trees.train.otherSplits ?? [], excluded: [] };
    await addedFiles(others, prefixes.train, known, monitor);
  }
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
