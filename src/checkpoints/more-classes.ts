// A kept head that is to learn new letters or classes.

import { Hubert } from '../model/hubert.js';
import { declaredWeights } from '../model/weights.js';
import { elementCount } from '../support/shapes.js';
import { type ModelDescription, type StoredModel, withTensors } from './stored-model.js';

/**
 * The described head has the classes of the model's, and then others. Each new one starts as the mean of the old, whose
 * logit is never the highest, so the model at first gives what it gave. It shares its files with `model`.
 */
export function withMoreClasses(model: StoredModel, { head }: ModelDescription): StoredModel {
  const description = { encoder: model.encoder, head };
  const shapes = new Map(
    declaredWeights((weights) => new Hubert(description, weights)).map(({ name, shape }) => [name, shape]),
  );
  const tensors = model.tensors.map((tensor) => {
    const shape = shapes.get(tensor.name) ?? tensor.shape;
    if (shape[0] === tensor.shape[0]) return tensor;
    const read = (): Float32Array => {
      const [old, values] = [tensor.read(), new Float32Array(elementCount(shape))];
      const mean = new Float32Array(elementCount(shape.slice(1)));
      for (const [i, value] of old.entries()) mean[i % mean.length] += value / tensor.shape[0];
      values.set(old);
      for (let at = old.length; at < values.length; at += mean.length) values.set(mean, at);
      return values;
    };
    return { name: tensor.name, shape, read };
  });
  return withTensors(model, description, tensors);
}
