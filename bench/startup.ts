// The wait for the first batch, on a folder prepared for fairseq with LibriSpeech's number of utterances, and ten
// times as many. Its manifest names the same real files over and over. Its labels are at 100 Hz, the larger kind.
import { appendFileSync, mkdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Manifest, readManifest } from '../dist/data/manifest.js';
import { labelCount } from '../dist/labels/record.js';
import { formatBytes, formatCount } from '../dist/support/format.js';
import { Random } from '../dist/support/random.js';
import { measure, printTable, scratchFolder, speechCommand } from './speech.js';

const VALID_UTTERANCES = 5567;

const { rootPath, utterances } = speechCommand('startup')
  .option('--utterances <counts...>', 'the sizes to try; a million take 7 GB of scratch disk', ['281241', '2812410'])
  .parse()
  .opts<{ rootPath: string; utterances: string[] }>();
const scratch = scratchFolder();

function writeSplit(stem: string, real: Manifest, count: number): void {
  const random = new Random('labels');
  const spans = Array.from({ length: real.size }, (_, i) => real.span(i));
  const entries = spans.map(({ path, samples }) => `${path.slice(1)}\t${samples}\n`);
  const lines = spans.map(
    ({ samples }) => `${Array.from({ length: labelCount(samples, 100) }, () => random.below(100)).join(' ')}\n`,
  );
  writeFileSync(`${stem}.tsv`, '/\n');
  for (const [path, texts] of [
    [`${stem}.tsv`, entries],
    [`${stem}.km`, lines],
  ] as const) {
    const all = Buffer.from(texts.join(''));
    for (let left = count; left > 0; left -= real.size) {
      appendFileSync(path, left >= real.size ? all : texts.slice(0, left).join(''));
    }
  }
}

measure({ name: 'manifest', dataset: 'librispeech', rootPath, expDir: join(scratch, 'real') });
const real = readManifest(join(scratch, 'real'), 'train');
const rows = [['Utterances', 'Labels', 'First run', 'Peak memory', 'Later runs', 'Peak memory']];
for (const count of utterances.map(Number)) {
  const task = { name: 'first batch', rootPath: join(scratch, 'prepared'), expDir: join(scratch, 'exp') } as const;
  mkdirSync(task.rootPath);
  writeSplit(join(task.rootPath, 'train'), real, count);
  writeSplit(join(task.rootPath, 'valid'), real, VALID_UTTERANCES);
  const costs = [measure(task), measure(task)];
  rows.push([
    formatCount(count),
    formatBytes(statSync(join(task.rootPath, 'train.km')).size),
    ...costs.flatMap(({ wholeSeconds, peakBytes }) => [`${wholeSeconds.toFixed(1)} s`, formatBytes(peakBytes)]),
  ]);
  for (const folder of [task.rootPath, task.expDir]) rmSync(folder, { recursive: true });
}
printTable(rows);
console.log('From the start of the process to the first batch. The first run checks and copies every label.');
