// The features that are clustered, computed a window at a time so that memory does not grow with a recording.
import { divideByDeviations, MFCC_DIM } from '../audio/mfcc.js';
import { loadEncoder } from '../checkpoints/load.js';
import type { StoredModel } from '../checkpoints/stored-model.js';
import type { DecodePool, DecodeRequest } from '../data/decode-pool.js';
import { type BadFiles, spanOf, type Utterances } from '../data/utterances.js';
import type { Engine } from '../engine/engine.js';
import type { Encoder } from '../model/encoder.js';
import type { Instance } from '../model/weights.js';
import { type InferenceWindow, planWindows } from '../model/windows.js';
import { PretrainError } from '../support/errors.js';
import type { FeatureOrigin } from './origin.js';
import { type LabelRate, labelCount } from './record.js';

export interface Features {
  readonly origin: FeatureOrigin;
  readonly dim: number;
  readonly rate: LabelRate;
  /** The frames that they keep, at `rate`, are in order those of the whole utterance. */
  windows(samples: number): InferenceWindow[];
  /** What the decoding threads do with a window's samples. */
  readonly inThreads: Omit<DecodeRequest, 'span'>;
  /** What they gave → [frames, dim]. */
  finish(decoded: Float32Array): Float32Array;
  close(): void;
}

/** `varianceNorm` needs `meanNorm`. */
export function mfccFeatures(meanNorm: boolean, varianceNorm = false): Features {
  return {
    origin: { featureType: 'mfcc', meanNorm, ...(varianceNorm && { varianceNorm }) },
    dim: MFCC_DIM,
    rate: 100,
    windows: (total) =>
      planWindows(total).map(({ offset, samples, keepFrom, keepTo }, i, all) =>
        // The last window runs on to the end, where there may be room for one more frame at the finer rate.
        i + 1 < all.length
          ? { offset, samples, keepFrom: 2 * keepFrom, keepTo: 2 * keepTo }
          : { offset, samples: total - offset, keepFrom: 2 * keepFrom, keepTo: labelCount(total - offset, 100) },
      ),
    inThreads: { mfcc: { meanNorm } },
    finish: (decoded) => (varianceNorm ? divideByDeviations(decoded) : decoded),
    close: () => {},
  };
}

/** A layer's output, with no dropout and no masking. Takes over `stored`, and loads its weights when first needed. */
export function layerFeatures(engine: Engine, stored: StoredModel, layer: number): Features {
  let encoder: Instance<Encoder> | undefined;
  return {
    origin: { featureType: 'hubert', layer, model: stored.fingerprint, normalize: stored.encoder.normalize },
    dim: stored.encoder.width,
    rate: 50,
    windows: planWindows,
    inThreads: {},
    finish: (samples) => {
      encoder ??= loadEncoder(engine, stored);
      const { model } = encoder;
      // Each window goes alone, so its features do not depend on how the work was shared out.
      const frames = engine.scope(() =>
        engine.read(model.forward(engine, engine.upload(samples, [1, samples.length]), undefined, { layer })),
      );
      if (Number.isFinite(sumOf(frames))) return frames;
      throw new PretrainError(
        `Layer ${layer} of ${stored.source} gives NaN or infinite features. Use another checkpoint, or --precision fp32.`,
      );
    },
    close: () => {
      encoder?.parameters.dispose();
      stored.close();
    },
  };
}

function sumOf(values: Float32Array): number {
  let sum = 0;
  for (let i = 0; i < values.length; i++) sum += values[i];
  return sum;
}

export interface Excerpt extends InferenceWindow {
  utterance: number;
  /** Its kept frames, if they are at hand and need not be computed. */
  known?: Float32Array;
}

/** The features of one split. */
export class FeatureReader {
  constructor(
    readonly features: Features,
    readonly dataset: Utterances,
    private readonly pool: DecodePool,
    readonly badFiles: BadFiles,
  ) {}

  /** Those of the utterances from `first` to before `end`, in order. */
  *excerpts(first = 0, end = this.dataset.lengths.length): Generator<Excerpt> {
    for (let utterance = first; utterance < end; utterance++) {
      for (const window of this.features.windows(this.dataset.lengths[utterance])) yield { utterance, ...window };
    }
  }

  /** Each excerpt with its kept frames [frames, dim], or with none if its file cannot be read. */
  async *read<P extends Excerpt>(excerpts: Iterable<P>): AsyncGenerator<[P, Float32Array | undefined], void> {
    const { features, dataset, badFiles } = this;
    const requestsOf = (excerpt: P): DecodeRequest[] =>
      excerpt.known ? [] : [{ span: spanOf(dataset, excerpt.utterance, excerpt), ...features.inThreads }];
    for await (const [excerpt, [decoded]] of this.pool.decodeAhead(excerpts, requestsOf)) {
      if (decoded?.problem === undefined) badFiles.succeeded();
      else badFiles.failed(excerpt.utterance, decoded.problem);
      const frames = decoded?.values && features.finish(decoded.values);
      yield [
        excerpt,
        excerpt.known ?? frames?.subarray(excerpt.keepFrom * features.dim, excerpt.keepTo * features.dim),
      ];
    }
  }
}
