// What a model's features say of it at a validation, beyond its loss.
import type { Manifest } from '../data/manifest.js';
import type { Engine } from '../engine/engine.js';
import type { Encoder } from '../model/encoder.js';
import type { Alignments } from './alignments.js';
import { type Clip, chooseClips, FRAMES_PER_SECOND, noneAligned, readClips, secondsOf, UNWATCHED } from './clips.js';
import { encoderLayers } from './layer-source.js';
import { layerUnits } from './layer-units.js';
import { bestLayerOf, UnitTally } from './unit-scores.js';

const SPREAD_SAMPLE = { seconds: 8, excerptSeconds: 2 };
const PNMI_SAMPLE = { seconds: 300, excerptSeconds: 5 };
const PNMI_CLUSTERS = 100;

export interface DiagnosisOptions {
  alignments?: Alignments;
  seed: number;
}

/** `feature_spread`, and with alignments `pnmi`, `phone_purity`, `cluster_purity` and `pnmi_layer`. */
export async function diagnose(
  engine: Engine,
  encoder: Encoder,
  manifest: Manifest,
  { alignments, seed }: DiagnosisOptions,
): Promise<Record<string, number>> {
  const { layers, width } = encoder.config;
  const source = encoderLayers(engine, encoder);
  const spreads: number[] = [];
  for await (const { samples } of readClips(chooseClips(manifest, { ...SPREAD_SAMPLE, seed }), 'Probing', UNWATCHED)) {
    const [features] = await source.encode(samples, [layers]);
    spreads.push(featureSpread(features, width));
  }
  const spread = spreads.reduce((sum, value) => sum + value, 0) / spreads.length;
  // The features of a model that has diverged cannot be clustered.
  if (!alignments || !Number.isFinite(spread)) return { feature_spread: spread };

  const clips = pnmiClips(manifest, alignments, seed);
  const clusters = Math.min(PNMI_CLUSTERS, Math.ceil((secondsOf(clips) * FRAMES_PER_SECOND) / 10));
  const tallies = Array.from({ length: layers + 1 }, () => new UnitTally(clusters));
  const clustering = { fitOn: clips, assign: clips, clusters, seed };
  for await (const { clip, units } of layerUnits(engine, source, clustering, UNWATCHED)) {
    for (const [layer, tally] of tallies.entries()) tally.add(units[layer], clip.phones);
  }
  const scores = tallies.map((tally) => tally.scores());
  const layer = bestLayerOf(scores);
  const { pnmi = 0, phonePurity = 0, clusterPurity = 0 } = scores[layer];
  return { feature_spread: spread, pnmi, phone_purity: phonePurity, cluster_purity: clusterPurity, pnmi_layer: layer };
}

/** The clips that PNMI is measured on. Call it before training, to hear of unusable alignments at once. */
export function pnmiClips(manifest: Manifest, alignments: Alignments, seed: number): Clip[] {
  const clips = chooseClips(manifest, { ...PNMI_SAMPLE, alignments, seed });
  if (clips.length === 0) throw noneAligned(manifest, alignments, 'validation files');
  return clips;
}

/**
 * The share of features [T, D] that changes over time: 1 − the mean cosine between frames, each less its own mean
 * as a layer norm would leave it. It is 0 when all frames are alike, and near 1 when they are unrelated.
 */
export function featureSpread(features: Float32Array, width: number): number {
  const frames = features.length / width;
  const meanDirection = new Float64Array(width);
  for (let t = 0; t < frames; t++) {
    const frame = features.subarray(t * width, (t + 1) * width);
    const mean = frame.reduce((sum, value) => sum + value, 0) / width;
    const norm = Math.sqrt(frame.reduce((sum, value) => sum + (value - mean) ** 2, 0));
    for (let i = 0; i < width; i++)
      meanDirection[i] += (norm === 0 ? width ** -0.5 : (frame[i] - mean) / norm) / frames;
  }
  return Math.max(0, 1 - meanDirection.reduce((sum, value) => sum + value * value, 0));
}
