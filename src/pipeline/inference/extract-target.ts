// What `extract` writes of each frame: a layer's features, the nearest unit of a codebook, or the predicted unit.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { loadModel } from '../../checkpoints/load.js';
import { checkLayer, type StoredModel } from '../../checkpoints/stored-model.js';
import type { Engine } from '../../engine/engine.js';
import type { Tensor } from '../../engine/layers.js';
import { CODEBOOK_FILE, readCodebook } from '../../labels/codebook.js';
import { fittedTo, type LayerCodebook, readCodebookFor } from '../../labels/layer-codebook.js';
import { bestClasses } from '../../model/greedy.js';
import { headOf } from '../../model/heads/index.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import { iterationsIn, layout } from '../../support/layout.js';

export interface TargetOptions {
  /** Counted from 1, and taken before any final norm; 0 is the input of the first layer. By default, the output. */
  layerIndex?: number;
  /** Units rather than features. */
  units?: boolean;
  /** A codebook, or its labels folder. It implies `units`. */
  codebook?: string;
}

export type Target =
  | { kind: 'features'; layer?: number }
  | { kind: 'codebook'; layer: number; codebook: LayerCodebook; path: string }
  | { kind: 'predicted'; layer?: undefined; classes: number };

export function chooseTarget(model: StoredModel, { layerIndex, units, codebook: named }: TargetOptions): Target {
  checkLayer(model, layerIndex);
  if (named !== undefined) {
    const codebook = readCodebookFor(model, named);
    if (layerIndex !== undefined && layerIndex !== codebook.layer) {
      throw new UsageError(
        `--layer-index is ${layerIndex}, and ${named} quantises layer ${codebook.layer}. Leave it out.`,
      );
    }
    return { kind: 'codebook', layer: codebook.layer, codebook, path: named };
  }
  if (!units) return { kind: 'features', layer: layerIndex };

  for (const path of codebooksBeside(model)) {
    const codebook = fittedTo(model, readCodebook(path));
    if (typeof codebook === 'string' || (layerIndex ?? codebook.layer) !== codebook.layer) continue;
    return { kind: 'codebook', layer: codebook.layer, codebook, path };
  }
  const classes = headOf(model).units?.classes;
  if (layerIndex === undefined && classes) return { kind: 'predicted', classes };
  const layer = layerIndex === undefined ? 'a layer' : `layer ${layerIndex}`;
  throw new UsageError(
    `--units needs a codebook fitted on ${layer} of ${model.source}. Name one with --codebook, ` +
      'or make one with `hubert-pretrain label --feature-type hubert`.',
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

export interface Extractor {
  /** [1, N] → features [T, width], or units [T]. Call it in a scope. */
  compute(waveform: Tensor): Float32Array | Int32Array;
  dispose(): void;
}

export function loadExtractor(engine: Engine, stored: StoredModel, target: Target): Extractor {
  const { model, parameters } = loadModel(engine, stored);
  const finite = (values: Float32Array): Float32Array => {
    let sum = 0;
    for (let i = 0; i < values.length; i++) sum += values[i];
    if (Number.isFinite(sum)) return values;
    throw new PretrainError(`${stored.source} gives NaN or infinite features. Use an earlier checkpoint.`);
  };
  return {
    compute(waveform): Float32Array | Int32Array {
      const features = model.encoder.forward(engine, waveform, undefined, { layer: target.layer });
      if (target.kind === 'features') return finite(engine.read(features));
      if (target.kind === 'predicted') {
        const frames = engine.selectFrames(
          features,
          Int32Array.from({ length: features.shape[1] }, (_, t) => t),
        );
        return bestClasses(finite(engine.read(model.logits(engine, frames))), target.classes);
      }
      const { centroids, classes, dim } = target.codebook;
      const { indices, squaredDistances } = engine.nearest(features, engine.upload(centroids, [classes, dim]));
      finite(squaredDistances);
      return indices;
    },
    dispose: () => parameters.dispose(),
  };
}
