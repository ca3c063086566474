// A layer's output as the features that are clustered. On a GPU, windows go in batches of a few shapes.

import { loadEncoder } from '../checkpoints/load.js';
import type { StoredModel } from '../checkpoints/stored-model.js';
import { type Engine, OutOfMemoryError } from '../engine/engine.js';
import type { Tensor } from '../engine/layers.js';
import { type BatchLimits, GPU_BATCH_SECONDS, GROUP_BATCHES, planBatches, uploadRows } from '../model/batches.js';
import type { Encoder } from '../model/encoder.js';
import type { Instance } from '../model/weights.js';
import { planWindows } from '../model/windows.js';
import { allFinite } from '../support/collections.js';
import { PretrainError } from '../support/errors.js';
import { frameCount, paddedLength, SAMPLE_RATE } from '../support/frames.js';
import type { DecodedWindow, Features } from './features.js';
import { assignPoints } from './nearest.js';

const LIMITS: BatchLimits = {
  batchSeconds: GPU_BATCH_SECONDS,
  paddingSeconds: Number.POSITIVE_INFINITY,
  rows: Number.POSITIVE_INFINITY,
};

interface Row extends DecodedWindow {
  /** Its place in the group. */
  position: number;
  /** With the padding that it would have alone. */
  samples: number;
}

interface EncodedBatch {
  rows: Row[];
  /** [B, T, D] */
  features: Tensor;
}

/** With no dropout and no masking. Takes over `stored`, and loads its weights when first needed. */
export function layerFeatures(engine: Engine, stored: StoredModel, layer: number): Features {
  // One window keeps a CPU busy, so there a batch would only add padding and memory.
  const isBatched = engine.info.device === 'cuda';
  const dim = stored.encoder.width;
  let encoder: Instance<Encoder> | undefined;

  /** Halves a batch that does not fit. The next is tried whole again, so that it does not depend on those before. */
  const encode = (model: Encoder, rows: Row[]): EncodedBatch[] => {
    const waveforms = rows.map(({ values }) => values);
    const [{ samples }] = rows;
    try {
      const features = engine.scope(() => model.forward(engine, ...uploadRows(engine, waveforms, samples), { layer }));
      return [{ rows, features }];
    } catch (error) {
      if (!(error instanceof OutOfMemoryError) || rows.length === 1) throw error;
      const half = Math.ceil(rows.length / 2);
      return [rows.slice(0, half), rows.slice(half)].flatMap((part) => encode(model, part));
    }
  };

  /** `read` gives `width` values for each of the frames b·T + t of a batch. They are handed back by window. */
  const compute = <Values extends Float32Array | Int32Array>(
    group: readonly DecodedWindow[],
    width: number,
    read: (features: Tensor, frames: Int32Array) => Values,
  ): Values[] => {
    encoder ??= loadEncoder(engine, stored);
    const { model } = encoder;
    const all = group.map((window, position): Row => {
      const { length } = window.values;
      return { ...window, position, samples: isBatched ? paddedLength(length) : length };
    });
    const results: Values[] = [];
    engine.scope(() => {
      // Reading waits for a GPU, so every batch is queued before the first is read.
      const batches = planBatches(all, LIMITS).flatMap((rows) => encode(model, rows));
      for (const { rows, features } of batches) {
        const values = engine.scope(() => read(features, keptFrames(rows)));
        let start = 0;
        for (const { position, keepFrom, keepTo } of rows) {
          results[position] = values.subarray(start, start + (keepTo - keepFrom) * width) as Values;
          start += results[position].length;
        }
      }
    });
    return results;
  };

  const finite = (values: Float32Array): Float32Array => {
    if (allFinite(values)) return values;
    throw new PretrainError(
      `Layer ${layer} of ${stored.source} gives NaN or infinite features. Use another checkpoint, or --precision fp32.`,
    );
  };

  return {
    origin: { featureType: 'hubert', layer, model: stored.fingerprint, normalize: stored.encoder.normalize },
    dim,
    rate: 50,
    windows: planWindows,
    inThreads: {},
    groupSamples: isBatched ? GROUP_BATCHES * LIMITS.batchSeconds * SAMPLE_RATE : 0,
    frames: (group) =>
      compute(group, dim, (features, frames) => finite(engine.read(engine.selectFrames(features, frames)))),
    labels: (group, centroids) =>
      compute(group, 1, (features, frames) => {
        const chunk = (start: number, end: number): Tensor => engine.selectFrames(features, frames.slice(start, end));
        const { indices, squaredDistances } = assignPoints(engine, centroids, { count: frames.length, chunk });
        // A frame's distance is finite only if all of its features are.
        finite(squaredDistances);
        return indices;
      }),
    close: () => {
      encoder?.parameters.dispose();
      stored.close();
    },
  };
}

/** As b·T + t, without the padding and the context at each cut. */
function keptFrames(rows: readonly Row[]): Int32Array {
  const rowFrames = frameCount(rows[0].samples);
  const kept: number[] = [];
  for (const [b, { keepFrom, keepTo }] of rows.entries()) {
    for (let t = keepFrom; t < keepTo; t++) kept.push(b * rowFrames + t);
  }
  return Int32Array.from(kept);
}
