// The first stage: from a user's files to manifests. It needs no engine.
import fs from 'node:fs';
import { resolve } from 'node:path';
import { readCatalog } from '../../data/corpus/catalog.js';
import { demoAlignments, demoCorpus, generateDemo } from '../../data/corpus/demo.js';
import { downloadSplits } from '../../data/corpus/download.js';
import { snapshotCorpus } from '../../data/corpus/snapshot.js';
import {
  DATASETS,
  type Dataset,
  hasManifests,
  locate,
  manifestFiles,
  readSnapshot,
} from '../../data/manifest-snapshot.js';
import { type CorpusSummary, readCorpusSummary, reportCorpus } from '../../data/manifest-summary.js';
import type { Where } from '../../data/sources/splits.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { removeLeftovers } from '../../support/files.js';
import { layout } from '../../support/layout.js';
import { followCorpus, publish } from './upkeep.js';

export { type CorpusSummary, DATASETS, type Dataset, demoAlignments, readCorpusSummary };

export interface ManifestOptions {
  dataset: Dataset;
  /** Where the corpus lies. By default, where it last lay, or else `data`. The demo has no use for it. */
  rootPath?: string;
  expDir: string;
  validPath?: string;
  /** A table of path, start and end: only these stretches are used. */
  segments?: string;
  /** Splits of a known corpus to fetch into `rootPath` first. */
  download?: string[];
}

/** Makes the manifests, or, if they are there, finds their corpus again and says how it has changed. */
export async function prepareManifests(options: ManifestOptions, monitor: Monitor): Promise<CorpusSummary> {
  const { dataset, segments } = options;
  if (!DATASETS.includes(dataset))
    throw new UsageError(`--dataset is one of ${DATASETS.join(', ')}, not "${dataset}".`);
  const expDir = resolve(options.expDir);
  const stored = hasManifests(expDir) ? readSnapshot(expDir) : undefined;
  if (stored && stored.dataset !== dataset) {
    throw new UsageError(`${expDir} was made with --dataset ${stored.dataset}. Use a new --exp-dir for ${dataset}.`);
  }
  const given = dataset === 'demo' ? demoCorpus(expDir) : options.rootPath;
  const rootPath = resolve(given ?? (stored ? locate(expDir, stored.rootPath) : 'data'));
  const where = {
    dataset,
    expDir,
    rootPath,
    validPath: options.validPath ? resolve(options.validPath) : undefined,
    segments,
  };

  if (fs.existsSync(layout.manifests(expDir))) removeLeftovers(layout.manifests(expDir));
  await obtainCorpus(where, options.download ?? [], monitor);
  const snapshot = stored ? followCorpus(stored, where, monitor) : await snapshotCorpus(where, monitor);
  await publish(snapshot, stored, where, monitor);
  fs.rmSync(manifestFiles(expDir).journal, { force: true });
  const summary = readCorpusSummary(expDir);
  reportCorpus(summary, expDir, monitor);
  return summary;
}

async function obtainCorpus({ dataset, expDir, rootPath }: Where, splits: string[], monitor: Monitor): Promise<void> {
  if (splits.length > 0) {
    if (dataset !== 'librispeech' && dataset !== 'librilight') {
      throw new UsageError(`--download is for --dataset librispeech or librilight, not ${dataset}.`);
    }
    await downloadSplits(readCatalog(dataset), splits, rootPath, monitor);
  }
  if (dataset === 'demo') await generateDemo(expDir, monitor);
}
