// The sizes of HuBERT (Hsu et al., 2021, table I), as torchaudio builds them.

import type { Spectrum } from '../engine/filterbank.js';
import type { BlockDescription } from './blocks/description.js';
import type { PositionsDescription } from './positions/description.js';

export type FrontEndName = 'conv' | 'mel';

/** What a checkpoint must say of its encoder for the weights to mean the same function. */
export interface EncoderConfig {
  /** 'conv' where absent. Only that one reads the next three. */
  frontEnd?: FrontEndName;
  convChannels: number;
  /** 'group' normalises the first convolution only; 'layer' normalises all seven. */
  convNorm: 'group' | 'layer';
  convBias: boolean;
  /** Of the 'mel' front end. `MEL` where absent. */
  spectrum?: Spectrum;
  /** Whether a norm comes before the projection to `width`. Where absent, one follows a front end that is learnt. */
  projectionNorm?: boolean;
  /** HuBERT's where absent. */
  block?: BlockDescription;
  width: number;
  layers: number;
  heads: number;
  feedForward: number;
  /** Pre-norm layers when true, post-norm when false. */
  normFirst: boolean;
  /** Convolutional where absent. The next two are that convolution's. */
  positions?: PositionsDescription;
  positionKernel: number;
  positionGroups: number;
  /** Layers after the last, each of which halves the frame rate. */
  subsamplingLayers?: number;
  /** Whether each waveform is first brought to mean 0 and variance 1. */
  normalize: boolean;
  /** Added to that variance: 1e-7 in transformers and in our models, 1e-5 in fairseq. */
  normalizeEpsilon: number;
}

/** What acts in training only. */
export interface Regularization {
  projectionDropout: number;
  attentionDropout: number;
  hiddenDropout: number;
  /** Inside the feed-forward block. */
  innerDropout: number;
  layerDrop: number;
  /** Multiplies the gradient that enters the convolutions. 1 leaves it alone. */
  featureGradMult: number;
}

interface ModelSize {
  encoder: EncoderConfig;
  /** What the cosine head projects to. */
  finalDim: number;
}

/** Together: one frame of 400 samples every 320. */
export const CONVOLUTIONS = [
  { kernel: 10, stride: 5 },
  { kernel: 3, stride: 2 },
  { kernel: 3, stride: 2 },
  { kernel: 3, stride: 2 },
  { kernel: 3, stride: 2 },
  { kernel: 2, stride: 2 },
  { kernel: 2, stride: 2 },
] as const;

const base: EncoderConfig = {
  convChannels: 512,
  convNorm: 'group',
  convBias: false,
  width: 768,
  layers: 12,
  heads: 12,
  feedForward: 3072,
  normFirst: false,
  positionKernel: 128,
  positionGroups: 16,
  normalize: false,
  normalizeEpsilon: 1e-7,
};

const large: EncoderConfig = {
  ...base,
  convNorm: 'layer',
  width: 1024,
  layers: 24,
  heads: 16,
  feedForward: 4096,
  normFirst: true,
  normalize: true,
};

export const MODEL_NAMES = ['tiny', 'small', 'base', 'large', 'xlarge'] as const;
export type ModelName = (typeof MODEL_NAMES)[number];

export const MODEL_SIZES: Record<ModelName, ModelSize> = {
  tiny: {
    encoder: {
      ...base,
      convChannels: 64,
      width: 128,
      layers: 3,
      heads: 4,
      feedForward: 512,
      normFirst: true,
      positionKernel: 32,
    },
    finalDim: 128,
  },
  small: {
    encoder: {
      ...base,
      convChannels: 128,
      width: 512,
      layers: 8,
      heads: 8,
      feedForward: 2048,
      normFirst: true,
      positionKernel: 32,
    },
    finalDim: 256,
  },
  base: { encoder: base, finalDim: 256 },
  large: { encoder: large, finalDim: 768 },
  xlarge: {
    encoder: { ...large, width: 1280, layers: 48, feedForward: 5120 },
    finalDim: 1024,
  },
};

/** The named size of an encoder from elsewhere: the paper's go by width alone. A narrower one may have no name. */
export function sizeOf({ width, layers }: EncoderConfig): ModelName | undefined {
  return MODEL_NAMES.findLast((name) => {
    const size = MODEL_SIZES[name].encoder;
    return size.width >= base.width ? size.width <= width : size.width === width && size.layers === layers;
  });
}

/** Widths are multiples of this, which divides into heads and into the groups of the positional convolution. */
export const WIDTH_STEP = 32;

/** The same design at another size. It is pre-norm, which trains at any depth with little tuning. */
export function resized(encoder: EncoderConfig, width = encoder.width, layers = encoder.layers): EncoderConfig {
  if (width === encoder.width && layers === encoder.layers) return encoder;
  const heads = width === encoder.width ? encoder.heads : width / (width > 256 && width % 64 === 0 ? 64 : WIDTH_STEP);
  return { ...encoder, width, layers, heads, feedForward: 4 * width, normFirst: true };
}
