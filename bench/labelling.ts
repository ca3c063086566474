// MFCC labelling beside torchaudio with scikit-learn, then on ten times the corpus, and on single long recordings.
import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { readSpan } from '../dist/audio/read.js';
import { writeWav } from '../dist/audio/wav-writer.js';
import { type Manifest, readManifest } from '../dist/data/manifest.js';
import { readSnapshot } from '../dist/data/manifest-snapshot.js';
import { CODEBOOK_FILE } from '../dist/labels/codebook.js';
import { formatBytes, formatDuration } from '../dist/support/format.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { layout, SPLITS } from '../dist/support/layout.js';
import { packagePath } from '../dist/support/package.js';
import { type Cost, measure, printTable, scratchFolder, speechCommand } from './speech.js';

const { rootPath, scale } = speechCommand('labelling')
  .option('--no-scale', 'only compare with the peer')
  .parse()
  .opts<{ rootPath: string; scale: boolean }>();
const scratch = scratchFolder();
const rows = [['Corpus', 'Audio', 'Time', 'CPU time', 'Audio s/s', 'Peak memory']];

function times({ seconds, cpuSeconds }: Pick<Cost, 'seconds' | 'cpuSeconds'>): string[] {
  return [seconds, cpuSeconds].map((time) => `${time.toFixed(1)} s`);
}

function label(title: string, dataset: 'librispeech' | 'folder', rootPath: string, validPath?: string): Cost {
  const expDir = join(scratch, title);
  measure({ name: 'manifest', dataset, rootPath, validPath, expDir });
  const cost = measure({ name: 'label', expDir });
  const audio = SPLITS.reduce((sum, split) => sum + readSnapshot(expDir).splits[split].seconds, 0);
  const speed = (audio / cost.seconds).toFixed(0);
  rows.push([title, formatDuration(audio), ...times(cost), speed, formatBytes(cost.peakBytes)]);
  return cost;
}

async function* looped(manifest: Manifest, seconds: number): AsyncGenerator<Float32Array> {
  for (let i = 0, left = seconds * SAMPLE_RATE; left > 0; i++) {
    const samples = (await readSpan(manifest.span(i % manifest.size))).subarray(0, left);
    left -= samples.length;
    yield samples;
  }
}

const once = label('once', 'librispeech', rootPath);
const expDir = join(scratch, 'once');
const codebook = join(layout.labels(layout.run(expDir, 1)), CODEBOOK_FILE);
const peerCall = [packagePath('bench/peers/labelling.py'), layout.manifests(expDir), codebook, scratch];
// The peer gets its own defaults, not the tuning that `exec` sets for us.
const env = { PATH: process.env.PATH, HOME: process.env.HOME };
const peer: Record<'seconds' | 'cpuSeconds' | 'distance' | 'ourDistance' | 'agreement', number> = JSON.parse(
  execFileSync(process.env.REFERENCE_PYTHON ?? 'python3', peerCall, { env, stdio: ['ignore', 'pipe', 2] }).toString(),
);
printTable([
  ['', 'Time', 'CPU time', 'Squared distance per training frame'],
  ['hubert-pretrain', ...times(once), peer.ourDistance.toFixed(0)],
  ['torchaudio with scikit-learn', ...times(peer), peer.distance.toFixed(0)],
]);
console.log(
  `${(peer.seconds / once.seconds).toFixed(2)}× as fast, at ${(peer.ourDistance / peer.distance).toFixed(3)}× the distance. ` +
    `The peer's features with our codebook give ${(100 * peer.agreement).toFixed(3)}% of our labels.\n`,
);

if (scale) {
  const copies = join(scratch, 'copies');
  for (let copy = 0; copy < 10; copy++) {
    for (const split of SPLITS) {
      const manifest = readManifest(expDir, split);
      for (let i = 0; i < manifest.size; i++)
        cpSync(manifest.span(i).path, join(copies, split, `${copy}`, `${i}.flac`));
    }
  }
  const tenTimes = label('ten times', 'folder', join(copies, 'train'), join(copies, 'valid'));
  const validPath = join(scratch, 'short');
  await writeWav(join(validPath, 'short.wav'), looped(readManifest(expDir, 'valid'), 10));
  const long: Cost[] = [];
  for (const hours of [3, 6]) {
    const folder = join(scratch, `${hours} hours`);
    await writeWav(join(folder, 'long.wav'), looped(readManifest(expDir, 'train'), hours * 3600));
    long.push(label(`one ${hours}-hour recording`, 'folder', folder, validPath));
  }
  printTable(rows);
  console.log(
    `Ten times the corpus takes ${(tenTimes.seconds / once.seconds).toFixed(1)}× the time. ` +
      `Twice the recording takes ${(long[1].peakBytes / long[0].peakBytes).toFixed(2)}× the memory.`,
  );
}
