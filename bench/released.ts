// A released model beside transformers, from the waveform: how far apart every hidden state is, and how fast features
// come. It fails if a state differs by more than --tolerance.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { openAudio } from '../dist/audio/read.js';
import { openModel } from '../dist/checkpoints/open.js';
import { openEngine } from '../dist/engine/open.js';
import { openSafetensors, writeSafetensors } from '../dist/formats/safetensors.js';
import { engineExtractor } from '../dist/pipeline/extract/extractor.js';
import { listAudioInputs } from '../dist/pipeline/inference/audio-inputs.js';
import { monitorOf } from '../dist/pipeline/process/compute.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { packagePath } from '../dist/support/package.js';
import { largestDifference, median, runPeer, workFolder } from './inference-support.js';

const options = new Command('npm run bench -- released')
  .option('--checkpoint <model>', 'a Hugging Face name or folder', 'facebook/w2v-bert-2.0')
  .option('--audio <dir>', 'speech', packagePath('../shared/data/LibriSpeech/dev-clean'))
  .option('--seconds <s>', 'how much of it to time', Number, 30)
  .option('--rounds <n>', 'passes over it; 0 only compares', Number, 2)
  .option('--tolerance <t>', 'for ‖ours − theirs‖ / ‖theirs‖', Number, 1e-4)
  .option('--threads <n>', 'CPU threads', Number, availableParallelism())
  .parse()
  .opts<{ checkpoint: string; audio: string; seconds: number; rounds: number; tolerance: number; threads: number }>();
const { checkpoint, rounds, threads } = options;
const monitor = monitorOf({});

const timed: Float32Array[] = [];
let seconds = 0;
for (const { path } of await listAudioInputs([options.audio], monitor)) {
  if (seconds >= options.seconds && timed.length >= 2) break;
  const source = await openAudio(path);
  timed.push(await source.read(0, source.samples));
  seconds += source.samples / SAMPLE_RATE;
  await source.close();
}
// With an even and an odd number of 10 ms spectra.
const compared = [timed[0].subarray(0, 48_000), timed[1].subarray(0, 32_160)];

const folder = workFolder();
for (const [name, waveforms] of Object.entries({ timed, compared })) {
  const tensors = waveforms.map((values, i) => ({ name: `${i}`, shape: [values.length], read: () => values }));
  writeSafetensors(join(folder, `${name}.safetensors`), tensors);
}
const model = await openModel(checkpoint, { withoutCtcHead: true }, monitor);
const peer = runPeer<{ seconds: number[] }>('released.py', { checkpoint, folder, rounds, threads });
const expected = openSafetensors(join(folder, 'states.safetensors')).tensors;

const engine = await openEngine({ engine: 'torch', device: 'cpu', threads });
const layers = [...Array(model.encoder.layers + 1).keys(), undefined];
const states = engineExtractor(
  engine,
  model,
  layers.map((layer) => ({ kind: 'features', layer })),
);
const batches = { alone: compared.map((_, row) => [row]), 'in a padded batch': [[...compared.keys()]] };
console.log(`${checkpoint}, ${layers.length} hidden states\n`);
console.log('| | Largest relative difference | Largest difference of a value |\n|---|---|---|');
for (const [title, groups] of Object.entries(batches)) {
  let [relative, largest] = [0, 0];
  for (const rows of groups) {
    for (const [tap, found] of (await states.compute(rows.map((row) => compared[row]))).entries()) {
      for (const [i, row] of rows.entries()) {
        const theirs = expected.get(`${row}.${layers[tap] ?? 'output'}`)?.read() ?? new Float32Array(0);
        const squares = (offset: (at: number) => number): number =>
          theirs.reduce((sum, value, at) => sum + (value - offset(at)) ** 2, 0);
        relative = Math.max(relative, Math.sqrt(squares((at) => found[i][at]) / squares(() => 0)));
        largest = Math.max(largest, largestDifference(found[i], theirs));
      }
    }
  }
  console.log(`| ${title} | ${relative.toExponential(1)} | ${largest.toExponential(1)} |`);
  if (!(relative <= options.tolerance)) process.exitCode = 1;
}
await states.close();

if (rounds > 0) {
  const reopened = await openModel(checkpoint, { withoutCtcHead: true }, monitor);
  const features = engineExtractor(engine, reopened, [{ kind: 'features', layer: undefined }]);
  await features.compute([compared[0]]);
  const taken: number[] = [];
  for (let round = 0; round < rounds; round++) {
    const started = performance.now();
    for (const waveform of timed) await features.compute([waveform]);
    taken.push((performance.now() - started) / 1000);
  }
  const [ours, theirs] = [taken, peer.seconds].map((times) => seconds / median(times));
  console.log(`\n${timed.length} files, ${seconds.toFixed(0)} s of speech, ${threads} threads\n`);
  console.log('| | Audio s/s | Speed of ours |\n|---|---|---|');
  console.log(`| hubert-pretrain | ${ours.toFixed(2)} | 1.00× |`);
  console.log(`| transformers | ${theirs.toFixed(2)} | ${(ours / theirs).toFixed(2)}× |`);
}
