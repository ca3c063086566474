// fairseq's checkpoints of HuBERT and wav2vec 2.0, pretrained or fine-tuned with CTC.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Call, fieldsOf } from '../formats/pickle.js';
import { fairseqNames } from '../formats/weight-names.js';
import type { EncoderConfig } from '../model/config.js';
import { COSINE_HEAD_PREFIX, type CosineHead, LABEL_EMBEDDINGS } from '../model/heads/cosine.js';
import { CTC_HEAD_PREFIX, type CtcHead } from '../model/heads/ctc.js';
import { headOf } from '../model/heads/index.js';
import type { Monitor } from '../support/events.js';
import { readLines } from '../support/text.js';
import {
  CONV_STRIDES,
  ForeignWeights,
  type ImportOptions,
  PHONEMES,
  requireSettings,
  unsupported,
  vocabularyOf,
} from './foreign.js';
import type { StoredModel } from './stored-model.js';
import type { WeightFile } from './weight-file.js';

/** fairseq puts these before every dictionary's own entries. CTC takes the first for its blank. */
const RESERVED = ['<s>', '<pad>', '</s>', '<unk>'];
const FINE_TUNED_PREFIX = 'w2v_encoder.w2v_model.';
/** wav2vec 2.0's contrastive objective, which nothing here uses. */
const CONTRASTIVE = /^(w2v_encoder\.w2v_model\.)?(quantizer|project_q)\./;

export function isFairseqName(name: string): boolean {
  return /^(w2v_encoder\.w2v_model\.)?feature_extractor\.conv_layers\.0\.0\.weight$/.test(name);
}

export function importFairseq(path: string, file: WeightFile, options: ImportOptions, monitor: Monitor): StoredModel {
  const tensors = file.tensors.filter(({ name }) => !CONTRASTIVE.test(name));
  const prefix = tensors.some(({ name }) => name.startsWith(FINE_TUNED_PREFIX)) ? FINE_TUNED_PREFIX : '';
  const weights = new ForeignWeights(path, tensors, fairseqNames(prefix));
  const encoder = describeEncoder(weights, at(file.root, 'cfg') ?? at(file.root, 'args'));
  const head = !prefix
    ? unitHead(weights, file.root)
    : options.withoutCtcHead
      ? undefined
      : ctcHead(weights, file.root, monitor);
  for (const other of [COSINE_HEAD_PREFIX, CTC_HEAD_PREFIX]) if (other !== headOf({ head }).prefix) weights.drop(other);
  return weights.toModel({ encoder, head }, file.close);
}

/** Follows keys through dictionaries, argparse's namespaces and OmegaConf's nodes. None comes out as undefined. */
function at(value: unknown, ...keys: string[]): unknown {
  const unwrap = (node: unknown): unknown => {
    if (!(node instanceof Call && node.name.startsWith('omegaconf.'))) return node ?? undefined;
    return fieldsOf(node).get('_content') ?? fieldsOf(node).get('_val') ?? undefined;
  };
  return keys.reduce((node, key) => unwrap(fieldsOf(node).get(key)), unwrap(value));
}

/** Settings are in groups since fairseq took up Hydra, and all in one namespace before. */
function setting(settings: unknown, group: 'model' | 'task', key: string): unknown {
  const value = at(settings, group, key) ?? at(settings, key);
  // A choice among names may be saved as a member of an enumeration.
  return value instanceof Call && typeof value.args[0] === 'string' ? value.args[0] : value;
}

function describeEncoder(weights: ForeignWeights, settings: unknown): EncoderConfig {
  const pretraining = setting(settings, 'model', 'w2v_args') ?? settings;
  const get = (key: string): unknown => setting(pretraining, 'model', key);
  const heads = get('encoder_attention_heads');
  if (typeof heads !== 'number') {
    throw unsupported(weights.source, ['it does not hold the settings (cfg or args) that fairseq saves with weights']);
  }
  requireSettings(weights.source, get, { activation_fn: 'gelu', layer_type: 'transformer', pos_conv_depth: 1 });
  const convolutions = get('conv_feature_layers');
  if (typeof convolutions === 'string') {
    requireSettings(weights.source, () => stridesIn(convolutions), { 'list of strides': CONV_STRIDES });
  }
  requireSettings(weights.source, (key) => setting(pretraining, 'task', key), { sample_rate: 16_000 });
  const normalize = setting(settings, 'task', 'normalize') ?? setting(pretraining, 'task', 'normalize');
  return {
    ...weights.sizes(),
    heads,
    normFirst: get('layer_norm_first') === true,
    normalize: normalize === true,
    normalizeEpsilon: 1e-5,
  };
}

