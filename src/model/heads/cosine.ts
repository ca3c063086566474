// The paper's head: the cosine between a projected frame and each unit's embedding (Hsu et al., 2021, eq. 3).
import { TORCHAUDIO_PRETRAIN_NAMES } from '../../formats/weight-names.js';
import { isCount } from '../../support/json.js';
import { uniform } from '../weights.js';
import type { Head, TorchaudioEncoder, Units } from './head.js';

const TEMPERATURE = 0.1;

export const COSINE_HEAD_PREFIX = 'logit_generator.';
export const LABEL_EMBEDDINGS = `${COSINE_HEAD_PREFIX}label_embeddings`;

export interface CosineHead extends Units {
  kind: 'units';
  finalDim: number;
}

export function cosineHead(head: CosineHead): Head {
  const { classes, finalDim } = head;
  return {
    prefix: COSINE_HEAD_PREFIX,
    problem: [classes, finalDim].every((size) => isCount(size) && size > 0) ? undefined : 'its head is not known',
    units: head,
    declare: (width, weights) => {
      const projection = weights.linear(`${COSINE_HEAD_PREFIX}final_proj`, width, finalDim);
      const embeddings = weights.tensor(LABEL_EMBEDDINGS, [classes, finalDim], uniform(0, 1));
      return { logits: (ops, frames) => ops.cosineLogits(ops.linear(frames, projection), embeddings, TEMPERATURE) };
    },
    torchaudio: { names: TORCHAUDIO_PRETRAIN_NAMES, builder: (encoder) => builder(head, encoder) },
  };
}

function builder({ classes, finalDim }: CosineHead, encoder: TorchaudioEncoder): string {
  const size = encoder.size?.finalDim === finalDim ? encoder.size.name : undefined;
  if (size === 'base') return `hubert_pretrain_base(num_classes=${classes})`;
  if (size && classes === 500) return `hubert_pretrain_${size}()`;
  const masking = '0.8, "static", 0.0, 10, False, 1, 0.0, "static", 0.0, 10, False, 1, False, False';
  return `hubert_pretrain_model(${encoder.arguments}, ${masking}, ${classes}, ${finalDim}, None)`;
}
