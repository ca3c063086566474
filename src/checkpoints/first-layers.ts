// A smaller model, made by dropping the transformer's last layers.

import { UsageError } from '../support/errors.js';
import { type StoredModel, withTensors } from './stored-model.js';

const LAYER_IN_NAME = /\.transformer\.layers\.(\d+)\./;

/** The first `layers` layers, then any final norm and the head. It shares its files with `model`. */
export function firstLayers(model: StoredModel, layers: number | undefined): StoredModel {
  const { source, encoder, head, tensors } = model;
  if (layers === undefined || layers === encoder.layers) return model;
  if (layers > encoder.layers) throw new UsageError(`--layers is ${layers}, and ${source} has only ${encoder.layers}.`);
  const kept = tensors.filter(({ name }) => Number(LAYER_IN_NAME.exec(name)?.[1] ?? 0) < layers);
  return withTensors(model, { encoder: { ...encoder, layers }, head }, kept);
}
