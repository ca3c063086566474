// WavLM: HuBERT with a gated position bias.

import { huggingFaceNames, TRANSFORMER } from '../../formats/weight-names.js';
import type { EncoderConfig } from '../../model/config.js';
import type { GatedBias } from '../../model/positions/description.js';
import type { Family } from './family.js';
import { hubert } from './hubert.js';

export const wavlm: Family = {
  ...hubert,
  modelType: 'wavlm',
  className: 'WavLM',
  prefix: 'wavlm.',
  names: (prefix) =>
    huggingFaceNames(prefix, [[`${TRANSFORMER}.position_bias`, 'encoder.layers.0.attention.rel_attn_embed']]),

  describe(source, config, extractor): EncoderConfig {
    const [buckets, maxDistance] = [config.num_buckets ?? 320, config.max_bucket_distance ?? 800] as number[];
    return { ...hubert.describe(source, config, extractor), positions: { kind: 'gated-bias', buckets, maxDistance } };
  },

  holds: (encoder) => encoder.positions?.kind === 'gated-bias' && hubert.holds({ ...encoder, positions: undefined }),

  config(encoder): object {
    const { buckets, maxDistance } = encoder.positions as GatedBias;
    return { ...hubert.config(encoder), num_buckets: buckets, max_bucket_distance: maxDistance };
  },
};
