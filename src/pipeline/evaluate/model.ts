// The model whose layers are scored.
import { loadEncoder } from '../../checkpoints/load.js';
import { type OpenOptions, openModel } from '../../checkpoints/open.js';
import type { Context } from '../../engine/context.js';
import { encoderLayers, FINAL_LAYER, type LayerSource } from '../../evaluate/layer-source.js';
import { isOnnxFile, openOnnxExtractor } from '../inference/onnx-model.js';

export interface ScoredModel {
  fingerprint: string;
  /** With the fingerprint, all that decides its features. */
  config: object;
  /** Loads the weights when first called. */
  layers(): LayerSource;
  close(): void | Promise<void>;
}

export async function openScoredModel(reference: string, options: OpenOptions, context: Context): Promise<ScoredModel> {
  if (isOnnxFile(reference)) return openExported(reference, options);
  const stored = await openModel(reference, options, context);
  let loaded: ReturnType<typeof loadEncoder> | undefined;
  return {
    fingerprint: stored.fingerprint,
    config: stored.encoder,
    layers(): LayerSource {
      loaded ??= loadEncoder(context.engine, stored);
      return encoderLayers(context.engine, loaded.model);
    },
    close(): void {
      loaded?.parameters.dispose();
      stored.close();
    },
  };
}

/** An ONNX file has one layer: the one that it was cut at. */
async function openExported(checkpoint: string, options: OpenOptions): Promise<ScoredModel> {
  const { info, compute, close } = await openOnnxExtractor({ ...options, checkpoint });
  const source: LayerSource = {
    width: info.width,
    layers: [info.layer ?? FINAL_LAYER],
    encode: async (samples) => [(await compute(samples)) as Float32Array],
  };
  return { fingerprint: info.model, config: info, layers: () => source, close };
}
