// The check that a description read from a file can be built, before anything is allocated for it.
import type { EncoderConfig } from '../model/config.js';
import type { Vocabulary } from '../model/vocabulary.js';
import { isCount, isObject } from '../support/json.js';
import type { ModelDescription } from './stored-model.js';

const MAX_LAYERS = 1000;

const SIZES = ['convChannels', 'width', 'layers', 'heads', 'feedForward', 'positionKernel', 'positionGroups'] as const;
const SWITCHES = ['convBias', 'normFirst', 'normalize'] as const;

/** What is wrong with it, if anything. */
export function descriptionProblem({ encoder, head }: ModelDescription): string | undefined {
  if (!isObject(encoder)) return 'it describes no encoder';
  const problem = encoderProblem(encoder);
  if (problem || head === undefined) return problem;
  if (head?.kind === 'ctc') return isVocabulary(head.vocabulary) ? undefined : 'its vocabulary is not complete';
  return head?.kind === 'units' && isSize(head.classes) && isSize(head.finalDim) ? undefined : 'its head is not known';
}

function encoderProblem(encoder: EncoderConfig): string | undefined {
  const wrong =
    SIZES.find((key) => !isSize(encoder[key])) ??
    SWITCHES.find((key) => typeof encoder[key] !== 'boolean') ??
    (['group', 'layer'].includes(encoder.convNorm) ? undefined : 'convNorm') ??
    (Number.isFinite(encoder.normalizeEpsilon) && encoder.normalizeEpsilon > 0 ? undefined : 'normalizeEpsilon');
  if (wrong) return `the encoder's ${wrong} is ${JSON.stringify(encoder[wrong]) ?? 'missing'}`;
  const { width, heads, positionGroups, layers } = encoder;
  if (layers > MAX_LAYERS) return `it has ${layers} layers, and the limit is ${MAX_LAYERS}`;
  if (width % heads !== 0) return `a width of ${width} does not divide into ${heads} heads`;
  if (width % positionGroups !== 0) return `a width of ${width} does not divide into ${positionGroups} groups`;
  return undefined;
}

function isSize(value: unknown): boolean {
  return isCount(value) && value > 0;
}

function isVocabulary(vocabulary: Vocabulary): boolean {
  const isTexts = (value: unknown): boolean => Array.isArray(value) && value.every((item) => typeof item === 'string');
  return (
    isObject(vocabulary) &&
    isTexts(vocabulary.tokens) &&
    isTexts(vocabulary.special ?? []) &&
    typeof vocabulary.wordSeparator === 'string' &&
    ['upper', 'lower', 'keep'].includes(vocabulary.letterCase) &&
    ['remove', 'keep'].includes(vocabulary.punctuation)
  );
}
