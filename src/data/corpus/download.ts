// --download: fetches, checks and unpacks splits of a known corpus. A split's folder appears only when it is whole.

import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { explainFileError, messageOf, PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { chunksWithProgress, explained, makeFolder, namesIn, removeIfEmpty } from '../../support/files.js';
import { waitForLock } from '../../support/lock.js';
import { corpusFolder } from '../sources/splits.js';
import type { Archive, Catalog } from './catalog.js';
import { fetchFile, type Patience } from './fetch-file.js';

/** Hidden, so that the search for audio passes over it. */
const WORK_FOLDER = '.download';

export async function downloadSplits(
  catalog: Catalog,
  splits: string[],
  rootPath: string,
  monitor: Monitor,
  patience?: Patience,
): Promise<void> {
  const unknown = splits.find((split) => !Object.hasOwn(catalog.splits, split));
  if (unknown !== undefined) {
    const known = Object.keys(catalog.splits).join(', ');
    throw new UsageError(`--download: ${catalog.name} has no split "${unknown}". Its splits are ${known}.`);
  }
  for (const split of splits) {
    const archive = catalog.splits[split];
    const target = placeFor(archive, corpusFolder(rootPath, catalog.name));
    const work = join(rootPath, WORK_FOLDER, split);
    const isThere = (): boolean => namesIn(target).length > 0;
    // With nothing to do, the root may be read-only.
    if (isThere() && !fs.existsSync(work)) continue;
    await alone(work, monitor, async (locked) => {
      if (!isThere()) {
        makeFolder(work);
        await unpack(await obtain(archive, rootPath, work, locked, patience), archive.folder, work, target, locked);
        monitor.report({ type: 'note', message: `Unpacked ${split} in ${target}.` });
      }
      explained(work, () => fs.rmSync(work, { recursive: true, force: true }));
    });
  }
}

/** Experiments that share a root take turns at a split's work folder, so the later ones find the split there. */
async function alone(work: string, monitor: Monitor, task: (monitor: Monitor) => Promise<void>): Promise<void> {
  const folder = `${work}.lock`;
  const lock = await waitForLock(folder, `fetching ${basename(work)}`, monitor);
  try {
    await task({ report: (event) => monitor.report(event), signal: AbortSignal.any([monitor.signal, lock.lost]) });
  } finally {
    lock.release();
    // They may hold another's lock, or a download that is not finished.
    removeIfEmpty([folder, dirname(folder)]);
  }
}

/** A split goes beside those that are there. Only a new corpus gets the folder that its archive has. */
function placeFor({ folder }: Archive, root: string): string {
  const isCorpus = basename(root).toLowerCase() === dirname(folder).toLowerCase();
  return join(
    root,
    isCorpus || namesIn(root).some((name) => /^(train|dev)-[^.]*$/.test(name)) ? basename(folder) : folder,
  );
}

/** The path of the archive, checked: the user's own copy, or a download. */
async function obtain(
  archive: Archive,
  rootPath: string,
  work: string,
  monitor: Monitor,
  patience?: Patience,
): Promise<string> {
  const name = basename(archive.url);
  const brought = join(rootPath, name);
  if (fs.existsSync(brought)) {
    if (await matches(brought, archive.checksum, monitor)) return brought;
    throw new PretrainError(
      `${brought} fails its checksum: it is incomplete or damaged. Remove it to download it anew.`,
    );
  }
  const mirror = process.env.HUBERT_PRETRAIN_MIRROR?.replace(/\/+$/, '');
  const url = mirror ? `${mirror}/${name}` : archive.url;
  const path = join(work, name);
  for (let tries = 0; tries < 2; tries++) {
    if (tries > 0) monitor.report({ type: 'warning', message: `${name} fails its checksum. Downloading it again.` });
    await fetchFile(url, path, monitor, patience);
    if (await matches(path, archive.checksum, monitor)) return path;
    fs.rmSync(path);
  }
  throw new PretrainError(
    `${url} failed its checksum (${archive.checksum}) twice, and nothing was unpacked. The server, or a proxy on the ` +
      'way, sends another file than the published one. Try later, or from another network.',
  );
}

async function matches(path: string, checksum: string, monitor: Monitor): Promise<boolean> {
  const [algorithm, expected] = checksum.split(':');
  const hash = createHash(algorithm);
  for await (const chunk of chunksWithProgress(path, `Checking ${basename(path)}`, monitor)) hash.update(chunk);
  return hash.digest('hex') === expected;
}

/** Takes only ordinary files and folders, and only by relative paths that stay below the work folder. */
async function unpack(path: string, folder: string, work: string, target: string, monitor: Monitor): Promise<void> {
  const { UnpackSync } = await import('tar');
  const staging = join(work, 'unpacked');
  fs.rmSync(staging, { recursive: true, force: true });
  fs.mkdirSync(staging);
  let failure: unknown;
  const unpacker = new UnpackSync({
    cwd: staging,
    strict: true,
    preserveOwner: false,
    filter: (name, entry) =>
      'type' in entry &&
      ['File', 'OldFile', 'Directory'].includes(entry.type) &&
      !/^[/\\]|(^|[/\\])\.\.([/\\]|$)/.test(name),
  });
  unpacker.on('error', (error) => {
    failure ??= error;
  });
  for await (const chunk of chunksWithProgress(path, `Unpacking ${basename(path)}`, monitor)) {
    unpacker.write(chunk);
    if (failure) break;
  }
  unpacker.end();
  if (failure) {
    const explanation = explainFileError(failure, dirname(target));
    throw explanation === failure ? new PretrainError(`Cannot unpack ${path}: ${messageOf(failure)}.`) : explanation;
  }
  const unpacked = join(staging, folder);
  if (!fs.existsSync(unpacked)) throw new PretrainError(`${path} has no folder ${folder}. Unpack it yourself.`);
  explained(target, () => {
    makeFolder(dirname(target));
    // The licence and the lists of speakers and books lie beside the split.
    for (const entry of fs.readdirSync(dirname(unpacked), { withFileTypes: true })) {
      const beside = join(dirname(target), entry.name);
      if (entry.isFile() && !fs.existsSync(beside)) fs.renameSync(join(dirname(unpacked), entry.name), beside);
    }
    fs.renameSync(unpacked, target);
  });
}
