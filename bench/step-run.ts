// The `run` contestant of bench/step.ts: the real loop on real FLAC files, in batches of the trial's shape.

import { openEngine } from '../dist/engine/open.js';
import { SINGLE_RANK } from '../dist/engine/ranks.js';
import { readMetrics } from '../dist/formats/metrics-log.js';
import { chain } from '../dist/pipeline/pretrain/chain.js';
import { callOf } from '../dist/pipeline/pretrain/plan.js';
import { readPretrainRequest } from '../dist/settings/pretrain-request.js';
import { StoppedError } from '../dist/support/errors.js';
import type { ProgressEvent } from '../dist/support/events.js';
import { formatPercent } from '../dist/support/format.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { layout } from '../dist/support/layout.js';
import { REAL_SPEECH, scratchFolder } from './speech.js';
import type { Measurement, Trial } from './step-trial.js';

const trial: Trial & { model: string } = JSON.parse(process.argv[2]);
const { model, classes, rows, samples, device, precision, threads, warmup, updates } = trial;
const [expDir, seconds] = [scratchFolder(), samples / SAMPLE_RATE];
const batches = { windowSeconds: seconds, minSeconds: seconds, secondsPerBatch: rows * seconds };
const options = {
  ...batches,
  expDir,
  rootPath: REAL_SPEECH,
  modelName: model,
  frontEnd: trial.size.encoder.frontEnd,
  numClasses: classes,
};
const request = readPretrainRequest({ ...options, layerDrop: 0, logInterval: 1 });

const engine = await openEngine({ engine: 'torch', device, precision, threads });
const stop = new AbortController();
const report = (event: ProgressEvent): void => {
  if (event.type === 'progress' && event.task === 'Iteration 1' && event.done === warmup + updates) stop.abort();
};
await chain(
  { ...callOf(request), command: [], startedAt: Date.now() },
  { engine, ranks: SINGLE_RANK, signal: stop.signal, report },
).catch((error) => {
  if (!(error instanceof StoppedError)) throw error;
});

const timed = readMetrics(layout.run(expDir, 1)).slice(warmup);
const total = (name: string): number => timed.reduce((sum, record) => sum + Number(record[name]), 0);
const waiting = total('data_seconds') / (total('data_seconds') + total('compute_seconds'));
const measurement: Measurement = {
  seconds: timed.map((record) => (rows * seconds) / Number(record.audio_per_second)),
  peakBytes: engine.memory().peakDeviceBytes ?? process.resourceUsage().maxRSS * 1024,
  loss: total('loss') / updates,
  about: `The real run waited for data for ${formatPercent(waiting)} of its time.`,
};
console.log(JSON.stringify(measurement));
