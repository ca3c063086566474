// What the features were that labels and codebooks are made from.

export const FEATURE_TYPES = ['mfcc', 'hubert'] as const;
export type FeatureType = (typeof FEATURE_TYPES)[number];

export interface MfccOrigin {
  featureType: 'mfcc';
  /** Whether each utterance's mean was subtracted. */
  meanNorm: boolean;
  /** Present if each utterance was then brought to variance 1. */
  varianceNorm?: true;
}

export interface LayerOrigin {
  featureType: 'hubert';
  /** Counted from 1, and taken before any final norm. */
  layer: number;
  /** The fingerprint of the encoder's weights. */
  model: string;
  /** Whether waveforms were normalised on their way in. */
  normalize: boolean;
}

export type FeatureOrigin = MfccOrigin | LayerOrigin;

export function describeMfcc({ meanNorm, varianceNorm }: { meanNorm: boolean; varianceNorm?: boolean }): string {
  return `${varianceNorm ? 'mean- and variance-normalised ' : meanNorm ? 'mean-normalised ' : ''}MFCC`;
}
