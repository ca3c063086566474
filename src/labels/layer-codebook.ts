// A codebook is of use only with the very model and layer whose features it was fitted on.
import type { StoredModel } from '../checkpoints/stored-model.js';
import { UsageError } from '../support/errors.js';
import { type Codebook, readCodebook, type StoredCodebook } from './codebook.js';

export interface LayerCodebook extends Codebook {
  layer: number;
}

export function readCodebookFor(model: StoredModel, path: string): LayerCodebook {
  const codebook = readCodebook(path);
  const fitted = fittedTo(model, codebook);
  if (typeof fitted !== 'string') return fitted;
  throw new UsageError(`The codebook ${path} ${fitted}`);
}

/** The codebook with its layer, or else why it does not suit the model, and the remedy. */
export function fittedTo(model: StoredModel, codebook: StoredCodebook): LayerCodebook | string {
  const { origin } = codebook;
  const remedy = 'make one with `hubert-pretrain label --feature-type hubert`.';
  if (origin.featureType !== 'hubert') return `quantises MFCCs, not a model's layer. Name another, or ${remedy}`;
  if (origin.model !== model.fingerprint) {
    return `was fitted on other weights than those of ${model.source}. Name the checkpoint that it came from, or ${remedy}`;
  }
  if (origin.normalize !== model.encoder.normalize) {
    const [state, flag] = origin.normalize ? ['on', '--normalize'] : ['off', '--no-normalize'];
    return `was fitted with waveform normalisation ${state}. Pass ${flag}.`;
  }
  return { ...codebook, layer: origin.layer };
}
