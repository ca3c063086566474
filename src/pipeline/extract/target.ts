// What `extract` writes of each frame: a layer's features, the nearest unit of a codebook, or the predicted unit.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { checkLayer, type StoredModel } from '../../checkpoints/stored-model.js';
import { bytesOf } from '../../formats/tensor-file.js';
import { CODEBOOK_FILE, readCodebook } from '../../labels/codebook.js';
import { fittedTo, type LayerCodebook, openCodebookFor } from '../../labels/layer-codebook.js';
import { headOf } from '../../model/heads/index.js';
import type { TargetOptions } from '../../settings/inference.js';
import { fingerprintOf } from '../../support/digest.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { iterationsIn, layout } from '../../support/layout.js';

export type Target =
  | { kind: 'features'; layer?: number }
  | { kind: 'codebook'; layer: number; codebook: LayerCodebook; path: string }
  | { kind: 'predicted'; layer?: undefined; classes: number };

const LAYER_MARK = '{layer}';

export function hasSeveralLayers({ layerIndex }: TargetOptions): boolean {
  return layerIndex === 'all' || Array.isArray(layerIndex);
}

/** One for each layer. */
export async function chooseTargets(model: StoredModel, options: TargetOptions, monitor: Monitor): Promise<Target[]> {
  const { layerIndex, units, codebook } = options;
  const all = Array.from({ length: model.encoder.layers + 1 }, (_, layer) => layer);
  const layers = layerIndex === 'all' ? all : [...new Set([layerIndex].flat())];
  for (const layer of layers) checkLayer(model, layer);
  if (codebook === undefined)
    return layers.map((layer) => (units ? ownUnits(model, layer) : { kind: 'features', layer }));
  if (layers.length > 1 && !codebook.includes(LAYER_MARK)) {
    throw new UsageError(`A codebook is of one layer. Name one for each, as in --codebook 'km-${LAYER_MARK}.bin'.`);
  }
  const targets: Target[] = [];
  for (const layer of layers) {
    const path = layer === undefined ? codebook : codebook.replaceAll(LAYER_MARK, String(layer));
    const { assumption, ...opened } = await openCodebookFor(model, path, layer);
    if ((layer ?? opened.layer) !== opened.layer) {
      throw new UsageError(`--layer-index is ${layer}, and ${path} quantises layer ${opened.layer}. Leave it out.`);
    }
    if (assumption) monitor.report({ type: 'note', message: assumption });
    targets.push({ kind: 'codebook', layer: opened.layer, codebook: opened, path });
  }
  return targets;
}

function ownUnits(model: StoredModel, layerIndex: number | undefined): Target {
  for (const path of codebooksBeside(model)) {
    const codebook = fittedTo(model, readCodebook(path));
    if (typeof codebook === 'string' || (layerIndex ?? codebook.layer) !== codebook.layer) continue;
    return { kind: 'codebook', layer: codebook.layer, codebook, path };
  }
  const classes = headOf(model).units?.classes;
  if (layerIndex === undefined && classes) return { kind: 'predicted', classes };
  const layer = layerIndex === undefined ? 'a layer' : `layer ${layerIndex}`;
  const isFineTuned = headOf(model).vocabulary || headOf(model).labels;
  throw new UsageError(
    `--units needs a codebook fitted on ${layer} of ${model.source}. Name one with --codebook, ` +
      'or make one with `hubert-pretrain label --feature-type hubert`.' +
      (isFineTuned
        ? ' This model is fine-tuned. For the units of the pretrained one, give --checkpoint EXP/iteration-N.'
        : ''),
  );
}

/** Those of the experiment that the checkpoint lies in, the newest first. */
function codebooksBeside({ checkpoint }: StoredModel): string[] {
  if (!checkpoint) return [];
  const experiment = join(checkpoint, '..', '..', '..');
  const paths = iterationsIn(experiment).map((n) => join(layout.labels(layout.run(experiment, n)), CODEBOOK_FILE));
  return paths.filter(existsSync).reverse();
}

export function describeTarget(target: Target): string {
  if (target.kind === 'predicted') return `the head's predictions, among ${target.classes} units,`;
  if (target.kind === 'codebook') return `units of layer ${target.layer}, by ${target.path},`;
  return target.layer === undefined ? 'the final features' : `layer ${target.layer}`;
}

/** All that decides a target's values, whatever the files are called. */
export function identityOf(model: StoredModel, target: Target): Record<string, unknown> {
  const features = { model: model.fingerprint, normalize: model.encoder.normalize, layer: target.layer ?? 'output' };
  if (target.kind === 'features') return features;
  if (target.kind === 'codebook') {
    return { ...features, codebook: target.codebook.fingerprint, classes: target.codebook.classes };
  }
  const { prefix = '' } = headOf(model);
  const head = model.tensors.filter(({ name }) => name.startsWith(prefix));
  return { ...features, head: fingerprintOf(...head.map(({ read }) => bytesOf(read()))), classes: target.classes };
}
