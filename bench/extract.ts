// `extract` beside torchaudio and transformers: the same weights and files, from FLAC to .npy, each in its own process.
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { openAudio } from '../dist/audio/read.js';
import { writeHuggingFace } from '../dist/export/huggingface.js';
import { torchaudioBuilder, writeTorchaudio } from '../dist/export/torchaudio.js';
import { MODEL_NAMES, type ModelName } from '../dist/model/config.js';
import { listAudioInputs } from '../dist/pipeline/inference/audio-inputs.js';
import { compute, monitorOf } from '../dist/pipeline/process/compute.js';
import type { ProgressEvent } from '../dist/support/events.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { packagePath } from '../dist/support/package.js';
import { largestDifference, median, runPeer, untrainedModel, workFolder } from './inference-support.js';

const options = new Command('npm run bench -- extract')
  .addOption(new Option('--model <size>').choices(MODEL_NAMES).default('base'))
  .option('--audio <dir>', '16 kHz mono speech', packagePath('../shared/data/LibriSpeech/dev-clean'))
  .option('--seconds <s>', 'how much of it to use', Number, 60)
  .option('--rounds <n>', 'processes for each contestant', Number, 2)
  .option('--threads <n>', 'CPU threads', Number, availableParallelism())
  .parse()
  .opts<{ model: ModelName; audio: string; seconds: number; rounds: number; threads: number }>();
const { threads } = options;

const audio: string[] = [];
let seconds = 0;
for (const { path } of await listAudioInputs([options.audio], monitorOf({}))) {
  if (seconds >= options.seconds) break;
  const source = await openAudio(path);
  audio.push(path);
  seconds += source.samples / SAMPLE_RATE;
  await source.close();
}

const folder = workFolder();
const model = untrainedModel(folder, options.model);
writeTorchaudio(join(folder, 'model.pt'), model);
writeHuggingFace(join(folder, 'huggingface'), model, false);

/** The seconds from the first file's start to the last one's end, and what was written for the last. */
interface Run {
  seconds: number;
  last: string;
}

async function ours(output: string): Promise<Run> {
  const times: number[] = [];
  const onProgress = (event: ProgressEvent): void => void (event.type === 'progress' && times.push(performance.now()));
  const job = { checkpoint: folder, audio, output, threads, device: 'cpu' as const };
  const { files } = await compute<{ files: { output: string }[] }>('pipeline/extract/extract', 'extractFeatures', job, {
    onProgress,
  });
  return { seconds: (times[times.length - 1] - times[0]) / 1000, last: files[files.length - 1].output };
}

const peer =
  (library: string) =>
  async (output: string): Promise<Run> => {
    const builder = torchaudioBuilder(model);
    return runPeer('extract.py', {
      library,
      folder,
      builder,
      normalize: model.encoder.normalize,
      audio,
      output,
      threads,
    });
  };

const contestants = { 'hubert-pretrain': ours, torchaudio: peer('torchaudio'), transformers: peer('transformers') };
const entries = Object.entries(contestants).map(([title, run]) => ({
  title,
  run,
  runs: [] as (Run & { whole: number })[],
}));
for (let round = 0; round < options.rounds; round++) {
  for (const { title, run, runs } of entries) {
    const started = performance.now();
    runs.push({ ...(await run(join(folder, `${title}-${round}`))), whole: (performance.now() - started) / 1000 });
  }
}

function readNpy(path: string): Float32Array {
  const bytes = readFileSync(path);
  return new Float32Array(new Uint8Array(bytes.subarray(10 + bytes.readUInt16LE(8))).buffer);
}

console.log(`${options.model}, ${audio.length} files, ${seconds.toFixed(0)} s of speech, ${threads} threads\n`);
console.log(
  '| | Audio s/s | Speed of ours | Seconds, with start-up | Largest difference from ours |\n|---|---|---|---|---|',
);
const speeds = entries.map(({ runs }) => seconds / median(runs.map((run) => run.seconds)));
for (const [i, { title, runs }] of entries.entries()) {
  const ratio = `${(speeds[0] / speeds[i]).toFixed(2)}×`;
  const whole = median(runs.map((run) => run.whole)).toFixed(1);
  const difference = largestDifference(readNpy(runs[0].last), readNpy(entries[0].runs[0].last)).toExponential(0);
  console.log(`| ${[title, speeds[i].toFixed(2), ratio, whole, difference].join(' | ')} |`);
}
