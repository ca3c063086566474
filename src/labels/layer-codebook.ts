// A codebook is of use only with the very model and layer whose features it was fitted on.

import { statSync } from 'node:fs';
import type { StoredModel } from '../checkpoints/stored-model.js';
import { openSafetensors } from '../formats/safetensors.js';
import { bytesOfFile } from '../formats/tensor-file.js';
import { UsageError } from '../support/errors.js';
import { explained } from '../support/files.js';
import { type Codebook, readCodebook, type StoredCodebook } from './codebook.js';
import { isSafetensors, readForeignCodebook } from './foreign-codebook.js';

export interface LayerCodebook extends Codebook {
  layer: number;
}

function readCodebookFor(model: StoredModel, path: string): LayerCodebook {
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

/**
 * One of ours, which says what it was fitted on, or anyone's centroids, which are taken to be of `layer`. `assumption`
 * is then what the user should be told.
 */
export async function openCodebookFor(
  model: StoredModel,
  path: string,
  layer: number | undefined,
): Promise<LayerCodebook & { assumption?: string }> {
  if (isOwnCodebook(path)) return readCodebookFor(model, path);
  const codebook = await readForeignCodebook(path);
  const { classes, dim } = codebook;
  const { width, normalize } = model.encoder;
  if (dim !== width) {
    const remedy =
      classes === width ? 'Transpose it, to a row for each unit.' : 'Name the model that it was fitted on.';
    throw new UsageError(
      `${path} has ${classes} centroids of width ${dim}, and the features of ${model.source} have width ${width}. ${remedy}`,
    );
  }
  if (layer === undefined) {
    throw new UsageError(`${path} does not say which layer it was fitted on. Give that with --layer-index.`);
  }
  const tap =
    layer === 0
      ? 'the input of the first layer'
      : `the output of layer ${layer}, counted from 1 and before any final norm (fairseq's output_layer=${layer})`;
  const waveforms = `waveforms ${normalize ? '' : 'not '}normalised`;
  const assumption = `${path} does not say what it was fitted on. Assuming this model, with ${waveforms}, at ${tap}.`;
  return { ...codebook, layer, assumption };
}

function isOwnCodebook(path: string): boolean {
  if (explained(path, () => statSync(path)).isDirectory()) return true;
  if (!isSafetensors(bytesOfFile(path, 32))) return false;
  const file = openSafetensors(path);
  file.close();
  return 'hubert-pretrain/codebook' in file.metadata;
}
