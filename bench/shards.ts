// Tar shards against the same FLAC files: how the first stage grows with the shards, and how fast the loader reads them.
import fs from 'node:fs';
import { join } from 'node:path';
import { create } from 'tar';
import { loadBatches } from '../dist/data/loader.js';
import { readManifest } from '../dist/data/manifest.js';
import { TrainingStream } from '../dist/data/stream.js';
import { formatBytes } from '../dist/support/format.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { measure, printTable, QUIET, RECIPE_BATCHES, scratchFolder, speechCommand } from './speech.js';

const SHARDS = 20;
const ROUNDS = 5;

const { rootPath, hours } = speechCommand('shards')
  .option('--hours <h>', 'of audio to load from each, in all', Number, 2)
  .parse()
  .opts<{ rootPath: string; hours: number }>();
const scratch = scratchFolder();
const files = fs
  .readdirSync(rootPath, { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.flac'))
  .sort();

function shardsIn(name: string, count: number): string {
  const folder = join(scratch, name);
  fs.mkdirSync(folder);
  for (let shard = 0; shard < count; shard++) {
    const own = files.filter((_, i) => i % SHARDS === shard);
    create({ sync: true, follow: true, cwd: rootPath, file: join(folder, `${shard}.tar`) }, own);
  }
  return folder;
}

const stages = [['Shards', 'Seconds', 'CPU seconds', 'Peak memory']];
for (const count of [SHARDS / 10, SHARDS]) {
  const [shards, expDir] = [shardsIn(`shards-${count}`, count), join(scratch, `tars-${count}`)];
  const { seconds, cpuSeconds, peakBytes } = measure({ name: 'manifest', dataset: 'folder', rootPath: shards, expDir });
  stages.push([`${count}`, seconds.toFixed(2), cpuSeconds.toFixed(2), formatBytes(peakBytes)]);
}
printTable(stages);

// The same utterances in the same order, so that both loaders decode the same windows.
const tars = readManifest(join(scratch, `tars-${SHARDS}`), 'train');
const plain = {
  lengths: tars.lengths,
  span: (index: number) => {
    const { range, offset, samples } = tars.span(index);
    return { path: join(rootPath, `${range?.member}`), offset, samples };
  },
};
const spent = { files: 0, tars: 0 };
for (let round = 0; round < ROUNDS; round++) {
  for (const [kind, manifest] of [
    ['files', plain],
    ['tars', tars],
  ] as const) {
    const start = process.cpuUsage();
    const plans = new TrainingStream(manifest.lengths, RECIPE_BATCHES).from({ epoch: round, index: 0 });
    let audio = 0;
    for await (const { waveforms } of loadBatches(plans, { manifest, workers: 1 }, QUIET)) {
      audio += waveforms.length / SAMPLE_RATE;
      if (audio >= (hours * 3600) / ROUNDS) break;
    }
    const { user, system } = process.cpuUsage(start);
    spent[kind] += (user + system) / 1e6;
  }
}
printTable([
  ['Loader', 'Audio s per CPU s', 'Of files'],
  ...Object.entries(spent).map(([kind, seconds]) => [
    kind,
    ((hours * 3600) / seconds).toFixed(0),
    (spent.files / seconds).toFixed(2),
  ]),
]);
