// The first two stages on their own. What they are given is remembered, so the bare command can follow them.
import { relative, resolve } from 'node:path';
import { findCheckpoint } from '../../checkpoints/find.js';
import { readSnapshot } from '../../data/manifest-snapshot.js';
import { readLabelRecord } from '../../labels/record.js';
import { readOptions } from '../../settings/check.js';
import { valuesFor } from '../../settings/given.js';
import { ITERATION, type PretrainOptions, type PretrainSettings } from '../../settings/pretrain.js';
import { readPretrainRequest } from '../../settings/pretrain-request.js';
import type { Request } from '../../settings/request.js';
import { UsageError } from '../../support/errors.js';
import { checkpointSteps, layout } from '../../support/layout.js';
import { labelsFolder } from '../label/request.js';
import type { Control } from '../process/compute.js';
import { pretrain, runChain } from './pretrain.js';

/** Gives the manifests' folder. */
export async function makeManifests(options: PretrainOptions, control: Control = {}): Promise<string> {
  return layout.manifests((await pretrain({ ...options, stopAfter: 'manifest' }, control)).expDir);
}

/** Gives the labels' folder. */
export async function makeLabels(
  given: PretrainOptions & { iteration?: number },
  control: Control = {},
): Promise<string> {
  const { iteration: number, ...options } = { ...given };
  const { iteration: named } = readOptions('makeLabels', { iteration: ITERATION }, { iteration: number });
  const whole = readPretrainRequest(options);
  const { dataset } = readSnapshot(whole.expDir);
  const iteration = named ?? impliedIteration(whole);
  // A raised --iterations is remembered, and would override a later recipe's. So it rises only where it must.
  const isNew = iteration > Number(whole.explicit.all.iterations ?? whole.recipe.all.iterations ?? 1);
  if (isNew) checkHasModel(whole, iteration);
  const iterations = isNew ? iteration : options.iterations;
  await runChain(readPretrainRequest({ ...options, dataset, iterations }, iteration), control, iteration);
  return labelsFolder({ expDir: whole.expDir, iteration });
}

function checkHasModel({ expDir, now }: Request, iteration: number): void {
  const { checkpoint, featureType } = valuesFor(now, iteration);
  const previous = layout.run(expDir, iteration - 1);
  if (checkpoint || featureType === 'mfcc' || checkpointSteps(previous).length > 0) return;
  throw new UsageError(
    `${previous} has no checkpoint to make the labels of iteration ${iteration}. Train it, or name a model with --checkpoint.`,
  );
}

/** Labels from a model are for the iteration after that model's, or after the one that has other labels. */
function impliedIteration({ expDir, now }: Request): number {
  const { checkpoint, featureType, select } = valuesFor(now, 1) as Partial<PretrainSettings>;
  if (!checkpoint && featureType !== 'hubert') return 1;
  const found = checkpoint && findCheckpoint(checkpoint, { select, pretrainingOnly: true });
  const own = found && /^iteration-(\d+)/.exec(relative(expDir, resolve(found)));
  if (own) return Number(own[1]) + 1;
  const first = readLabelRecord(labelsFolder({ expDir, iteration: 1 }));
  return first && first.origin.featureType !== 'hubert' ? 2 : 1;
}
