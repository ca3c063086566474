// What lies on top of the encoder. Each kind of head is a file of this folder, and index.ts lists them.
import type { Engine } from '../../engine/engine.js';
import type { Layers, Tensor } from '../../engine/layers.js';
import type { NameTable } from '../../formats/weight-names.js';
import type { Vocabulary } from '../vocabulary.js';
import type { Weights } from '../weights.js';

/** The classes of masked prediction. */
export interface Units {
  classes: number;
  /** The fingerprint of the codebook that made its labels, when known. */
  codebook?: string;
}

/** Means over time, each [B, D]. The last of the layers comes before any final norm, as in transformers 5.27, and the output after it. */
export interface Means {
  layers: Tensor[];
  output: Tensor;
}

export interface HeadLayer {
  /** Frames [..., D] → [..., classes]. */
  logits(ops: Engine, frames: Tensor): Tensor;
  /** [B, T, D] → [B, T, classes], if exported files hold this head. */
  exported?(ops: Layers, features: Tensor): Tensor;
  /** [B, classes], if it gives one class for an utterance. */
  classify?(ops: Layers, means: Means): Tensor;
}

/** How `torchaudio.models` is asked for an encoder: by the name of a size, if it has one, or by these arguments. */
export interface TorchaudioEncoder {
  size?: { name: string; finalDim: number };
  arguments: string;
}

export interface Head {
  /** How the names of its weights start. */
  prefix: string;
  /** What is wrong with a description that was read from a file, if anything. */
  problem?: string;
  /** It predicts one of these. */
  units?: Units;
  vocabulary?: Vocabulary;
  labels?: string[];
  declare(width: number, weights: Weights): HeadLayer;
  /** Adjusts a new weight's starting values, where the head is put on an encoder that is already trained. */
  prime?(name: string, values: Float32Array): void;
  /** The names and the call with which torchaudio loads such a model. Absent if it has no such head. */
  torchaudio?: { names: NameTable; builder(encoder: TorchaudioEncoder): string };
}
