// Wav2Vec2Bert, the class of w2v-BERT 2.0: a Conformer on Kaldi's filterbank.

import { isDeepStrictEqual } from 'node:util';
import { KALDI_FILTERBANK } from '../../engine/filterbank.js';
import { NORM_EPSILON } from '../../engine/layers.js';
import type { LazyTensor } from '../../formats/tensor-file.js';
import { huggingFaceNames, inLayers, type NameRow } from '../../formats/weight-names.js';
import type { ConformerBlock } from '../../model/blocks/description.js';
import { type EncoderConfig, MODEL_SIZES } from '../../model/config.js';
import { SUBSAMPLING } from '../../model/subsampler.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import type { JsonObject } from '../../support/json.js';
import { requireSettings } from '../foreign.js';
import type { Family } from './family.js';

const { bands } = KALDI_FILTERBANK;

/** The settings of which one value is implemented. */
const FIXED_SETTINGS = {
  hidden_act: 'swish',
  layer_norm_eps: NORM_EPSILON,
  feature_projection_input_dim: 2 * bands,
  use_intermediate_ffn_before_adapter: false,
};
const FIXED_ADAPTER = {
  adapter_kernel_size: SUBSAMPLING.kernel,
  adapter_stride: SUBSAMPLING.stride,
  adapter_act: 'relu',
};
const FIXED_EXTRACTOR = { num_mel_bins: bands, stride: 2, sampling_rate: SAMPLE_RATE };

const ATTENTION: NameRow[] = [
  ...['q', 'k', 'v', 'out'].map((name): NameRow => [`attention.${name}_proj`, `self_attn.linear_${name}`]),
  ['attention', 'self_attn'],
];
const SUBSAMPLER = 'wav2vec2.encoder.subsampler';
const NAMES: NameRow[] = [
  ...inLayers(ATTENTION),
  ...inLayers(ATTENTION, [SUBSAMPLER, 'adapter']),
  [SUBSAMPLER, 'adapter'],
];

/** Convolutions of one tap there, and linear layers here. */
const isPointwise = ({ name }: LazyTensor): boolean => name.includes('.pointwise_conv');

export const wav2vec2Bert: Family = {
  modelType: 'wav2vec2-bert',
  className: 'Wav2Vec2Bert',
  processorClass: 'Wav2Vec2BertProcessor',
  prefix: 'wav2vec2_bert.',
  takesWaveforms: false,
  names: (prefix) => huggingFaceNames(prefix, NAMES),
  reshape: {
    toOurs: (tensor) =>
      isPointwise(tensor) && tensor.shape[2] === 1 ? { ...tensor, shape: tensor.shape.slice(0, 2) } : tensor,
    toTheirs: (tensor) => (isPointwise(tensor) ? { ...tensor, shape: [...tensor.shape, 1] } : tensor),
  },

  describe(source, config, extractor): EncoderConfig {
    const width = config.hidden_size ?? 1024;
    const adapter = config.add_adapter ? { ...FIXED_ADAPTER, output_hidden_size: width } : {};
    requireSettings(source, (key) => config[key], { ...FIXED_SETTINGS, ...adapter });
    requireSettings(source, (key) => extractor[key], FIXED_EXTRACTOR);
    return {
      // Of these, only the size of the positional convolution is read, for estimates of cost.
      ...MODEL_SIZES.large.encoder,
      positionKernel: 1,
      positionGroups: width,
      frontEnd: 'mel',
      spectrum: KALDI_FILTERBANK,
      projectionNorm: true,
      normalize: false,
      block: { kind: 'conformer', kernel: config.conv_depthwise_kernel_size ?? 31 },
      width,
      layers: config.num_hidden_layers ?? 24,
      heads: config.num_attention_heads ?? 16,
      feedForward: config.intermediate_size ?? 4096,
      positions: positionsIn(source, config),
      ...(config.add_adapter ? { subsamplingLayers: config.num_adapter_layers ?? 1 } : {}),
    } as EncoderConfig;
  },

  holds: ({ block, frontEnd, spectrum, projectionNorm, positions, normalize }) =>
    block?.kind === 'conformer' &&
    frontEnd === 'mel' &&
    isDeepStrictEqual(spectrum, KALDI_FILTERBANK) &&
    projectionNorm === true &&
    ['relative-key', 'rotary'].includes(positions?.kind ?? '') &&
    !normalize,

  config: ({ width, layers, heads, feedForward, block, positions, subsamplingLayers }) => ({
    ...FIXED_SETTINGS,
    hidden_size: width,
    num_hidden_layers: layers,
    num_attention_heads: heads,
    intermediate_size: feedForward,
    conv_depthwise_kernel_size: (block as ConformerBlock).kernel,
    ...(positions?.kind === 'rotary' && { position_embeddings_type: 'rotary', rotary_embedding_base: positions.base }),
    ...(positions?.kind === 'relative-key' && {
      position_embeddings_type: 'relative_key',
      left_max_position_embeddings: positions.left,
      right_max_position_embeddings: positions.right,
    }),
    add_adapter: !!subsamplingLayers,
    ...(subsamplingLayers ? { ...FIXED_ADAPTER, num_adapter_layers: subsamplingLayers } : {}),
  }),

  featureExtractor: () => ({
    feature_extractor_type: 'SeamlessM4TFeatureExtractor',
    feature_size: bands,
    ...FIXED_EXTRACTOR,
    padding_side: 'right',
    padding_value: 1,
    return_attention_mask: true,
  }),
};

function positionsIn(source: string, config: JsonObject): object {
  const { position_embeddings_type: kind = 'relative_key' } = config;
  if (kind === 'rotary') return { kind, base: config.rotary_embedding_base ?? 10_000 };
  requireSettings(source, () => kind ?? 'none', { position_embeddings_type: 'relative_key' });
  const [left, right] = [config.left_max_position_embeddings ?? 64, config.right_max_position_embeddings ?? 8];
  return { kind: 'relative-key', left, right };
}
