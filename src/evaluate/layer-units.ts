// The units that each layer of a model would give: k-means on its features, as the next iteration's labels are made.

import type { Engine } from '../engine/engine.js';
import type { Codebook } from '../labels/codebook.js';
import { assignFrames, fitCodebook } from '../labels/kmeans.js';
import { type Monitor, silent } from '../support/events.js';
import { type Clip, framesOf, readClips } from './clips.js';
import { inGroups, type LayerSource } from './layer-source.js';

/** The features held at once. A deep model's layers are fitted in groups that stay under this. */
const MAX_FEATURE_BYTES = 1.5e9;

export interface LayerClustering {
  fitOn: readonly Clip[];
  assign: readonly Clip[];
  clusters: number;
  seed: number;
  /** Sees every layer of each clip that is assigned. */
  onFeatures?(samples: Float32Array, layers: Float32Array[]): void;
}

/** For each clip that could be read, the units of each of the source's layers. */
export async function* layerUnits(
  engine: Engine,
  source: LayerSource,
  clustering: LayerClustering,
  monitor: Monitor,
): AsyncGenerator<{ clip: Clip; units: Int32Array[] }> {
  const codebooks = await fitLayers(engine, source, clustering, monitor);
  for await (const { clip, samples } of readClips(clustering.assign, 'Scoring the layers', monitor)) {
    const layers = await source.encode(samples, source.layers);
    clustering.onFeatures?.(samples, layers);
    yield { clip, units: layers.map((features, i) => assignFrames(engine, codebooks[i], features).indices) };
  }
}

async function fitLayers(
  engine: Engine,
  source: LayerSource,
  { fitOn, clusters, seed }: LayerClustering,
  monitor: Monitor,
): Promise<Codebook[]> {
  const { width } = source;
  const values = width * framesOf(fitOn);
  const codebooks: Codebook[] = [];
  for (const layers of inGroups(source.layers, 4 * values, MAX_FEATURE_BYTES)) {
    const group = layers.map(() => new Float32Array(values));
    let filled = 0;
    for await (const { clip, samples } of readClips(fitOn, 'Computing features to cluster', monitor)) {
      for (const [i, features] of (await source.encode(samples, layers)).entries()) group[i].set(features, filled);
      filled += clip.frames * width;
    }
    const progress = (done: number): void =>
      monitor.report({ type: 'progress', task: 'Clustering', done, total: group.length, unit: 'layers' });
    const quiet = silent(monitor);
    for (const [done, features] of group.entries()) {
      progress(done);
      codebooks.push(await fitCodebook(engine, features.subarray(0, filled), width, clusters, seed, quiet));
    }
    progress(group.length);
  }
  return codebooks;
}
