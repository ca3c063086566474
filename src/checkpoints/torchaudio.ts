// Import of torchaudio's state dicts. They record no settings, so ours carry a description beside the tensors.
import { damaged } from '../formats/tensor-file.js';
import { TORCHAUDIO_ENCODER_NAMES, TORCHAUDIO_PRETRAIN_NAMES } from '../formats/weight-names.js';
import { type EncoderConfig, MODEL_NAMES, MODEL_SIZES } from '../model/config.js';
import { ENCODER_PREFIX } from '../model/encoder.js';
import { UNIT_HEAD_PREFIX } from '../model/pretrain-model.js';
import { PretrainError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import { parseObject } from '../support/json.js';
import { NewerFormatError } from '../support/stored-json.js';
import { CTC_HEAD_PREFIX, ForeignWeights, vocabularyOf } from './foreign.js';
import type { CtcHead, ModelDescription, StoredModel } from './stored-model.js';
import { DESCRIPTION_RECORD, type WeightFile } from './weight-file.js';

const FORMAT = { format: 'hubert-pretrain/model', version: 1 };

/** The classes of torchaudio's English CTC heads: its recipe's, and its released models'. */
const ENGLISH_TOKENS = [..."-|ETAONIHSRDLUMWCFGYPBVK'XJQZ"];

/** By width, for every builder that torchaudio has, and for `tiny`. */
const HEADS = new Map([
  ...MODEL_NAMES.map((name) => [MODEL_SIZES[name].encoder.width, MODEL_SIZES[name].encoder.heads] as const),
  [1920, 16],
]);

export function importTorchaudio(path: string, file: WeightFile, monitor: Monitor): StoredModel {
  // Lightning, DistributedDataParallel and torch.compile each put the model under a name of their own.
  const tensors = file.tensors.map((tensor) => ({
    ...tensor,
    name: tensor.name.replace(/^((model|module|_orig_mod)\.)+/, ''),
  }));
  const isPretraining = tensors.some(({ name }) => name.startsWith(ENCODER_PREFIX));
  const weights = new ForeignWeights(
    path,
    tensors,
    isPretraining ? TORCHAUDIO_PRETRAIN_NAMES : TORCHAUDIO_ENCODER_NAMES,
  );
  if (file.description) return weights.toModel(parseDescription(path, file.description), file.close);

  const encoder = builderOf(weights);
  const isFineTuned = weights.has(`${CTC_HEAD_PREFIX}weight`);
  if (isFineTuned) weights.drop(UNIT_HEAD_PREFIX);
  const head = isFineTuned ? englishHead(weights, monitor) : weights.unitHead();
  return weights.toModel({ encoder, head }, file.close);
}

export function descriptionRecord({ encoder, head }: ModelDescription): Record<string, string> {
  return { [DESCRIPTION_RECORD]: JSON.stringify({ ...FORMAT, encoder, head }) };
}

function parseDescription(path: string, text: string): ModelDescription {
  const { format, version, encoder, head } = parseObject(text) ?? {};
  if (format !== FORMAT.format || typeof version !== 'number') throw damaged(path, 'its description cannot be read');
  if (version > FORMAT.version) throw new NewerFormatError(`${path} is from a later release. Upgrade hubert-pretrain.`);
  return { encoder, head } as ModelDescription;
}

/** In torchaudio's builders, the width fixes the heads, and layer norm in the convolutions goes with pre-norm layers. */
function builderOf(weights: ForeignWeights): EncoderConfig {
  const sizes = weights.sizes();
  const tiny = MODEL_SIZES.tiny.encoder;
  const isTiny = Object.entries(sizes).every(([key, value]) => tiny[key as keyof EncoderConfig] === value);
  const heads = HEADS.get(sizes.width);
  if (!heads || (!isTiny && (sizes.convChannels !== 512 || sizes.width === tiny.width))) {
    throw new PretrainError(
      `${weights.source} has ${sizes.convChannels} channels and a width of ${sizes.width}, as none of torchaudio's ` +
        'builders has, and a state dict does not record its attention heads or where its norms lie. ' +
        'Convert it to a Hugging Face folder, whose config.json does.',
    );
  }
  return { ...sizes, heads, normFirst: isTiny || sizes.convNorm === 'layer', normalize: false, normalizeEpsilon: 1e-5 };
}

function englishHead(weights: ForeignWeights, monitor: Monitor): CtcHead | undefined {
  const [classes] = weights.shape(`${CTC_HEAD_PREFIX}weight`);
  const found = `${weights.source} has a CTC head of ${classes} classes and records no vocabulary`;
  if (classes === ENGLISH_TOKENS.length) {
    monitor.report({ type: 'note', message: `${found}: using the English letters of torchaudio's recipe.` });
    return { kind: 'ctc', vocabulary: vocabularyOf(ENGLISH_TOKENS, '|', []) };
  }
  monitor.report({ type: 'warning', message: `${found}, so only its encoder is imported.` });
  weights.drop(CTC_HEAD_PREFIX);
  return undefined;
}
