// The model in one of our checkpoint folders: config.json and model.safetensors.

import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { MEL } from '../engine/filterbank.js';
import { openSafetensors, writeSafetensors } from '../formats/safetensors.js';
import { damaged, type LazyTensor, type TensorFile } from '../formats/tensor-file.js';
import { explained } from '../support/files.js';
import { type Format, readStored, writeStored } from '../support/stored-json.js';
import { descriptionProblem } from './description.js';
import { type ModelDescription, type StoredModel, storedModel } from './stored-model.js';

/** Version 2 may have a `frontEnd` and a linear head. Version 3 may have other blocks and positions, a classifier, and frozen weights. */
const MODEL: Format = { name: 'model', version: 3 };
export const TRAINING_STATE: Format = { name: 'training-state', version: 1 };

export const CHECKPOINT_FILES = {
  description: 'config.json',
  weights: 'model.safetensors',
  /** Under --train-layers, the weights that do not train. The other two files then lack them. */
  frozen: 'frozen.safetensors',
  average: 'ema.safetensors',
  state: 'state.json',
} as const;

export function writeModelTensors(
  folder: string,
  { encoder, head }: ModelDescription,
  tensors: readonly LazyTensor[],
): void {
  writeSafetensors(join(folder, CHECKPOINT_FILES.weights), tensors);
  const spectrum = encoder.frontEnd === 'mel' && { spectrum: encoder.spectrum ?? MEL };
  writeStored(join(folder, CHECKPOINT_FILES.description), MODEL, { encoder: { ...encoder, ...spectrum }, head });
}

/** Ours rather than a Hugging Face folder, which has files of the same names. True of a damaged one too. */
export function isOwnCheckpoint(folder: string): boolean {
  if (existsSync(join(folder, CHECKPOINT_FILES.state))) return true;
  const path = join(folder, CHECKPOINT_FILES.description);
  return existsSync(path) && explained(path, () => readFileSync(path)).includes(`"hubert-pretrain/${MODEL.name}"`);
}

export function readDescription(folder: string): ModelDescription {
  const path = join(folder, CHECKPOINT_FILES.description);
  const { encoder, head } = readStored<ModelDescription>(path, MODEL);
  const problem = descriptionProblem({ encoder, head });
  if (problem) throw damaged(path, problem);
  return { encoder, head };
}

export function openOwnModel(folder: string, weights: string = CHECKPOINT_FILES.weights): StoredModel {
  const description = readDescription(folder);
  const path = join(folder, weights);
  const model = storedModel(
    weights === CHECKPOINT_FILES.weights ? folder : path,
    description,
    openWeights(folder, path),
  );
  model.checkpoint = folder;
  return model;
}

function openWeights(folder: string, path: string): TensorFile {
  const trained = openSafetensors(path);
  if (!existsSync(join(folder, CHECKPOINT_FILES.frozen))) return trained;
  try {
    const frozen = openSafetensors(join(folder, CHECKPOINT_FILES.frozen));
    const close = (): void => {
      for (const file of [trained, frozen]) file.close();
    };
    return { tensors: new Map([...frozen.tensors, ...trained.tensors]), close };
  } catch (error) {
    trained.close();
    throw error;
  }
}
