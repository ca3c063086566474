import { join } from 'node:path';
import { expect, test } from 'vitest';
import { resample } from '../../src/audio/resample.js';
import { HubertEncoder } from '../../src/library/encoder.js';
import { expectClose, scratch } from '../support/helpers.js';
import { runOn, sound } from '../support/models.js';
import { engine, exp, stored, writeCentroids } from './support.js';

test('samples in memory, at any rate, give features and units', async () => {
  const codebook = join(scratch(), 'centroids.npy');
  const unitsOf = writeCentroids(codebook, sound(2000), 1);
  const [samples, before] = [sound(4000, 2), engine.memory().tensors];
  const encoder = await HubertEncoder.load(engine, exp, { layerIndex: 1, codebook });
  const { data, ...shape } = await encoder.features(samples, 8000);
  expect(shape).toEqual({ frames: 24, width: 24 });
  expectClose(data, runOn(engine, stored, resample(samples, 8000), 1).features);
  expect([...(await encoder.units(samples, 16_000))]).toEqual(unitsOf(samples));
  expect(await encoder.units(new Float32Array(399), 16_000)).toHaveLength(0);
  await encoder.close();
  expect(engine.memory().tensors).toBe(before);
});

test('units are refused when none were asked for, and anything after close', async () => {
  const encoder = await HubertEncoder.load(engine, exp);
  await expect(encoder.units(sound(500), 16_000)).rejects.toThrow(/give load the option codebook or units/);
  await encoder.close();
  await expect(encoder.features(sound(500), 16_000)).rejects.toThrow(/is closed/);
});
