// k-means: k-means++ seeding (Arthur and Vassilvitskii, 2007), then Lloyd's algorithm on a growing share of the frames.
// The engine finds the nearest centroids. The means are summed on the host, in float64 and in a fixed order.

import { type Engine, OutOfMemoryError } from '../engine/engine.js';
import type { Tensor } from '../engine/layers.js';
import { indicesBelow } from '../support/collections.js';
import { PretrainError, UsageError } from '../support/errors.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { formatCount } from '../support/format.js';
import { Random } from '../support/random.js';
import { type Codebook, makeCodebook } from './codebook.js';
import {
  type Assignment,
  assignPoints,
  type Centroids,
  chunksOf,
  hostPoints,
  type Points,
  uploadCentroids,
} from './nearest.js';

const SEEDING_FRAMES_PER_CLASS = 30;

/** Centroids travel far in the first passes, which need few frames. Later passes see more, and only refine. */
const ROUNDS = [
  { framesPerClass: 100, passes: 30 },
  { framesPerClass: 400, passes: 25 },
  { framesPerClass: 1600, passes: 10 },
  { framesPerClass: Number.POSITIVE_INFINITY, passes: 3 },
];

/** A round ends early once a pass moves no more than this share of its frames to another class. */
const SETTLED_SHARE = 0.002;

/** Clusters `frames` [n, dim]. The same frames and seed give the same codebook. */
export async function fitCodebook(
  engine: Engine,
  frames: Float32Array,
  dim: number,
  classes: number,
  seed: number,
  monitor: Monitor,
): Promise<Codebook> {
  const count = frames.length / dim;
  if (count < classes) {
    throw new UsageError(
      `${formatCount(count, 'frame')} of audio cannot fill ${formatCount(classes, 'class')}. ` +
        'Lower --num-classes, or use more audio.',
    );
  }
  const random = new Random(seed, 'k-means');
  const order = random.shuffle(indicesBelow(count));
  const sample = (perClass: number): Float32Array =>
    perClass * classes >= count ? frames : gatherRows(frames, dim, order.slice(0, perClass * classes).sort());

  const total = ROUNDS.reduce((sum, { passes }) => sum + passes, 0);
  const progress = (done: number): void =>
    monitor.report({ type: 'progress', task: 'Fitting k-means', done, total, unit: 'passes' });
  progress(0);
  const centroids = await seedCentroids(engine, sample(SEEDING_FRAMES_PER_CLASS), dim, classes, random, monitor);
  let done = 0;
  for (const { framesPerClass, passes } of ROUNDS) {
    const points = sample(framesPerClass);
    const assigned = new Int32Array(points.length / dim).fill(-1);
    const codebook = { classes, dim, centroids };
    const held = holdPoints(engine, points, codebook);
    try {
      for (let pass = 0; pass < passes; pass++) {
        await stopIfAsked(monitor);
        progress(done + pass);
        const nearest = engine.scope(() => assignPoints(engine, uploadCentroids(engine, codebook), held));
        if (moveCentroids(points, nearest, codebook, assigned) <= SETTLED_SHARE * assigned.length) break;
      }
    } finally {
      held.dispose();
    }
    done += passes;
  }
  progress(total);
  return makeCodebook(centroids, dim);
}

/** The nearest centroid of each of `frames` [n, dim], and the squared distance to it. */
export function assignFrames(engine: Engine, codebook: Centroids, frames: Float32Array): Assignment {
  const points = hostPoints(engine, frames, codebook.dim);
  return engine.scope(() => assignPoints(engine, uploadCentroids(engine, codebook), points));
}

/**
 * Keeps `frames` on a GPU from pass to pass. On a CPU that would only double their memory, so there, and on a GPU
 * with too little room, the same chunks go up in each pass.
 */
