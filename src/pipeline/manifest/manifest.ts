// The first stage: from a user's files to manifests. It needs no engine.
import fs from 'node:fs';
import { resolve } from 'node:path';
import { readCatalog } from '../../data/corpus/catalog.js';
import { demoAlignments, generateDemo } from '../../data/corpus/demo.js';
import { downloadSplits } from '../../data/corpus/download.js';
import { snapshotCorpora } from '../../data/corpus/make-manifests.js';
import { type Stretch, stretchAt } from '../../data/corpus/same-audio.js';
import { StoredManifest } from '../../data/manifest.js';
import {
  corporaOf,
  DATASETS,
  type Dataset,
  hasManifests,
  manifestFiles,
  readSnapshot,
  type Snapshot,
} from '../../data/manifest-snapshot.js';
import { type CorpusSummary, readCorpusSummary, reportCorpus } from '../../data/manifest-summary.js';
import { isWhole } from '../../data/manifest-writer.js';
import type { Where } from '../../data/sources/splits.js';
import { reportTrainedOn } from '../../evaluate/trained-on.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { removeLeftovers } from '../../support/files.js';
import { checkpointSteps, layout, SPLITS } from '../../support/layout.js';
import { type Lineage, lineageOf } from '../lineage.js';
import { type CorporaOptions, corporaFor, withBalance } from './corpora.js';
import { followCorpora, storedRoots } from './follow.js';
import { publish } from './upkeep.js';

export { type CorpusSummary, DATASETS, type Dataset, demoAlignments, readCorpusSummary };

export interface ManifestOptions extends CorporaOptions {
  /** The model that training starts from. What it was trained on does not validate. */
  initFrom?: string | null;
}

/** Makes the manifests, or, if they are there, finds their corpora again and says how they have changed. */
export async function prepareManifests(options: ManifestOptions, monitor: Monitor): Promise<CorpusSummary> {
  const expDir = resolve(options.expDir);
  const stored = hasManifests(expDir) ? readSnapshot(expDir) : undefined;
  const corpora = corporaFor({ ...options, expDir }, stored);

  if (fs.existsSync(layout.manifests(expDir))) removeLeftovers(layout.manifests(expDir));
  for (const [i, where] of corpora.entries()) await obtainCorpus(where, (i === 0 && options.download) || [], monitor);
  const start = options.initFrom ? lineageOf(options.initFrom, { pretrainingOnly: true }, monitor) : undefined;
  function* trained(): Generator<Stretch> {
    if (start) for (const phase of ['pretraining', 'finetuning'] as const) yield* start.audio(phase);
  }
  const found = await (stored
    ? followCorpora(stored, corpora, monitor)
    : snapshotCorpora(corpora, { trained }, monitor));
  if (stored) await restoreEntries(found, corpora, trained, monitor);
  await publish(withBalance(found, stored, options.balance, expDir), stored, corpora, monitor);
  fs.rmSync(manifestFiles(expDir).journal, { force: true });
  if (start) checkUnseen(expDir, start, monitor);
  const summary = readCorpusSummary(expDir);
  reportCorpus(summary, expDir, monitor);
  return summary;
}

/** Manifests may have been made before the starting model was named, or by another program. */
function checkUnseen(expDir: string, start: Lineage, monitor: Monitor): void {
  const [run, snapshot] = [layout.run(expDir, 1), readSnapshot(expDir)];
  if (checkpointSteps(run).length > 0) return;
  const valid = new StoredManifest(expDir, 'valid', snapshot);
  const trainedOn = start.trainedOn(Array.from(valid.lengths, (_, index) => stretchAt(valid, index)));
  if (!trainedOn) return;
  const problem = `The model of --init-from was trained on validation audio of ${expDir}.`;
  if (snapshot.validation !== 'prepared' && !fs.existsSync(layout.labels(run))) {
    throw new UsageError(
      `${problem} Remove ${layout.manifests(expDir)} and run this again, to have other audio chosen.`,
    );
  }
  reportTrainedOn(trainedOn, valid.size, 'Validation', monitor);
}

async function restoreEntries(
  snapshot: Snapshot,
  corpora: Where[],
  trained: () => Iterable<Stretch>,
  monitor: Monitor,
): Promise<void> {
  const [{ expDir }] = corpora;
  const { entries } = manifestFiles(expDir);
  if (SPLITS.every((split) => isWhole(entries(split), snapshot.splits[split].utterances + 1))) return;
  monitor.report({
    type: 'note',
    message: `Listing the audio again, since entries in ${layout.manifests(expDir)} were lost.`,
  });
  const asBefore = corporaOf(snapshot).map((record, i) => ({
    ...corpora[i],
    segments: corpora[i].segments ?? (record.detector ? undefined : null),
    validPath:
      corpora[i].validPath ?? (record.validation === 'valid-path' ? storedRoots(record, expDir).valid : undefined),
  }));
  await snapshotCorpora(asBefore, { trained, stored: snapshot }, monitor);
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
