// A model's float32, fp16 and int8 exports, in turn in one ONNX Runtime.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { openModel } from '../dist/checkpoints/open.js';
import { writeOnnxModel } from '../dist/export/onnx.js';
import { monitorOf } from '../dist/pipeline/process/compute.js';
import { PORTS, QUANTIZATIONS } from '../dist/runtime/model-info.js';
import { openSession } from '../dist/runtime/onnxruntime.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { Random } from '../dist/support/random.js';
import { median, workFolder } from './inference-support.js';

const options = new Command('npm run bench -- quantize')
  .option('--checkpoint <model>', 'what to export', 'facebook/wav2vec2-base-960h')
  .option('--seconds <lengths...>', 'of the waveforms', ['2', '8', '20'])
  .option('--rounds <n>', 'timed runs of each file at each length', Number, 3)
  .option('--threads <n>', 'CPU threads', Number, 1)
  .parse()
  .opts<{ checkpoint: string; seconds: string[]; rounds: number; threads: number }>();

const folder = workFolder();
const model = await openModel(options.checkpoint, {}, monitorOf({}));
// A session's threads would otherwise spin on the cores that the next one is timed on.
const sessionOptions = { intraOpNumThreads: options.threads, extra: { session: { force_spinning_stop: '1' } } };
const files = await Promise.all(
  [undefined, ...QUANTIZATIONS].map(async (quantize) => {
    const name = quantize ?? 'float32';
    const path = join(folder, `${name}.onnx`);
    writeOnnxModel(path, model, { quantize });
    return { name, bytes: statSync(path).size, session: await openSession(path, sessionOptions) };
  }),
);

console.log(`${options.checkpoint} in ONNX Runtime, ${options.threads} threads\n`);
console.log('| | MB | Share of the size | Seconds | Audio s/s | Speed |\n|---|---|---|---|---|---|');
for (const seconds of options.seconds.map(Number)) {
  const waveform = new Random('bench').fillNormal(new Float32Array(seconds * SAMPLE_RATE), 0.1);
  const speeds: number[][] = files.map(() => []);
  // The first run at a length allocates its memory.
  for (let round = -1; round < options.rounds; round++) {
    for (const [i, { session }] of files.entries()) {
      const started = performance.now();
      await session.run(waveform, [waveform.length], [PORTS.features]);
      if (round >= 0) speeds[i].push((1000 * seconds) / (performance.now() - started));
    }
  }
  for (const [i, { name, bytes }] of files.entries()) {
    const size = [(bytes / 1e6).toFixed(0), (bytes / files[0].bytes).toFixed(2)];
    const speed = [median(speeds[i]).toFixed(1), `${(median(speeds[i]) / median(speeds[0])).toFixed(2)}×`];
    console.log(`| ${[name, ...size, seconds, ...speed].join(' | ')} |`);
  }
}
