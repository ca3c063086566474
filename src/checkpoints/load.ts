import type { Engine } from '../engine/engine.js';
import { Encoder } from '../model/encoder.js';
import { Hubert } from '../model/hubert.js';
import { type Instance, instantiate, type Weights } from '../model/weights.js';
import type { StoredModel } from './stored-model.js';

/** Builds a model on the engine, and fills every weight that it declares. The caller disposes of the parameters. */
export function loadInstance<Model>(
  engine: Engine,
  stored: StoredModel,
  build: (weights: Weights) => Model,
): Instance<Model> {
  const instance = instantiate(engine, build);
  try {
    for (const { name } of instance.specs) instance.parameters.write(name, stored.read(name));
    return instance;
  } catch (error) {
    instance.parameters.dispose();
    throw error;
  }
}

export function loadEncoder(engine: Engine, stored: StoredModel): Instance<Encoder> {
  return loadInstance(engine, stored, (weights) => new Encoder(stored.encoder, weights));
}

/** The encoder and its head, to be run and not trained. */
export function loadModel(engine: Engine, stored: StoredModel): Instance<Hubert> {
  return loadInstance(engine, stored, (weights) => new Hubert(stored, weights, { masks: false }));
}
