// What `extract` writes of each frame: a layer's features, the nearest unit of a codebook, or the predicted unit.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { LABEL_EMBEDDINGS } from '../../checkpoints/foreign.js';
import { loadEncoder } from '../../checkpoints/load.js';
import { checkLayer, type StoredModel, type UnitHead } from '../../checkpoints/stored-model.js';
import type { Engine } from '../../engine/engine.js';
import type { Tensor } from '../../engine/layers.js';
import { CODEBOOK_FILE, readCodebook } from '../../labels/codebook.js';
import { fittedTo, type LayerCodebook, readCodebookFor } from '../../labels/layer-codebook.js';
import { UNIT_HEAD_PREFIX } from '../../model/pretrain-model.js';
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
  | { kind: 'predicted'; layer?: undefined; head: UnitHead };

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
  if (layerIndex === undefined && model.head?.kind === 'units') return { kind: 'predicted', head: model.head };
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
  if (target.kind === 'predicted') return `the head's predictions, among ${target.head.classes} units,`;
  if (target.kind === 'codebook') return `units of layer ${target.layer}, by ${target.path},`;
  return target.layer === undefined ? 'the final features' : `layer ${target.layer}`;
}

export interface Extractor {
  /** [1, N] → features [T, width], or units [T]. Call it in a scope. */
  compute(waveform: Tensor): Float32Array | Int32Array;
  dispose(): void;
}

export function loadExtractor(engine: Engine, model: StoredModel, target: Target): Extractor {
  const arrays = arraysOf(model, target);
  const { model: encoder, parameters } = loadEncoder(engine, model);
  const kept = engine.scope(() => arrays.map(([values, shape]) => engine.keep(engine.upload(values, shape))));
  const [centroids, weight, bias] = kept;
  const requireFinite = (values: Float32Array): void => {
    let sum = 0;
    for (let i = 0; i < values.length; i++) sum += values[i];
    if (Number.isFinite(sum)) return;
    throw new PretrainError(`${model.source} gives NaN or infinite features. Use an earlier checkpoint.`);
  };
  return {
    compute(waveform): Float32Array | Int32Array {
      const features = encoder.forward(engine, waveform, undefined, { layer: target.layer });
      if (target.kind === 'features') {
        const values = engine.read(features);
        requireFinite(values);
        return values;
      }
      const points = target.kind === 'predicted' ? engine.linear(features, { weight, bias }) : features;
      const { indices, squaredDistances } = engine.nearest(points, centroids);
      requireFinite(squaredDistances);
      return indices;
    },
    dispose(): void {
      for (const tensor of kept) engine.dispose(tensor);
      parameters.dispose();
    },
  };
}

/** The centroids, and for predicted units the projection before them. */
function arraysOf(model: StoredModel, target: Target): [values: Float32Array, shape: number[]][] {
  if (target.kind === 'features') return [];
  if (target.kind === 'codebook') return [[target.codebook.centroids, [target.codebook.classes, target.codebook.dim]]];
  const { classes, finalDim } = target.head;
  // Among embeddings of one length, the nearest has the highest cosine, which is the head's logit.
  const embeddings = model.read(LABEL_EMBEDDINGS);
  for (let start = 0; start < embeddings.length; start += finalDim) {
    const row = embeddings.subarray(start, start + finalDim);
    const length = Math.hypot(...row) || 1;
    row.set(row.map((value) => value / length));
  }
  return [
    [embeddings, [classes, finalDim]],
    [model.read(`${UNIT_HEAD_PREFIX}final_proj.weight`), [finalDim, model.encoder.width]],
    [model.read(`${UNIT_HEAD_PREFIX}final_proj.bias`), [finalDim]],
  ];
}
