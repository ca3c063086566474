// Whatever gives features to score: the layers of a model, or MFCCs to compare them with.
import { MFCC_DIM, mfcc } from '../audio/mfcc.js';
import type { Engine } from '../engine/engine.js';
import type { Encoder } from '../model/encoder.js';
import { frameCount } from '../support/frames.js';

/** Stands for the layer of an exported model that gives only its final features. */
export const FINAL_LAYER = -1;

export function layerName(layer: number): string {
  return layer === FINAL_LAYER ? 'output' : `layer ${layer}`;
}

export interface LayerSource {
  width: number;
  /** In ascending order. 0 is the transformer's input. */
  layers: readonly number[];
  /** One pass over one clip: the features [T, width] of each of `wanted`, which ascend too. */
  encode(samples: Float32Array, wanted: readonly number[]): Promise<Float32Array[]>;
}

export function encoderLayers(engine: Engine, encoder: Encoder): LayerSource {
  return {
    width: encoder.config.width,
    layers: Array.from({ length: encoder.config.layers + 1 }, (_, layer) => layer),
    async encode(samples, wanted): Promise<Float32Array[]> {
      const features: Float32Array[] = [];
      engine.scope(() => {
        encoder.forward(engine, engine.upload(samples, [1, samples.length]), undefined, {
          layer: wanted.at(-1),
          onLayer: (layer, x) => {
            if (wanted.includes(layer)) features.push(engine.read(x));
          },
        });
      });
      return features;
    },
  };
}

/** At the model's rate, and less each clip's mean, which would otherwise swamp the angles between frames. */
export const MFCC_SOURCE: LayerSource = {
  width: MFCC_DIM,
  layers: [0],
  async encode(samples): Promise<Float32Array[]> {
    const fine = mfcc(samples, true);
    const features = new Float32Array(frameCount(samples.length) * MFCC_DIM);
    for (let at = 0; at < features.length; at += MFCC_DIM) features.set(fine.subarray(2 * at, 2 * at + MFCC_DIM), at);
    return [features];
  },
};

/** `layers` in runs whose features, of `bytesEach` a layer, fit in `bytes`. Each run costs a pass through the model. */
export function inGroups(layers: readonly number[], bytesEach: number, bytes: number): number[][] {
  const size = Math.max(1, Math.min(layers.length, Math.floor(bytes / bytesEach)));
  return Array.from({ length: Math.ceil(layers.length / size) }, (_, i) => layers.slice(i * size, (i + 1) * size));
}