function holdPoints(engine: Engine, frames: Float32Array, { classes, dim }: Centroids): Points & { dispose(): void } {
  const { count, chunk } = hostPoints(engine, frames, dim);
  const chunks = engine.info.device === 'cuda' ? chunksOf(engine, count, classes, dim) : [];
  let held: Tensor[] = [];
  try {
    held = engine.scope(() => chunks.map(([start, end]) => chunk(start, end)));
  } catch (error) {
    if (!(error instanceof OutOfMemoryError)) throw error;
  }
  return {
    count,
    chunk: (start, end) => held[chunks.findIndex(([first]) => first === start)] ?? chunk(start, end),
    dispose: () => {
      for (const tensor of held) engine.dispose(tensor);
    },
  };
}

/** Each new centroid is a point drawn in proportion to its squared distance from those before. */
async function seedCentroids(
  engine: Engine,
  points: Float32Array,
  dim: number,
  classes: number,
  random: Random,
  monitor: Monitor,
): Promise<Float32Array> {
  const count = points.length / dim;
  const centroids = new Float32Array(classes * dim);
  const closest = new Float32Array(count).fill(Number.POSITIVE_INFINITY);
  const uploaded = engine.scope(() => engine.upload(points, [count, dim]));
  try {
    for (let c = 0, chosen = random.below(count); c < classes; c++) {
      await stopIfAsked(monitor);
      const centroid = points.subarray(chosen * dim, (chosen + 1) * dim);
      centroids.set(centroid, c * dim);
      const { squaredDistances } = engine.scope(() => engine.nearest(uploaded, engine.upload(centroid, [1, dim])));
      let sum = 0;
      for (let i = 0; i < count; i++) {
        closest[i] = Math.min(closest[i], Math.max(0, squaredDistances[i]));
        sum += closest[i];
      }
      let left = sum * random.uniform();
      for (chosen = 0; chosen < count - 1 && left >= closest[chosen]; chosen++) left -= closest[chosen];
    }
  } finally {
    engine.dispose(uploaded);
  }
  return centroids;
}

/** Moves each centroid to the mean of its points. Updates `assigned`, and counts the points that changed class. */
function moveCentroids(points: Float32Array, nearest: Assignment, codebook: Centroids, assigned: Int32Array): number {
  const { classes, dim, centroids } = codebook;
  const { indices, squaredDistances } = nearest;
  const sums = new Float64Array(classes * dim);
  const sizes = new Uint32Array(classes);
  let changed = 0;
  for (let i = 0; i < indices.length; i++) {
    const c = indices[i];
    if (c !== assigned[i]) changed++;
    sizes[c]++;
    for (let from = i * dim, to = c * dim, end = to + dim; to < end; ) sums[to++] += points[from++];
  }
  if (!sums.every(Number.isFinite)) {
    throw new PretrainError('The features hold NaN or infinite values. Use another checkpoint, or --precision fp32.');
  }
  assigned.set(indices);
  for (let c = 0; c < classes; c++) {
    if (sizes[c] > 0) for (let i = c * dim; i < (c + 1) * dim; i++) centroids[i] = sums[i] / sizes[c];
    else centroids.set(takeFarthest(points, dim, squaredDistances), c * dim);
  }
  return changed;
}

/** An empty class starts again at the point that is served worst. */
function takeFarthest(points: Float32Array, dim: number, squaredDistances: Float32Array): Float32Array {
  let farthest = 0;
  for (let i = 1; i < squaredDistances.length; i++) if (squaredDistances[i] > squaredDistances[farthest]) farthest = i;
  squaredDistances[farthest] = -1;
  return points.subarray(farthest * dim, (farthest + 1) * dim);
}

function gatherRows(frames: Float32Array, dim: number, rows: Uint32Array): Float32Array {
  const gathered = new Float32Array(rows.length * dim);
  for (const [i, row] of rows.entries()) gathered.set(frames.subarray(row * dim, (row + 1) * dim), i * dim);
  return gathered;
}
