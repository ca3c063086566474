// Other people's k-means: scikit-learn's joblib or pickle, .npy, .pt or safetensors. All are read as data alone.

import { unzipSync } from 'node:zlib';
import { isNpy, numpyTensor, parseNpy } from '../formats/npy.js';
import { arrayOf, unpickleWithArrays } from '../formats/numpy-pickle.js';
import { Call, fieldsOf, PickleError } from '../formats/pickle.js';
import { openSafetensors } from '../formats/safetensors.js';
import { bytesOfFile, damaged, type LazyTensor, MAX_READ_BYTES } from '../formats/tensor-file.js';
import { isTensor, isTorchArchive, openTorchArchive, type TorchArchive } from '../formats/torch-archive.js';
import { messageOf, PretrainError } from '../support/errors.js';
import { formatCount } from '../support/format.js';
import { type Codebook, makeCodebook } from './codebook.js';
import { MAX_CLASSES } from './record.js';

const CENTROIDS_NAME = /centroid|cent(er|re)s|codebook/i;
/** These have centroids too, but assign a frame by descending a tree, or by merging them. */
const TREE_CLUSTERINGS = /\b(BisectingKMeans|Birch)$/;
const REMEDY = 'Save the centroids alone, as with numpy.save("centroids.npy", kmeans.cluster_centers_).';

/** The file is told by its first bytes, since these are published as .bin, .pt, .mdl or with no ending. */
export async function readForeignCodebook(path: string): Promise<Codebook> {
  const start = bytesOfFile(path, 32);
  if (isNpy(start)) return centroidsAmong(path, [numpyTensor(path, 'array', parseNpy(path, bytesOfFile(path)))]);
  if (isTorchArchive(start)) {
    const archive = await openTorchArchive(path);
    try {
      return centroidsAmong(path, arraysIn(path, archive.root, archive));
    } finally {
      archive.close();
    }
  }
  if (isSafetensors(start)) {
    const file = openSafetensors(path);
    try {
      return centroidsAmong(path, [...file.tensors.values()]);
    } finally {
      file.close();
    }
  }
  return centroidsAmong(path, arraysIn(path, readPickle(path, start)));
}

/** A header's length, of under 4 GB, and its opening brace. */
export function isSafetensors(start: Buffer): boolean {
  return start.toString('latin1', 4, 9) === '\0\0\0\0{';
}

function readPickle(path: string, start: Buffer): unknown {
  const head = start.toString('hex');
  const isDeflated = /^(78(01|5e|9c|da)|1f8b)/.test(head);
  if (!isDeflated && !/^800[2-5]/.test(head)) throw unknownKind(path, start);
  try {
    return unpickleWithArrays(isDeflated ? inflated(path) : bytesOfFile(path));
  } catch (error) {
    throw error instanceof PickleError ? damaged(path, `its pickle ${error.message}`) : error;
  }
}

function inflated(path: string): Buffer {
  const packed = bytesOfFile(path);
  try {
    return unzipSync(packed, { maxOutputLength: MAX_READ_BYTES });
  } catch (error) {
    throw damaged(path, `it does not unpack to under 2 GiB (${messageOf(error)})`);
  }
}

function unknownKind(path: string, start: Buffer): PretrainError {
  if (start.includes('version https://git-lfs')) {
    return new PretrainError(`${path} is a Git LFS pointer, not the codebook. Run \`git lfs pull\` in its folder.`);
  }
  return new PretrainError(
    `${path} is not a codebook that can be read: joblib (plain, zlib or gzip), pickle (protocol 2 or later), .npy, ` +
      `.pt or safetensors. A faiss index is none of these. ${REMEDY}`,
  );
}

/** The saved array itself, or those of a dictionary, or a fitted estimator's centroids. */
function arraysIn(path: string, root: unknown, archive?: TorchArchive): LazyTensor[] {
  const tensorsOf = ([key, value]: [unknown, unknown]): LazyTensor[] => {
    if (typeof key !== 'string') return [];
    if (archive && isTensor(value)) return archive.tensorsOf(new Map([[key, value]]));
    const array = arrayOf(value);
    return array ? [numpyTensor(path, key, array)] : [];
  };
  const found = [['array', root] as [unknown, unknown], ...fieldsOf(root)].flatMap(tensorsOf);
  const maker = root instanceof Call ? root.name : undefined;
  const tree = maker?.match(TREE_CLUSTERINGS)?.[1];
  if (tree) {
    throw new PretrainError(
      `${path} holds a ${tree} model, whose units are not the nearest centroids, so they would not be those that it ` +
        'predicts. Fit a KMeans or a MiniBatchKMeans, or accept other units and save its centroids alone as .npy.',
    );
  }
  if (!maker || maker.startsWith('collections.') || isTensor(root) || arrayOf(root)) return found;
  // Another estimator's one matrix, such as the components of a PCA, must not pass for centroids.
  const named = found.filter(({ name }) => CENTROIDS_NAME.test(name));
  if (named.length > 0) return named;
  const kind = JSON.stringify(maker.slice(0, 100));
  throw new PretrainError(`${path} holds ${kind}, which is not a fitted k-means. Nothing was run. ${REMEDY}`);
}

function centroidsAmong(path: string, arrays: readonly LazyTensor[]): Codebook {
  const matrices = arrays.filter(({ shape }) => shape.length === 2);
  const candidates = matrices.length > 1 ? matrices.filter(({ name }) => CENTROIDS_NAME.test(name)) : matrices;
  if (candidates.length !== 1) {
    const shown = arrays.slice(0, 5).map(({ name, shape }) => `${JSON.stringify(name.slice(0, 100))} [${shape}]`);
    const held = arrays.length > 0 ? shown.join(', ') + (arrays.length > 5 ? ' and more' : '') : 'no array';
    throw new PretrainError(`${path} holds ${held}, and one matrix of centroids is needed. ${REMEDY}`);
  }
  const [{ shape, read }] = candidates;
  if (shape[0] < 2 || shape[0] > MAX_CLASSES || shape[1] === 0) {
    throw new PretrainError(
      `${path} holds a matrix of [${shape}], and a codebook has 2 to ${formatCount(MAX_CLASSES)} rows. Check the path.`,
    );
  }
  const centroids = read();
  if (centroids.every(Number.isFinite)) return makeCodebook(centroids, shape[1]);
  throw new PretrainError(`${path} has centroids that are NaN or infinite. Fit the k-means again.`);
}
