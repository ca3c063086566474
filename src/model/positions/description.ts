/** What a checkpoint says of its positions, unless they are convolutional. */
export type PositionsDescription = GatedBias | RelativeKey | Rotary;

export interface GatedBias {
  kind: 'gated-bias';
  buckets: number;
  /** From here on, all distances in one direction share a bucket. */
  maxDistance: number;
}

export interface RelativeKey {
  kind: 'relative-key';
  /** The farthest earlier and later frames that are told apart. */
  left: number;
  right: number;
}

export interface Rotary {
  kind: 'rope' | 'rotary';
  base: number;
}
