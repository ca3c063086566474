// Our ONNX file beside torch.onnx.export's of the same weights, in turn in one ONNX Runtime.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { writeOnnxModel } from '../dist/export/onnx.js';
import { torchaudioBuilder, writeTorchaudio } from '../dist/export/torchaudio.js';
import { MODEL_NAMES, type ModelName } from '../dist/model/config.js';
import { PORTS } from '../dist/runtime/model-info.js';
import { openSession } from '../dist/runtime/onnxruntime.js';
import type { Output } from '../dist/runtime/session.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { Random } from '../dist/support/random.js';
import { largestDifference, median, runPeer, untrainedModel, workFolder } from './inference-support.js';

const options = new Command('npm run bench -- onnx')
  .addOption(new Option('--model <size>').choices(MODEL_NAMES).default('base'))
  .option('--seconds <lengths...>', 'of the waveforms', ['2', '10'])
  .option('--rounds <n>', 'timed runs of each file at each length', Number, 9)
  .option('--threads <n>', 'CPU threads', Number, availableParallelism())
  .parse()
  .opts<{ model: ModelName; seconds: string[]; rounds: number; threads: number }>();

const folder = workFolder();
const model = untrainedModel(folder, options.model);
writeOnnxModel(join(folder, 'ours.onnx'), model);
writeTorchaudio(join(folder, 'model.pt'), model);
const job = { folder, builder: torchaudioBuilder(model), normalize: model.encoder.normalize };
const { torch } = runPeer<{ torch: string }>('export_onnx.py', job);

// The peers' files take no mask, so they have less to do than ours.
const FILES = {
  ours: 'hubert-pretrain',
  dynamo: `torch.onnx.export (torch ${torch})`,
  script: 'torch.onnx.export, dynamo=False',
};
// A session's threads would otherwise spin on the cores that the next one is timed on.
const sessionOptions = { intraOpNumThreads: options.threads, extra: { session: { force_spinning_stop: '1' } } };
const entries = await Promise.all(
  Object.entries(FILES).map(async ([name, title]) => ({
    title,
    session: await openSession(join(folder, `${name}.onnx`), sessionOptions),
  })),
);

console.log(`${options.model} in ONNX Runtime, ${options.threads} threads\n`);
console.log(
  '| | Seconds | Audio s/s | Speed of ours | CPU seconds | Largest difference from ours |\n|---|---|---|---|---|---|',
);
for (const seconds of options.seconds.map(Number)) {
  const waveform = new Random('bench').fillNormal(new Float32Array(seconds * SAMPLE_RATE), 0.1);
  const times: number[][] = entries.map(() => []);
  const processorTimes: number[][] = entries.map(() => []);
  const outputs: Output[] = [];
  // The first two runs at a length plan and allocate its memory.
  for (let round = -2; round < options.rounds; round++) {
    for (const [i, { session }] of entries.entries()) {
      const [started, used] = [performance.now(), process.cpuUsage()];
      [outputs[i]] = await session.run(waveform, [waveform.length], [PORTS.features]);
      if (round < 0) continue;
      times[i].push((performance.now() - started) / 1000);
      const { user, system } = process.cpuUsage(used);
      processorTimes[i].push((user + system) / 1e6);
    }
  }
  const speeds = times.map((taken) => seconds / median(taken));
  for (const [i, { title }] of entries.entries()) {
    const ratio = `${(speeds[0] / speeds[i]).toFixed(2)}×`;
    const difference = largestDifference(outputs[i], outputs[0]).toExponential(0);
    console.log(
      `| ${[title, seconds, speeds[i].toFixed(2), ratio, median(processorTimes[i]).toFixed(3), difference].join(' | ')} |`,
    );
  }
}
