// Units by a scikit-learn k-means, beside transformers with scikit-learn: the same model, cut to the layers needed.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { openAudio } from '../dist/audio/read.js';
import { readUnits } from '../dist/evaluate/units-file.js';
import { extract } from '../dist/index.js';
import { listAudioInputs } from '../dist/pipeline/inference/audio-inputs.js';
import { monitorOf } from '../dist/pipeline/process/compute.js';
import type { ProgressEvent } from '../dist/support/events.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { packagePath } from '../dist/support/package.js';
import { runPeer, workFolder } from './inference-support.js';

const options = new Command('npm run bench -- units')
  .option('--checkpoint <model>', 'a Hugging Face name or folder', 'facebook/wav2vec2-base-960h')
  .option('--layer-index <n>', 'the layer to quantise', Number, 6)
  .option('--classes <n>', 'of the k-means, which is fitted on the first 30 s', Number, 500)
  .option('--audio <dir>', '16 kHz mono speech', packagePath('../shared/data/LibriSpeech/dev-clean'))
  .option('--every <n>', 'take only each nth file', Number, 1)
  .option('--threads <n>', 'CPU threads', Number, availableParallelism())
  .parse()
  .opts<{ checkpoint: string; layerIndex: number; classes: number; audio: string; every: number; threads: number }>();
const { checkpoint, layerIndex, classes, threads } = options;

const inputs = await listAudioInputs([options.audio], monitorOf({}));
const audio = inputs.filter((_, i) => i % options.every === 0).map(({ path }) => path);
const fitted: string[] = [];
let seconds = 0;
for (const path of audio) {
  if (seconds < 30) fitted.push(path);
  const source = await openAudio(path);
  seconds += source.samples / SAMPLE_RATE;
  await source.close();
}

const folder = workFolder();
const [codebook, theirs, ours] = ['kmeans.bin', 'theirs.jsonl', 'ours'].map((name) => join(folder, name));
const job = { checkpoint, layer: layerIndex, classes, threads, fitted, audio, codebook, output: theirs };
const peer = runPeer<{ seconds: number }>('units.py', job);

// From the first batch to the shard. That includes loading the weights, which the peer's time leaves out.
const times: number[] = [];
const onProgress = (event: ProgressEvent): void => {
  if (event.type === 'progress' && event.task === 'Extracting') times.push(performance.now());
};
await extract(
  { checkpoint, layerIndex, codebook, audio, output: ours, format: 'jsonl', threads, device: 'cpu' },
  { onProgress },
);
const ourSeconds = (times[times.length - 1] - times[0]) / 1000;

const expected = new Map<string, Uint16Array>();
for await (const { name, units } of readUnits(theirs)) expected.set(name, units);
let equal = 0;
for await (const { name, units } of readUnits(ours))
  equal += units.filter((unit, t) => unit === expected.get(name)?.[t]).length;
const frames = [...expected.values()].reduce((sum, { length }) => sum + length, 0);

console.log(`${checkpoint}, layer ${layerIndex}, ${classes} units, ${threads} threads`);
console.log(`${audio.length} files, ${seconds.toFixed(0)} s of speech\n`);
console.log('| | Audio s/s | Speed of ours |\n|---|---|---|');
console.log(`| hubert-pretrain | ${(seconds / ourSeconds).toFixed(2)} | |`);
const ratio = (peer.seconds / ourSeconds).toFixed(2);
console.log(`| transformers with scikit-learn | ${(seconds / peer.seconds).toFixed(2)} | ${ratio}× |\n`);
console.log(`Equal units: ${equal} of ${frames} frames (${((100 * equal) / frames).toFixed(3)}%)`);
