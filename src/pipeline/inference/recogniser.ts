// A model with a CTC head, from a checkpoint or from an exported ONNX file.

import type { Context } from '../../engine/context.js';
import type { Vocabulary } from '../../model/vocabulary.js';
import { UsageError } from '../../support/errors.js';
import { type HeadModel, openHeadModel } from './head-model.js';
import type { ModelOptions } from './onnx-model.js';

export type Recogniser = HeadModel & { readonly vocabulary: Vocabulary };

/** The caller closes it. */
export function openRecogniser(options: ModelOptions, context: Context): Promise<Recogniser> {
  return openHeadModel(options, context, ({ vocabulary, labels }, source) => {
    if (vocabulary) return { vocabulary };
    throw new UsageError(
      labels
        ? `${source} is a classifier, so it cannot write text. Use classify, or evaluate --labelled.`
        : `${source} has no CTC head, so it cannot write text. Give it one with hubert-pretrain finetune.`,
    );
  });
}
