import { expect, test } from 'vitest';
import { assignFrames, fitCodebook } from '../../src/labels/kmeans.js';
import { StoppedError } from '../../src/support/errors.js';
import { Random } from '../../src/support/random.js';
import { testContext } from '../support/engines.js';
import { expectClose } from '../support/helpers.js';

const context = await testContext();
const { engine } = context;
const fit = (frames, dim, classes, seed = 0, monitor = context) =>
  fitCodebook(engine, frames, dim, classes, seed, monitor);
const noise = (count, deviation = 1) => new Random('noise').fillNormal(new Float32Array(count), deviation);

test('it finds the means of well-parted groups, and leaves no tensor behind', async () => {
  const [dim, classes, count] = [6, 6, 12_000];
  const frames = noise(count * dim, 0.1).map(
    (value, i) => value + (Math.floor(i / dim) % classes === i % dim ? 30 : 0),
  );
  const means = new Float64Array(classes * dim);
  for (const [i, value] of frames.entries()) means[i % (classes * dim)] += (value * classes) / count;
  const { tensors } = engine.memory();
  const { centroids } = await fit(frames, dim, classes);
  const rows = Array.from({ length: classes }, (_, c) => [...centroids.subarray(c * dim, (c + 1) * dim)]);
  const axis = (row) => row.findIndex((value) => value > 20);
  expectClose(rows.sort((a, b) => axis(a) - axis(b)).flat(), means, { tolerance: 1e-6 });
  expect(engine.memory().tensors).toBe(tensors);
});

test('it reaches the known optimum for a normal distribution (Max, 1960)', async () => {
  const { centroids } = await fit(noise(200_000), 1, 4);
  expectClose(centroids.sort(), [-1.51, -0.4528, 0.4528, 1.51], { tolerance: 0.04 });
});

test('the seed decides the codebook', async () => {
  const [first, again, other] = [
    await fit(noise(6000), 3, 8, 1),
    await fit(noise(6000), 3, 8, 1),
    await fit(noise(6000), 3, 8, 2),
  ];
  expect(again).toEqual(first);
  expect(other.fingerprint).not.toBe(first.fingerprint);
});

test('each frame gets its nearest centroid, across the chunks that the engine is given', () => {
  const [dim, classes] = [2, 600];
  const values = noise((classes + 2500) * dim);
  const [centroids, frames] = [values.subarray(0, classes * dim), values.subarray(classes * dim)];
  const { indices, squaredDistances } = assignFrames(engine, { classes, dim, centroids }, frames);
  const distance = (i, c) => (frames[2 * i] - centroids[2 * c]) ** 2 + (frames[2 * i + 1] - centroids[2 * c + 1]) ** 2;
  const least = Array.from(indices, (_, i) => Math.min(...Array.from({ length: classes }, (_, c) => distance(i, c))));
  expectClose(
    Array.from(indices, (c, i) => distance(i, c)),
    least,
  );
  expectClose(squaredDistances, least);
});

test('fewer distinct frames than classes still gives a codebook that holds each of them', async () => {
  const { centroids } = await fit(
    Float32Array.from({ length: 90 }, (_, i) => i % 3),
    1,
    5,
  );
  expect(new Set(centroids)).toEqual(new Set([0, 1, 2]));
});

test('too few frames, NaN and a request to stop each end it', async () => {
  await expect(fit(noise(8), 2, 5)).rejects.toThrow(/4 frames of audio cannot fill 5 classes.*--num-classes/);
  await expect(fit(noise(100).fill(Number.NaN, 7, 8), 2, 5)).rejects.toThrow(/NaN/);
  await expect(fit(noise(100), 2, 5, 0, { ...context, signal: AbortSignal.abort() })).rejects.toThrow(StoppedError);
});
