// Import of a folder that transformers saved: a model of any family, bare, pretrained or with a head.

import { existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { damaged, type LazyTensor } from '../formats/tensor-file.js';
import { WEIGHT_FILES } from '../formats/weight-names.js';
import type { EncoderConfig } from '../model/config.js';
import { CTC_HEAD_PREFIX, type CtcHead } from '../model/heads/ctc.js';
import { PretrainError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import { explained } from '../support/files.js';
import { isObject, type JsonObject, parseObject } from '../support/json.js';
import { readText } from '../support/text.js';
import type { Family } from './families/family.js';
import { FAMILIES } from './families/index.js';
import { ForeignWeights, type ImportOptions } from './foreign.js';
import { chooseLanguage } from './language.js';
import { classifierOf, isSequenceClassifier } from './sequence-classifier.js';
import type { StoredModel } from './stored-model.js';
import { readTokenizer } from './tokenizer.js';
import { otherModelType, peftAdapter } from './unopened.js';
import { openWeightFile, type WeightFile } from './weight-file.js';

export const SETTINGS_FILES = [
  'config.json',
  'preprocessor_config.json',
  'processor_config.json',
  'vocab.json',
  'added_tokens.json',
  'tokenizer_config.json',
  'special_tokens_map.json',
  'adapter_config.json',
];

export const MODEL_CARD = 'README.md';

/** The key in config.json by which an export of ours is known. */
export const EXPORT_MARK = 'hubert_pretrain';

/** wav2vec 2.0's contrastive objective, which nothing here uses. */
const CONTRASTIVE = /^(quantizer|project_q|project_hid)\./;

/** `source` names the model in messages. `language` chooses among MMS's adapters. */
export async function importHuggingFace(
  folder: string,
  source: string,
  { normalize, withoutCtcHead, language }: ImportOptions & { language?: string },
  monitor: Monitor,
): Promise<StoredModel> {
  const { config, family, encoder, extractor } = readConfig(folder, source);
  if (family.takesWaveforms && normalize === undefined) {
    encoder.normalize = normalizes(source, config, encoder, extractor, monitor);
  }
  const { adapters, read } = chooseLanguage(folder, source, language, (name) => readJsonObject(folder, name), monitor);
  const files: WeightFile[] = [];
  const close = (): void => {
    for (const file of files) file.close();
  };
  try {
    for (const name of weightFilesOf(folder, source)) files.push(await openWeightFile(join(folder, name), monitor));
    let tensors = files.flatMap((file) => file.tensors);
    if (adapters) {
      files.push(await openWeightFile(adapters, monitor));
      const own = files[files.length - 1].tensors;
      tensors = [...tensors.filter(({ name }) => !own.some((other) => other.name === name)), ...own];
    }
    const weights = weightsOf(source, family, config, tensors, monitor);
    const head =
      classifierOf(config, weights, encoder, monitor) ??
      (withoutCtcHead ? undefined : ctcHead(read, config, weights, monitor));
    if (!head) weights.drop(CTC_HEAD_PREFIX);
    return Object.assign(weights.toModel({ encoder, head }, close), { license: licenseIn(folder) });
  } catch (error) {
    close();
    throw error;
  }
}

/** The encoder, and any CTC head or classifier. What else lies beside the encoder is another task's head. */
function weightsOf(
  source: string,
  family: Family,
  config: JsonObject,
  all: readonly LazyTensor[],
  monitor: Monitor,
): ForeignWeights {
  const tensors = all.filter(({ name }) => !CONTRASTIVE.test(name));
  // Some classes hold one family's encoder under another's name.
  const prefix = FAMILIES.find(({ prefix }) => tensors.some(({ name }) => name.startsWith(prefix)))?.prefix ?? '';
  const { architectures } = config;
  const others = tensors.map(({ name }) => name).filter((name) => !name.startsWith(prefix));
  const classifies = isSequenceClassifier(config, others);
  const kept = tensors.filter(({ name }) => classifies || name.startsWith(prefix) || name.startsWith('lm_head.'));
  if (kept.length < tensors.length) {
    const parts = new Set(tensors.filter((tensor) => !kept.includes(tensor)).map(({ name }) => name.split('.')[0]));
    const what = Array.isArray(architectures) && architectures[0] ? `is a ${architectures[0]}` : 'has another head';
    const message = `${source} ${what}. Its encoder is imported, and the rest (${[...parts].join(', ')}) is left out.`;
    monitor.report({ type: 'note', message });
  }
  return new ForeignWeights(source, kept.map(family.reshape?.toOurs ?? ((tensor) => tensor)), family.names(prefix));
}

/** As the metadata at the top of its model card has it. */
function licenseIn(folder: string): string | undefined {
  const path = join(folder, MODEL_CARD);
  const card = existsSync(path) ? explained(path, () => readFileSync(path, 'utf8')) : '';
  const [, metadata = ''] = /^\ufeff?---\r?\n(.*?)\n---/s.exec(card) ?? [];
  return /^license:\s*(?:- *)?["']?([\w.-]+)["']?\s*$/m.exec(metadata)?.[1];
}

export function readJsonObject(folder: string, name: string): JsonObject | undefined {
  const path = join(folder, name);
  if (!existsSync(path)) return undefined;
  const content = parseObject(readText(path));
  if (!content) throw damaged(path, 'it is not a JSON object');
  return content;
}

interface Settings {
  config: JsonObject;
  /** The feature extractor's, if the folder has them. */
  extractor?: JsonObject;
  family: Family;
  encoder: EncoderConfig;
}

/** A folder's settings, if they describe a design that is implemented. */
export function readConfig(folder: string, source: string): Settings {
  const config = readJsonObject(folder, 'config.json');
  if (!config && existsSync(join(folder, 'adapter_config.json'))) throw peftAdapter(source);
  const family = FAMILIES.find(({ modelType }) => modelType === config?.model_type);
  if (!config || !family) throw otherModelType(source, config);
  const found =
    readJsonObject(folder, 'processor_config.json')?.feature_extractor ??
    readJsonObject(folder, 'preprocessor_config.json');
  const extractor = isObject(found) ? found : undefined;
  return { config, extractor, family, encoder: family.describe(source, config, extractor ?? {}) };
}

/** The files that hold the tensors. */
export function weightFilesOf(
  folder: string,
  source: string,
  exists = (name: string): boolean => existsSync(join(folder, name)),
): string[] {
  const name = WEIGHT_FILES.find(exists);
  if (!name) throw new PretrainError(`${source} has no model.safetensors or pytorch_model.bin. Use a model that has.`);
  if (!name.endsWith('.json')) return [name];
  const places = readJsonObject(folder, name)?.weight_map;
  const shards = isObject(places) ? [...new Set(Object.values(places))] : [];
  if (shards.length === 0 || !shards.every((shard) => typeof shard === 'string' && shard === basename(shard))) {
    throw damaged(join(folder, name), 'its weight_map does not list files of the same folder');
  }
  return shards as string[];
}

/** What the feature extractor's settings say, with a warning where they are absent or in doubt. */
function normalizes(
  source: string,
  config: JsonObject,
  { convNorm, normalize: declared }: EncoderConfig,
  extractor: JsonObject | undefined,
  monitor: Monitor,
): boolean {
  const warn = (message: string): void => monitor.report({ type: 'warning', message: `${source} ${message}` });
  const usual = convNorm === 'layer';
  if (!extractor) {
    warn(
      'has no preprocessor_config.json to say whether its waveforms are normalised. For models of its kind they ' +
        `usually ${usual ? 'are' : 'are not'}, which holds unless you pass ${usual ? '--no-normalize' : '--normalize'}.`,
    );
    return usual;
  }
  if (declared && !usual && !(EXPORT_MARK in config)) {
    warn(
      'asks for normalised waveforms, so they are normalised. Models of its design were mostly trained without that, ' +
        'and some published configs are wrong. Give --no-normalize to turn it off, or --normalize to confirm it.',
    );
  }
  return declared;
}

/** Most commands need no head, so a tokenizer that cannot be read does not stop them. */
function ctcHead(
  read: (name: string) => JsonObject | undefined,
  config: JsonObject,
  weights: ForeignWeights,
  monitor: Monitor,
): CtcHead | undefined {
  if (!weights.has(`${CTC_HEAD_PREFIX}weight`)) return undefined;
  const [classes] = weights.shape(`${CTC_HEAD_PREFIX}weight`);
  const tokenizer = readTokenizer(read, config, classes, EXPORT_MARK in config, () =>
    weights.read(`${CTC_HEAD_PREFIX}weight`),
  );
  if (typeof tokenizer === 'string') {
    monitor.report({
      type: 'warning',
      message: `${weights.source} has ${tokenizer}, so only its encoder is imported.`,
    });
    return undefined;
  }
  if (weights.shape(`${CTC_HEAD_PREFIX}bias`)[0] === classes) {
    for (const name of ['weight', 'bias']) weights.selectRows(CTC_HEAD_PREFIX + name, tokenizer.rows);
  }
  return { kind: 'ctc', vocabulary: tokenizer.vocabulary };
}
