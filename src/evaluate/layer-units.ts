// The units that each layer of a model would give: k-means on its features, as the next iteration's labels are made.
import type { Engine } from '../engine/engine.js';
import type { Codebook } from '../labels/codebook.js';
import { assignFrames, fitCodebook } from '../labels/kmeans.js';
import type { Encoder } from '../model/encoder.js';
import type { Monitor } from '../support/events.js';
import { type Clip, readClips } from './clips.js';

/** The features held at once. A deep model's layers are fitted in groups that stay under this. */
const MAX_FEATURE_BYTES = 1.5e9;

export interface LayerClustering {
  fitOn: readonly Clip[];
  assign: readonly Clip[];
  clusters: number;
  seed: number;
}

/** For each clip that could be read, the units of layer 0 (the transformer's input) and of every layer after it. */
export async function* layerUnits(
  engine: Engine,
  encoder: Encoder,
  clustering: LayerClustering,
  monitor: Monitor,
): AsyncGenerator<{ clip: Clip; units: Int32Array[] }> {
  const codebooks = await fitLayers(engine, encoder, clustering, monitor);
  for await (const { clip, samples } of readClips(clustering.assign, 'Scoring the layers', monitor)) {
    const units: Int32Array[] = [];
    encode(engine, encoder, samples, { first: 0, last: encoder.config.layers }, (layer, features) => {
      units[layer] = assignFrames(engine, codebooks[layer], features).indices;
    });
    yield { clip, units };
  }
}

async function fitLayers(
  engine: Engine,
  encoder: Encoder,
  { fitOn, clusters, seed }: LayerClustering,
  monitor: Monitor,
): Promise<Codebook[]> {
  const { width, layers } = encoder.config;
  const values = width * fitOn.reduce((frames, clip) => frames + clip.frames, 0);
  const groupSize = Math.max(1, Math.floor(MAX_FEATURE_BYTES / (4 * values)));
  const codebooks: Codebook[] = [];
  for (let first = 0; first <= layers; first += groupSize) {
    const last = Math.min(layers, first + groupSize - 1);
    const group = Array.from({ length: last - first + 1 }, () => new Float32Array(values));
    let filled = 0;
    for await (const { clip, samples } of readClips(fitOn, `Computing layers ${first} to ${last}`, monitor)) {
      encode(engine, encoder, samples, { first, last }, (layer, features) =>
        group[layer - first].set(features, filled),
      );
      filled += clip.frames * width;
    }
    const progress = (done: number): void =>
      monitor.report({ type: 'progress', task: 'Clustering', done, total: group.length, unit: 'layers' });
    const quiet = { signal: monitor.signal, report: () => {} };
    for (const [done, features] of group.entries()) {
      progress(done);
      codebooks.push(await fitCodebook(engine, features.subarray(0, filled), width, clusters, seed, quiet));
    }
    progress(group.length);
  }
  return codebooks;
}

/** One pass over one clip. `take` is given the features [T, D] of the layers from `first` to `last`. */
export function encode(
  engine: Engine,
  encoder: Encoder,
  samples: Float32Array,
  { first, last }: { first: number; last: number },
  take: (layer: number, features: Float32Array) => void,
): void {
  engine.scope(() => {
    encoder.forward(engine, engine.upload(samples, [1, samples.length]), undefined, {
      layer: last,
      onLayer: (layer, x) => {
        if (layer >= first) take(layer, engine.read(x));
      },
    });
  });
}
