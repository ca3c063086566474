// A small experiment whose "phones" are pure tones, so that the right scores are known.
import fs from 'node:fs';
import { join } from 'node:path';
import { writeWav } from '../../src/audio/wav-writer.js';
import { writeModelTensors } from '../../src/checkpoints/own.js';
import { MODEL_SIZES } from '../../src/model/config.js';
import { Encoder } from '../../src/model/encoder.js';
import { declaredWeights, initialValues } from '../../src/model/weights.js';
import { prepareLabels } from '../../src/pipeline/label/label.js';
import { prepareManifests } from '../../src/pipeline/manifest/manifest.js';
import { layout } from '../../src/support/layout.js';
import { Random } from '../../src/support/random.js';
import { testContext } from '../support/engines.js';
import { scratch } from '../support/helpers.js';

const TONES = { SIL: [0, 0], low: [200, 0.5], mid: [1000, 0.1], '<b>high': [4000, 0.02] };

export const CLASSES = 20;

/** Eight phones of 0.5 s each. */
async function writeUtterance(root: string, name: string) {
  const random = new Random(name);
  const spoken = random.shuffle([...Object.keys(TONES), ...Object.keys(TONES)]) as (keyof typeof TONES)[];
  const samples = random.fillNormal(new Float32Array(64_000), 1e-3).map((noise, i) => {
    const [hertz, amplitude] = TONES[spoken[Math.floor(i / 8000)]];
    return noise + amplitude * Math.sin((2 * Math.PI * hertz * i) / 16_000);
  });
  await writeWav(join(root, `${name}.wav`), [samples]);
  return { name, phones: spoken.flatMap((phone) => Array(50).fill(phone)) };
}

export async function toneCorpus(prefix = 'tone') {
  const folder = scratch();
  const paths = { rootPath: join(folder, 'train'), validPath: join(folder, 'valid'), expDir: join(folder, 'exp') };
  const rows = [];
  for (let i = 0; i < 20; i++)
    rows.push(await writeUtterance(i < 10 ? paths.rootPath : paths.validPath, `${prefix}${i}`));
  return { ...paths, rows, phones: writeLines(rows) };
}

export function writeLines(rows: object[]) {
  const path = join(scratch(), 'lines.jsonl');
  fs.writeFileSync(path, rows.map((row) => JSON.stringify(row)).join('\n'));
  return path;
}

export async function prepare(corpus: { rootPath: string; validPath: string; expDir: string }, segments?: string) {
  const { rootPath, validPath, expDir } = corpus;
  const context = await testContext();
  await prepareManifests({ dataset: 'folder', rootPath, validPath, expDir, segments }, context);
  await prepareLabels({ expDir, iteration: 1, featureType: 'mfcc', numClasses: CLASSES, seed: 1, workers: 1 }, context);
}

/** An untrained `tiny`, whose features already tell tones apart. `change` may spoil its weights. */
export function saveCheckpoint(expDir: string, step: number, change = (_name: string, values: Float32Array) => values) {
  const { encoder } = MODEL_SIZES.tiny;
  const specs = declaredWeights((weights) => new Encoder(encoder, weights));
  const folder = layout.checkpoint(layout.run(expDir, 1), step);
  const read = (name: string) => change(name, initialValues(specs, name, step));
  writeModelTensors(
    folder,
    { encoder },
    specs.map(({ name, shape }) => ({ name, shape, read: () => read(name) })),
  );
  return folder;
}
