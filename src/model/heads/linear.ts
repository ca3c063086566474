// One linear layer from a frame to the logits of the units, as in MelHuBERT and Fast-HuBERT.
import { isCount } from '../../support/json.js';
import type { Head, Units } from './head.js';

export interface LinearHead extends Units {
  kind: 'linear';
}

export function linearHead(head: LinearHead): Head {
  return {
    prefix: 'unit_classifier.',
    problem: isCount(head.classes) && head.classes > 0 ? undefined : 'its head is not known',
    units: head,
    declare: (width, weights) => {
      const affine = weights.linear('unit_classifier', width, head.classes);
      return { logits: (ops, frames) => ops.linear(frames, affine) };
    },
  };
}
