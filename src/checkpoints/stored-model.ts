// A model at rest, whoever wrote it: what it is, and its weights under the names that src/model declares.

import { crc32 } from 'node:zlib';
import { bytesOf, type LazyTensor, type TensorFile } from '../formats/tensor-file.js';
import { ENCODER_PREFIX } from '../model/encoder.js';
import { headOf } from '../model/heads/index.js';
import { Hubert, MASK_EMBEDDING, type ModelDescription } from '../model/hubert.js';
import { declaredWeights } from '../model/weights.js';
import { fingerprintOf } from '../support/digest.js';
import { PretrainError, UsageError } from '../support/errors.js';

export type { ModelDescription };

export interface StoredModel extends ModelDescription {
  /** For messages. */
  readonly source: string;
  /** Its folder, if it is one of our checkpoints. */
  checkpoint?: string;
  /** The hub's name for it, if the model came with a card that gives one. */
  license?: string;
  /** Of the encoder's weights, the same in every format. Files that record no checksums are read to get it. */
  readonly fingerprint: string;
  /** Every weight of the encoder and of the head, and the mask embedding if there is one. */
  readonly tensors: readonly LazyTensor[];
  has(name: string): boolean;
  read(name: string): Float32Array;
  close(): void;
}

/**
 * Joins a description to a file whose tensors already have our names, and refuses a file that does not fit it
 * exactly. `spell` gives a weight's name as the source has it.
 */
export function storedModel(
  source: string,
  description: ModelDescription,
  file: TensorFile,
  spell = (name: string): string => name,
): StoredModel {
  const masks = file.tensors.has(MASK_EMBEDDING) || headOf(description).units !== undefined;
  const declared = declaredWeights((weights) => new Hubert(description, weights, { masks }));
  const expected = new Map(declared.map(({ name, shape }) => [name, shape]));
  const problems = mismatches(expected, file.tensors, spell);
  if (problems.length > 0) {
    file.close();
    const advice = 'Check that its weights and its settings belong together.';
    throw new PretrainError([`${source} does not hold the model that it describes.`, ...problems, advice].join('\n'));
  }

  const tensors = [...expected.keys()].map((name) => file.tensors.get(name) as LazyTensor);
  let fingerprint: string | undefined;
  return {
    ...description,
    source,
    tensors,
    get fingerprint(): string {
      fingerprint ??= encoderFingerprint(tensors);
      return fingerprint;
    },
    has: (name) => expected.has(name),
    read: (name) => {
      const tensor = file.tensors.get(name);
      if (!tensor) throw new PretrainError(`${source} has no tensor ${spell(name)}.`);
      return tensor.read();
    },
    close: () => file.close(),
  };
}

/** The encoder and the mask embedding alone. It shares its files with `model`. */
export function withoutHead(model: StoredModel): StoredModel {
  const kept = model.tensors.filter(({ name }) => name.startsWith(ENCODER_PREFIX) || name === MASK_EMBEDDING);
  return withTensors(model, { encoder: model.encoder }, kept);
}

/** Another model, which shares its files with `model`. */
export function withTensors(
  model: StoredModel,
  description: ModelDescription,
  tensors: readonly LazyTensor[],
): StoredModel {
  const byName = new Map(tensors.map((tensor) => [tensor.name, tensor]));
  return storedModel(model.source, description, { tensors: byName, close: model.close });
}

/** Refuses a --layer-index that the model does not have. */
export function checkLayer({ encoder, source }: StoredModel, layer: number | undefined): void {
  if (layer === undefined || (Number.isInteger(layer) && layer >= 0 && layer <= encoder.layers)) return;
  throw new UsageError(
    `--layer-index is ${layer}, and ${source} has layers 1 to ${encoder.layers}. 0 is the input of the first.`,
  );
}

function mismatches(
  expected: ReadonlyMap<string, readonly number[]>,
  found: ReadonlyMap<string, LazyTensor>,
  spell: (name: string) => string,
): string[] {
  const misshapen = [...found].flatMap(([name, { shape }]) => {
    const wanted = expected.get(name);
    return wanted && `${wanted}` !== `${shape}` ? [`${spell(name)} is [${shape}], not [${wanted}]`] : [];
  });
  const kinds = {
    Missing: [...expected.keys()].filter((name) => !found.has(name)).map(spell),
    Unexpected: [...found.keys()].filter((name) => !expected.has(name)).map(spell),
    'Wrong shape': misshapen,
  };
  return Object.entries(kinds).flatMap(([kind, names]) => {
    const more = names.length > 5 ? `, and ${names.length - 5} more` : '';
    return names.length > 0 ? [`  ${kind}: ${names.slice(0, 5).join(', ')}${more}`] : [];
  });
}

function encoderFingerprint(tensors: readonly LazyTensor[]): string {
  const lines = tensors
    .filter(({ name }) => name.startsWith(ENCODER_PREFIX))
    .map(({ name, checksum, read }) => `${name} ${checksum ?? crc32(bytesOf(read()))}\n`);
  return fingerprintOf(...lines.sort());
}
