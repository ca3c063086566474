import { rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeWav } from '../../src/audio/wav-writer.js';
import { loadBatches } from '../../src/data/loader.js';
import { TrainingStream, validationPlans } from '../../src/data/stream.js';
import { frameCount } from '../../src/support/frames.js';
import { recorder, scratch } from '../support/helpers.js';

const OPTIONS = { seed: 0, windowSamples: 4000, minSamples: 0, batchSamples: 12_000, pad: false };
const LEAD_IN = 777;

/** Every sample and every label says where it came from. Each utterance is a segment of its file. */
const sampleAt = (utterance, at) => (100_000 * utterance + at) / 2 ** 23;
const labels = {
  has: () => true,
  read: (utterance, first, frames) => Int32Array.from({ length: frames }, (_, t) => 1000 * utterance + first + t + 1),
};

async function corpus(lengths) {
  const folder = scratch();
  const path = (i) => join(folder, `${i}.wav`);
  for (const [i, length] of lengths.entries()) {
    await writeWav(
      path(i),
      [Float32Array.from({ length: LEAD_IN + length }, (_, at) => sampleAt(i, at - LEAD_IN))],
      'float',
    );
  }
  return { folder, path, lengths, span: (i) => ({ path: path(i), offset: LEAD_IN, samples: lengths[i] }) };
}

async function collect(batches, count = Infinity) {
  const all = [];
  for await (const batch of batches) if (all.push(batch) === count) break;
  return all;
}

const endless = (manifest, options = OPTIONS) =>
  new TrainingStream(manifest.lengths, options).from({ epoch: 0, index: 0 });

test.each([
  { pad: false, workers: 1 },
  { pad: true, workers: 3 },
])('batches come in order, with the audio and the labels of their crops: %j', async ({ pad, workers }) => {
  const manifest = await corpus([1500, 9000, 2600, 3999, 14_000, 700]);
  const options = { ...OPTIONS, pad };
  const plans = endless(manifest, options);
  for (const batch of await collect(
    loadBatches(endless(manifest, options), { manifest, labels, workers }, recorder()),
    12,
  )) {
    const { crops } = batch.plan;
    const padded = Math.max(...crops.map(({ samples }) => samples));
    const waveforms = crops.flatMap(({ index, offset, samples }) =>
      Array.from({ length: padded }, (_, at) => (at < samples ? sampleAt(index, offset + at) : 0)),
    );
    const expected = crops.flatMap(({ index, offset, samples }) =>
      Array.from({ length: frameCount(padded) }, (_, t) =>
        t < frameCount(samples) ? 1000 * index + offset / 320 + t + 1 : 0,
      ),
    );
    expect(batch.plan).toEqual(plans.next().value);
    expect(batch.indices).toEqual(crops.map(({ index }) => index));
    expect(batch.lengths).toEqual(crops.map(({ samples }) => samples));
    expect(Buffer.from(batch.waveforms.buffer).equals(Buffer.from(Float32Array.from(waveforms).buffer))).toBe(true);
    expect([...batch.labels]).toEqual(expected);
  }
});

test.each([
  [1, 3],
  [40, 64],
])('for %i batches it decodes only %i, and lets go of its plans when closed', async (taken, planned) => {
  const manifest = await corpus([160_000]);
  const state = { planned: 0, closed: false };
  function* plans() {
    try {
      for (const plan of endless(manifest, { ...OPTIONS, windowSamples: 160_000, batchSamples: 160_000 })) {
        state.planned++;
        yield plan;
      }
    } finally {
      state.closed = true;
    }
  }
  await collect(loadBatches(plans(), { manifest, workers: 1 }, recorder()), taken);
  expect(state).toEqual({ planned, closed: true });
});

test('a loader that follows another, and so takes over its thread, gets only its own audio', async () => {
  const manifest = await corpus([4000, 4000, 4000]);
  const load = (plans, count?) => collect(loadBatches(plans, { manifest, workers: 1 }, recorder()), count);
  const expected = await load(validationPlans(manifest.lengths, OPTIONS));
  // This one is left while its thread is at work.
  await load(endless(manifest, { ...OPTIONS, windowSamples: 1000 }), 1);
  for (const _ of [0, 1]) expect(await load(validationPlans(manifest.lengths, OPTIONS))).toEqual(expected);
});

test('files that have gone bad are left out, and reported once over all passes', async () => {
  const manifest = await corpus([4000, 4000, 4000, 4000, 4000]);
  rmSync(manifest.path(1));
  truncateSync(manifest.path(3), 5000);
  writeFileSync(manifest.path(4), 'not audio');
  const monitor = recorder();
  for (let pass = 0; pass < 2; pass++) {
    const batches = await collect(
      loadBatches(validationPlans(manifest.lengths, OPTIONS), { manifest, labels }, monitor),
    );
    expect(batches.map(({ indices }) => indices)).toEqual([[0, 2], []]);
    expect(batches.map(({ waveforms, labels }) => [waveforms.length, labels.length])).toEqual([
      [8000, 24],
      [0, 0],
    ]);
  }
  expect(monitor.messages('warning')).toEqual([1, 3, 4].map((i) => expect.stringContaining(manifest.path(i))));
});

test('an utterance without labels is left out', async () => {
  const manifest = await corpus([4000, 4000]);
  const options = { manifest, labels: { ...labels, has: (i) => i !== 0 } };
  const [batch] = await collect(loadBatches(validationPlans(manifest.lengths, OPTIONS), options, recorder()));
  expect([batch.indices, batch.labels[0], batch.waveforms[0]]).toEqual([[1], 1001, sampleAt(1, 0)]);
});

test.each([2, 40])('a lost corpus of %i files stops the run', async (files) => {
  const manifest = await corpus(Array(files).fill(4000));
  rmSync(manifest.folder, { recursive: true });
  await expect(collect(loadBatches(endless(manifest), { manifest }, recorder()), 12)).rejects.toThrow(/--root-path/);
});
