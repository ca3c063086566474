// The loader alone: FLAC files and labels in, collated batches out. A core is a second of CPU time, in any thread.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { loadBatches } from '../dist/data/loader.js';
import { readManifest } from '../dist/data/manifest.js';
import { TrainingStream } from '../dist/data/stream.js';
import { openLabels } from '../dist/labels/label-files.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { layout } from '../dist/support/layout.js';
import { measure, printTable, QUIET, RECIPE_BATCHES, scratchFolder, speechCommand } from './speech.js';

const { rootPath, hours } = speechCommand('loader')
  .option('--hours <h>', 'of audio to load for each row', Number, 3)
  .parse()
  .opts<{ rootPath: string; hours: number }>();
const expDir = join(scratchFolder(), 'exp');
measure({ name: 'manifest', dataset: 'librispeech', rootPath, expDir });
measure({ name: 'label', expDir });
const manifest = readManifest(expDir, 'train');
const labels = openLabels(layout.labels(layout.run(expDir, 1)), 'train', manifest);

const SHAPES = {
  '87.5 s of 15.625 s windows': RECIPE_BATCHES,
  '16 s of 4 s windows': { ...RECIPE_BATCHES, windowSamples: 4 * SAMPLE_RATE, batchSamples: 16 * SAMPLE_RATE },
};
const rows = [['Batches', 'Threads', 'Audio s/s', 'Per core']];
for (const [title, options] of Object.entries(SHAPES)) {
  for (const workers of new Set([1, Math.min(4, availableParallelism())])) {
    const [start, startUsage] = [performance.now(), process.cpuUsage()];
    const plans = new TrainingStream(manifest.lengths, options).from({ epoch: 0, index: 0 });
    let audio = 0;
    for await (const { waveforms } of loadBatches(plans, { manifest, labels, workers }, QUIET)) {
      audio += waveforms.length / SAMPLE_RATE;
      if (audio >= hours * 3600) break;
    }
    const { user, system } = process.cpuUsage(startUsage);
    const spent = [(performance.now() - start) / 1000, (user + system) / 1e6];
    rows.push([title, `${workers}`, ...spent.map((seconds) => (audio / seconds).toFixed(0))]);
  }
}
printTable(rows);
