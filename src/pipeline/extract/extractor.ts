// A model that gives features or units for a batch of waveforms, at several layers in one pass.

import { firstLayers } from '../../checkpoints/first-layers.js';
import { loadModel } from '../../checkpoints/load.js';
import { openModel } from '../../checkpoints/open.js';
import type { StoredModel } from '../../checkpoints/stored-model.js';
import { bestClasses } from '../../decode/greedy.js';
import type { Engine } from '../../engine/engine.js';
import type { Tensor } from '../../engine/layers.js';
import { unpadRows, uploadRows } from '../../model/batches.js';
import type { Hubert } from '../../model/hubert.js';
import type { Instance } from '../../model/weights.js';
import type { TargetOptions } from '../../settings/inference.js';
import { allFinite } from '../../support/collections.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { isOnnxFile, type ModelOptions, openOnnxExtractor } from '../inference/onnx-model.js';
import { chooseTargets, describeTarget, identityOf, type Target } from './target.js';

/** Features [T, width], or units [T]. */
export type Values = Float32Array | Int32Array;

/** One of the things that an extractor gives. */
export interface Tap {
  layer?: number;
  /** The values for each frame. */
  width: number;
  /** As in "layer 6 from exp". */
  description: string;
  /** All that decides the values. */
  made: Record<string, unknown>;
}

export interface Extractor {
  readonly taps: readonly Tap[];
  /** Waveforms of one frame to one window → for each tap, the values of each waveform. */
  compute(waveforms: readonly Float32Array[]): Promise<Values[][]>;
  close(): Promise<void>;
}

export async function openExtractor(
  options: ModelOptions & TargetOptions,
  engine: Engine,
  monitor: Monitor,
): Promise<Extractor> {
  if (isOnnxFile(options.checkpoint)) return onnxExtractor(options);
  const model = await openModel(options.checkpoint, { ...options, withoutCtcHead: true }, monitor);
  try {
    return engineExtractor(engine, model, await chooseTargets(model, options, monitor));
  } catch (error) {
    model.close();
    throw error;
  }
}

/** Takes over `stored`. Only the layers needed are loaded, and only once there is something to compute. */
export function engineExtractor(engine: Engine, stored: StoredModel, targets: readonly Target[]): Extractor {
  const deepest = targets.some(({ layer }) => layer === undefined)
    ? undefined
    : Math.max(...targets.map(({ layer = 0 }) => layer));
  let instance: Instance<Hubert> | undefined;
  return {
    taps: targets.map((target) => ({
      layer: target.layer,
      width: target.kind === 'features' ? stored.encoder.width : 1,
      description: `${describeTarget(target)} from ${stored.source}`,
      made: { ...identityOf(stored, target), precision: engine.info.precision },
    })),
    async compute(waveforms): Promise<Values[][]> {
      instance ??= loadModel(engine, firstLayers(stored, deepest));
      const { model } = instance;
      const results: Values[][] = [];
      const onLayer = (layer: number | undefined, features: Tensor): void => {
        for (const [i, target] of targets.entries()) {
          if (target.layer !== layer) continue;
          const [values, checked] = engine.scope(() => valuesOf(engine, model, target, features));
          if (!unpadRows(checked, waveforms).every(allFinite)) {
            throw new PretrainError(`${stored.source} gives NaN or infinite features. Use an earlier checkpoint.`);
          }
          results[i] = unpadRows(values, waveforms);
        }
      };
      engine.scope(() => {
        const [batch, lengths] = uploadRows(engine, waveforms);
        onLayer(undefined, model.encoder.forward(engine, batch, lengths, { layer: deepest, onLayer }));
      });
      return results;
    },
    async close(): Promise<void> {
      instance?.parameters.dispose();
      stored.close();
    },
  };
}

/** Of features [B, T, D]: a target's values, and numbers that are finite if those can be trusted. Both [B, T, …]. */
function valuesOf(engine: Engine, model: Hubert, target: Target, features: Tensor): [Values, Float32Array] {
  if (target.kind === 'features') {
    const values = engine.read(features);
    return [values, values];
  }
  if (target.kind === 'predicted') {
    const every = Int32Array.from({ length: features.shape[0] * features.shape[1] }, (_, frame) => frame);
    const logits = engine.read(model.logits(engine, engine.selectFrames(features, every)));
    return [bestClasses(logits, target.classes), logits];
  }
  const { centroids, classes, dim } = target.codebook;
  const { indices, squaredDistances } = engine.nearest(features, engine.upload(centroids, [classes, dim]));
  return [indices, squaredDistances];
}

async function onnxExtractor({ layerIndex, ...options }: ModelOptions & TargetOptions): Promise<Extractor> {
  if (typeof layerIndex !== 'number' && layerIndex !== undefined) {
    throw new UsageError(`${options.checkpoint} gives one layer. For several, name the checkpoint that it came from.`);
  }
  const model = await openOnnxExtractor({ ...options, layerIndex });
  const description = `${model.description} from ${model.source}`;
  return {
    taps: [{ width: model.width ?? 1, description, made: { model: model.identity } }],
    compute: async (waveforms) => [await model.computeAll(waveforms)],
    close: () => model.close(),
  };
}
