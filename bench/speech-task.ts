// Runs one task of a data benchmark, and prints its cost as JSON.
import { loadBatches } from '../dist/data/loader.js';
import { readManifest } from '../dist/data/manifest.js';
import { TrainingStream, validationPlans } from '../dist/data/stream.js';
import { openEngine } from '../dist/engine/open.js';
import { SINGLE_RANK } from '../dist/engine/ranks.js';
import { openLabels } from '../dist/labels/label-files.js';
import { importLabels, prepareLabels } from '../dist/pipeline/label/label.js';
import { prepareManifests } from '../dist/pipeline/manifest/manifest.js';
import { QUIET, RECIPE_BATCHES, type Task } from './speech.js';

/** All that a training run does with its data before the first step. */
async function firstBatch(rootPath: string, expDir: string): Promise<void> {
  await prepareManifests({ dataset: 'librispeech', rootPath, expDir }, QUIET);
  const { folder } = await importLabels({ expDir, iteration: 1 }, QUIET);
  const [manifest, valid] = [readManifest(expDir, 'train'), readManifest(expDir, 'valid')];
  validationPlans(valid.lengths, RECIPE_BATCHES);
  const plans = new TrainingStream(manifest.lengths, RECIPE_BATCHES).from({ epoch: 0, index: 0 });
  for await (const batch of loadBatches(plans, { manifest, labels: openLabels(folder, 'train', manifest) }, QUIET)) {
    if (batch.labels.length === 0) throw new Error('The first batch is empty.');
    break;
  }
}

const task: Task = JSON.parse(process.argv[2]);
const context = { ...QUIET, engine: await openEngine({ device: 'cpu' }), ranks: SINGLE_RANK };
const [start, startUsage] = [performance.now(), process.cpuUsage()];
if (task.name === 'manifest') await prepareManifests(task, QUIET);
else if (task.name === 'first batch') await firstBatch(task.rootPath, task.expDir);
else await prepareLabels({ ...task, iteration: 1, featureType: 'mfcc', numClasses: 100, seed: 1337 }, context);
const { user, system } = process.cpuUsage(startUsage);
const cost = {
  seconds: (performance.now() - start) / 1000,
  cpuSeconds: (user + system) / 1e6,
  peakBytes: 1024 * process.resourceUsage().maxRSS,
};
console.log(JSON.stringify(cost));