/** Of a Python expression such as "[(512,10,5)] + [(512,3,2)] * 4 + [(512,2,2)] * 2", which fairseq evaluates. */
function stridesIn(expression: string): number[] {
  const terms = expression.slice(0, 1000).replace(/\s/g, '').split('+');
  return terms.flatMap((term) => {
    const strides = [...term.matchAll(/\(\d+,\d+,(\d+)\)/g)].map((match) => Number(match[1]));
    const [, after, before] = /\]\*(\d\d?)$|^(\d\d?)\*/.exec(term) ?? [];
    return Array.from({ length: Number(after ?? before ?? 1) }, () => strides).flat();
  });
}

/** The symbols of a dictionary that the checkpoint holds, or else of the file `beside`. */
function symbolsOf(dictionary: unknown, beside: string): unknown[] | undefined {
  const saved = at(dictionary, 'symbols');
  if (Array.isArray(saved)) return saved;
  if (!existsSync(beside)) return undefined;
  return [...RESERVED, ...[...readLines(beside)].map(({ text }) => text.trim().split(/\s/)[0])];
}

function unitHead(weights: ForeignWeights, root: unknown): CosineHead | undefined {
  const head = weights.unitHead();
  if (!head) return undefined;
  const saved = at(root, 'task_state', 'dictionaries');
  const symbols = symbolsOf(Array.isArray(saved) ? saved[0] : undefined, join(dirname(weights.source), 'dict.km.txt'));
  const inOrder = Array.from({ length: head.classes - RESERVED.length }, (_, unit) => unit + RESERVED.length);
  weights.selectRows(LABEL_EMBEDDINGS, (symbols?.length === head.classes && rowsOfUnits(symbols)) || inOrder);
  return weights.unitHead();
}

/** Rows follow the dictionary, which fairseq's tools sort by count and pad. Undefined if its labels are not numbers. */
function rowsOfUnits(symbols: unknown[]): number[] | undefined {
  const rows: number[] = [];
  for (const [row, symbol] of symbols.entries()) {
    if (typeof symbol !== 'string') return undefined;
    if (row < RESERVED.length || symbol.startsWith('madeupword')) continue;
    if (!/^\d{1,5}$/.test(symbol)) return undefined;
    rows[Number(symbol)] = row;
  }
  // A unit that the dictionary lacks was trained as <unk>.
  return Array.from(rows, (row) => row ?? RESERVED.indexOf('<unk>'));
}

function ctcHead(weights: ForeignWeights, root: unknown, monitor: Monitor): CtcHead | undefined {
  const beside = join(dirname(weights.source), 'dict.ltr.txt');
  const tokens = symbolsOf(at(root, 'task_state', 'target_dictionary'), beside);
  if (!tokens) {
    const message = `${weights.source} has a CTC head but no dictionary, so only its encoder is imported.`;
    monitor.report({ type: 'warning', message: `${message} For the head, put its dictionary at ${beside}.` });
    return undefined;
  }
  if (!tokens.every((token) => typeof token === 'string'))
    throw unsupported(weights.source, ['its tokens are not text']);
  const vocabulary = vocabularyOf(tokens, '|', RESERVED);
  // A dictionary of phones has no word separator, and some symbols of several letters.
  const ofPhones = !tokens.includes('|') && tokens.some((token) => /^\p{L}{2,3}\d?$/u.test(token));
  return { kind: 'ctc', vocabulary: ofPhones ? { ...vocabulary, ...PHONEMES } : vocabulary };
}
