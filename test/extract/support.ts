import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { writeWav } from '../../src/audio/wav-writer.js';
import { openOwnModel } from '../../src/checkpoints/own.js';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { npyHeader } from '../../src/formats/npy.js';
import { bytesOf } from '../../src/formats/tensor-file.js';
import { extractFeatures } from '../../src/pipeline/extract/extract.js';
import { layout } from '../../src/support/layout.js';
import { testContext } from '../support/engines.js';
import { recorder, scratch } from '../support/helpers.js';
import { POST_NORM, runOn, writeRandomModel } from '../support/models.js';

export const { engine } = await testContext();
/** No scratch folder, since the test files of one process all get this one. */
export const exp = fs.mkdtempSync(join(tmpdir(), 'exp-'));
export const stored = openOwnModel(writeRandomModel(layout.checkpoint(layout.run(exp, 1), 3), POST_NORM));

export async function folderOf(clips: Record<string, Float32Array>, folder = scratch()) {
  for (const [name, clip] of Object.entries(clips)) await writeWav(join(folder, `${name}.wav`), [clip], 'float');
  return folder;
}

/** The stage, in this process. */
export function extractor(defaults: object) {
  return async (options: object = {}, changes = {}) => {
    const context = { ...recorder(), engine, ranks: SINGLE_RANK, ...changes };
    const all = { checkpoint: exp, audio: [], output: scratch(), ...defaults, ...options };
    return { ...(await extractFeatures(all, context)), output: all.output, context, said: context.messages().at(-1) };
  };
}

/** The changes to a context with which the work stops once `done` recordings are written. */
export function stoppingAfter(done: number) {
  const stop = new AbortController();
  return { signal: stop.signal, report: (event) => event.task === 'Extracting' && event.done >= done && stop.abort() };
}

export function readNpy(path: string) {
  const bytes = fs.readFileSync(path);
  return new Float32Array(new Uint8Array(bytes.subarray(10 + bytes.readUInt16LE(8))).buffer);
}

/** Someone else's codebook, of the waveform's own frames. Gives the units of any waveform, found by plain search. */
export function writeCentroids(path: string, waveform: Float32Array, layer: number) {
  const rows = (clip: Float32Array) => {
    const features = clip.length < 400 ? new Float32Array() : runOn(engine, stored, clip, layer).features;
    return Array.from({ length: features.length / 24 }, (_, t) => features.subarray(24 * t, 24 * (t + 1)));
  };
  const centroids = rows(waveform);
  fs.writeFileSync(path, Buffer.concat([npyHeader(centroids.length, 24), ...centroids.map(bytesOf)]));
  return (clip: Float32Array) =>
    rows(clip).map((frame) => {
      const distances = centroids.map((centroid) => Math.hypot(...centroid.map((value, i) => value - frame[i])));
      return distances.indexOf(Math.min(...distances));
    });
}

export const visible = (folder: string) =>
  fs
    .readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => !name.includes('.extract'))
    .sort();
