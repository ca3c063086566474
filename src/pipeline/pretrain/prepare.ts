// What one process does before the ranks compute: the manifests, labels that came with them, and the plan.
import { resolve } from 'node:path';
import { findPrepared } from '../../data/corpus/prepared.js';
import { hasManifests, preparedLabels } from '../../data/manifest-snapshot.js';
import { readLabelRecord } from '../../labels/record.js';
import type { PretrainSettings } from '../../settings/pretrain.js';
import type { Request } from '../../settings/request.js';
import type { Monitor } from '../../support/events.js';
import { importLabels } from '../label/import.js';
import { labelsFolder } from '../label/request.js';
import { prepareManifests } from '../manifest/manifest.js';
import { commonSettings, type IterationPlan, planIterations } from './plan.js';

export async function prepare(request: Request, ranks: number, monitor: Monitor): Promise<IterationPlan[]> {
  const settings = commonSettings(request);
  const { expDir, dataset, numClasses, stopAfter } = settings;
  const imports = usesPreparedLabels(settings) && stopAfter !== 'manifest';
  // A plan that cannot be met is refused before any work, unless it depends on labels that must be read first.
  const early = usesPreparedLabels(settings) ? undefined : await planIterations(request, ranks, monitor);

  // Once there are manifests, they know where their corpus lies, even after a move.
  const { rootPath, validPath, segments, download } = hasManifests(expDir) ? request.now.all : settings;
  const corpus = { rootPath, validPath, segments, download } as Partial<PretrainSettings>;
  await prepareManifests({ ...corpus, dataset, expDir }, monitor);
  if (imports) await importLabels({ expDir, iteration: 1, numClasses }, monitor);
  return early ?? planIterations(request, ranks, monitor);
}

function usesPreparedLabels({ expDir, dataset, rootPath, checkpoint }: PretrainSettings): boolean {
  const made = readLabelRecord(labelsFolder({ expDir, iteration: 1 }));
  if (made) return made.origin.featureType === 'imported';
  if (checkpoint || dataset === 'demo') return false;
  return Boolean(
    hasManifests(expDir) ? preparedLabels(expDir) : findPrepared(resolve(rootPath ?? 'data'), dataset)?.labels,
  );
}
