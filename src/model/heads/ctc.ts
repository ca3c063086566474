// A linear head that spells by connectionist temporal classification (Hsu et al., 2021, §II-D).
import type { Layers, Tensor } from '../../engine/layers.js';
import { TORCHAUDIO_ENCODER_NAMES } from '../../formats/weight-names.js';
import { isObject } from '../../support/json.js';
import { areTextRules, type Vocabulary } from '../vocabulary.js';
import type { Head, TorchaudioEncoder } from './head.js';

export const CTC_HEAD_PREFIX = 'aux.';

export interface CtcHead {
  kind: 'ctc';
  vocabulary: Vocabulary;
}

/** About the share of frames that a trained recogniser leaves blank. */
const BLANK_SHARE = 0.8;

export function ctcHead({ vocabulary }: CtcHead): Head {
  return {
    prefix: CTC_HEAD_PREFIX,
    problem: isVocabulary(vocabulary) ? undefined : 'its vocabulary is not complete',
    vocabulary,
    declare: (width, weights) => {
      const affine = weights.linear('aux', width, vocabulary.tokens.length);
      const logits = (ops: Layers, frames: Tensor): Tensor => ops.linear(frames, affine);
      return { logits, exported: logits };
    },
    // CTC's first lesson is that most frames are blank. A bias needs thousands of updates to learn that, so the encoder
    // would bend its features to it instead, and then sit on a plateau while it gets them back.
    prime(name, values): void {
      if (name === 'aux.bias') values[0] = Math.log((BLANK_SHARE / (1 - BLANK_SHARE)) * (values.length - 1));
    },
    torchaudio: {
      names: TORCHAUDIO_ENCODER_NAMES,
      builder: (encoder) => encoderBuilder(encoder, vocabulary.tokens.length),
    },
  };
}

/** torchaudio's Wav2Vec2Model, which has room for this head alone. */
export function encoderBuilder(encoder: TorchaudioEncoder, classes?: number): string {
  if (encoder.size) return `hubert_${encoder.size.name}(${classes ? `aux_num_out=${classes}` : ''})`;
  return `wav2vec2_model(${encoder.arguments}, ${classes ?? 'None'})`;
}

function isVocabulary(vocabulary: Vocabulary): boolean {
  const isTexts = (value: unknown): boolean => Array.isArray(value) && value.every((item) => typeof item === 'string');
  return (
    isObject(vocabulary) &&
    isTexts(vocabulary.tokens) &&
    isTexts(vocabulary.special ?? []) &&
    typeof vocabulary.wordSeparator === 'string' &&
    areTextRules(vocabulary)
  );
}
