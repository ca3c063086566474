// Windows of FLAC files beside libsndfile, and the memory that the manifest stage takes for a long recording.
// It needs ffmpeg, which joins the real speech into long recordings.
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type AudioSpan, readSpan } from '../dist/audio/read.js';
import { writeWav } from '../dist/audio/wav-writer.js';
import { readManifest } from '../dist/data/manifest.js';
import { formatBytes, formatDuration } from '../dist/support/format.js';
import { SAMPLE_RATE } from '../dist/support/frames.js';
import { packagePath } from '../dist/support/package.js';
import { Random } from '../dist/support/random.js';
import { measure, printTable, scratchFolder, speechCommand } from './speech.js';

const HOUR = 3600;

const { rootPath } = speechCommand('decoding').parse().opts<{ rootPath: string }>();
const scratch = scratchFolder();
measure({ name: 'manifest', dataset: 'librispeech', rootPath, expDir: join(scratch, 'real') });
const manifest = readManifest(join(scratch, 'real'), 'train');
const files = Array.from({ length: manifest.size }, (_, i) => manifest.span(i));

async function* speech(): AsyncGenerator<Float32Array> {
  for (const span of files.slice(0, 50)) yield await readSpan(span);
}
const loop = join(scratch, 'loop.wav');
await writeWav(loop, speech());

/** A recording in a folder of its own. */
function longRecording(seconds: number, rate: number): AudioSpan {
  const folder = join(scratch, `${seconds}-${rate}`);
  mkdirSync(folder);
  const path = join(folder, 'talk.flac');
  execFileSync('ffmpeg', ['-v', 'error', '-stream_loop', '-1', '-i', loop, '-t', `${seconds}`, '-ar', `${rate}`, path]);
  return { path, offset: 0, samples: seconds * SAMPLE_RATE };
}

function windows(spans: AudioSpan[], seconds: number): AudioSpan[] {
  const random = new Random('windows');
  return Array.from({ length: Math.round(HOUR / seconds) }, (_, i) => {
    const { path, samples: whole } = spans[i % spans.length];
    const samples = Math.min(whole, seconds * SAMPLE_RATE);
    return { path, samples, offset: random.below(whole - samples + 1) };
  });
}

async function ourSeconds(spans: AudioSpan[]): Promise<number> {
  const start = process.cpuUsage();
  for (const span of spans) await readSpan(span);
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1e6;
}

function peerSeconds(spans: AudioSpan[]): number {
  const python = process.env.REFERENCE_PYTHON ?? 'python3';
  return Number(execFileSync(python, [packagePath('bench/peers/decoding.py')], { input: JSON.stringify(spans) }));
}

const threeHours = longRecording(3 * HOUR, SAMPLE_RATE);
const speeds = [['Audio seconds per CPU second', 'Ours', 'libsndfile', 'Ratio']];
for (const [title, spans] of Object.entries({
  'whole files': files,
  '4 s of each file': windows(files, 4),
  '15 s of a 3-hour file': windows([threeHours], 15),
})) {
  const audio = spans.reduce((sum, { samples }) => sum + samples, 0) / SAMPLE_RATE;
  const [ours, theirs] = [audio / (await ourSeconds(spans)), audio / peerSeconds(spans)];
  speeds.push([title, ours.toFixed(0), theirs.toFixed(0), (ours / theirs).toFixed(2)]);
}
printTable(speeds);

const costs = [['Manifest of one FLAC file', 'Time', 'Peak memory']];
for (const [rate, how] of [
  [SAMPLE_RATE, 'read in place'],
  [8000, 'converted from 8 kHz'],
] as const) {
  for (const seconds of [0.3 * HOUR, 3 * HOUR]) {
    const { path } = rate === SAMPLE_RATE && seconds === 3 * HOUR ? threeHours : longRecording(seconds, rate);
    const cost = measure({
      name: 'manifest',
      dataset: 'folder',
      rootPath: dirname(path),
      expDir: `${dirname(path)}-exp`,
    });
    costs.push([`${formatDuration(seconds)}, ${how}`, formatDuration(cost.seconds), formatBytes(cost.peakBytes)]);
  }
}
console.log();
printTable(costs);
