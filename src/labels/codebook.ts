// The centroids that turn features into units, and what those features must be.

import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { openSafetensors, writeSafetensors } from '../formats/safetensors.js';
import { bytesOf, damaged } from '../formats/tensor-file.js';
import { fingerprintOf } from '../support/digest.js';
import { PretrainError } from '../support/errors.js';
import { isObject, parseObject } from '../support/json.js';
import { refuseNewerFormat } from '../support/stored-json.js';
import type { FeatureOrigin } from './origin.js';

export const CODEBOOK_FILE = 'codebook.safetensors';

const FORMAT = 'hubert-pretrain/codebook';
const VERSION = 1;

export interface Codebook {
  classes: number;
  dim: number;
  /** [classes, dim] */
  centroids: Float32Array;
  /** Of the centroids. */
  fingerprint: string;
  /** Absent from a codebook that was fitted and not stored. */
  origin?: FeatureOrigin;
}

export interface StoredCodebook extends Codebook {
  origin: FeatureOrigin;
  /** The fingerprint of the manifest that it was fitted on. */
  manifest: string;
  seed: number;
}

export function makeCodebook(centroids: Float32Array, dim: number): Codebook {
  const fingerprint = fingerprintOf(`${dim}\n`, bytesOf(centroids));
  return { classes: centroids.length / dim, dim, centroids, fingerprint };
}

export function writeCodebook(path: string, { classes, dim, centroids, origin, manifest, seed }: StoredCodebook): void {
  const metadata = { [FORMAT]: JSON.stringify({ version: VERSION, origin, manifest, seed }) };
  writeSafetensors(path, [{ name: 'centroids', shape: [classes, dim], read: () => centroids }], metadata);
}

/** Takes the file, or the labels folder that holds it. */
export function readCodebook(fileOrFolder: string): StoredCodebook {
  const isFolder = existsSync(fileOrFolder) && statSync(fileOrFolder).isDirectory();
  const path = isFolder ? join(fileOrFolder, CODEBOOK_FILE) : fileOrFolder;
  if (isFolder && !existsSync(path)) {
    throw new PretrainError(
      `${fileOrFolder} has no ${CODEBOOK_FILE}. Name a labels folder that \`hubert-pretrain label\` made: ` +
        'imported labels come without a codebook.',
    );
  }
  const file = openSafetensors(path);
  try {
    const { version, origin, manifest, seed } = parseObject(file.metadata[FORMAT] ?? '') ?? {};
    const centroids = file.tensors.get('centroids');
    if (typeof version !== 'number') {
      throw new PretrainError(`${path} is not a codebook of hubert-pretrain. Check the path.`);
    }
    refuseNewerFormat(path, version, VERSION);
    if (centroids?.shape.length !== 2 || !isObject(origin))
      throw damaged(path, 'it lacks its centroids or their origin');
    return {
      ...makeCodebook(centroids.read(), centroids.shape[1]),
      origin,
      manifest,
      seed,
    } as unknown as StoredCodebook;
  } finally {
    file.close();
  }
}
