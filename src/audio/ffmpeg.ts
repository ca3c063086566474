// Every format with no decoder in this process. This is the only file that knows fluent-ffmpeg.

import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { PassThrough } from 'node:stream';
import { messageOf, PretrainError } from '../support/errors.js';
import { systemPath } from '../support/paths.js';
import { type AudioFile, type AudioPlace, type Block, placeOf } from './audio-file.js';
import type { Container } from './containers.js';

const AU_HEADER_BYTES = 24;
const MOST_TRIES = 4;
const CUT_SHORT = /partial file|ended prematurely|truncat|moov atom not found|end of file/i;

/** With the demuxer named, ffmpeg reads this one file as this one format, and follows no playlist or address in it. */
const inputOptions = ({ demuxer }: Container): string[] => ['-protocol_whitelist', 'file,subfile', '-f', demuxer];

/** The first audio stream, at its own rate and with all its channels. */
export async function* decodeWithFfmpeg(file: AudioFile, container: Container): AsyncGenerator<Block> {
  // A terminal that closes ends ffmpeg even under nohup, since Node does not pass on that SIGHUP is ignored.
  for (let [given, tries] = [0, 1]; ; tries++) {
    try {
      let end = 0;
      for await (const { rate, channels } of runFfmpeg(file, container)) {
        const start = end;
        end += channels[0].length;
        if (end <= given) continue;
        const fresh = channels.map((samples) => samples.subarray(given - start));
        given = end;
        yield { rate, channels: fresh };
      }
      return;
    } catch (error) {
      if (tries === MOST_TRIES || !messageOf(error).includes('killed with signal SIGHUP')) throw error;
    }
  }
}

async function* runFfmpeg(file: AudioFile, container: Container): AsyncGenerator<Block> {
  const { default: ffmpeg } = await import('fluent-ffmpeg');
  const input = nameForFfmpeg(file.place);
  // fluent-ffmpeg takes a closed output for a failure unless the process has ended 20 ms later.
  const output = new PassThrough({ emitClose: false, autoDestroy: false }).on('error', () => {});
  const command = ffmpeg(input.name)
    .inputOptions('-nostdin', '-v', 'error', '-threads', '1', ...inputOptions(container))
    .outputOptions('-map', '0:a:0', '-map_metadata', '-1', '-c:a', 'pcm_f32be', '-f', 'au');
  const ended = new Promise<{ error?: unknown; log: string }>((settle) => {
    command.on('end', (_, log) => settle({ log: log ?? '' }));
    command.on('error', (error, _, log) => {
      settle({ error, log: log ?? '' });
      output.end();
    });
  });
  try {
    command.pipe(output);
    yield* readAu(output);
    const { error, log } = await ended;
    if (error || CUT_SHORT.test(log)) throw explainFailure(file, container, messageOf(error ?? ''), log);
  } finally {
    command.kill('SIGKILL');
    input.release();
  }
}

/** The length that the container claims, or undefined if ffprobe cannot tell. */
export async function probeSeconds(place: string | AudioPlace, container: Container): Promise<number | undefined> {
  const { default: ffmpeg } = await import('fluent-ffmpeg');
  const input = nameForFfmpeg(placeOf(place));
  return new Promise<number | undefined>((settle) => {
    ffmpeg.ffprobe(input.name, inputOptions(container), (error, data) => {
      settle(error ? undefined : Number(data.format.duration) || undefined);
    });
  }).finally(input.release);
}

/** A name that cannot pass for an option or an address. One that is not UTF-8 cannot be an argument, so gets a link. */
function nameForFfmpeg({ path, range }: AudioPlace): { name: string; release(): void } {
  const protocol = range ? `subfile,,start,${range.start},end,${range.start + range.length},,:file` : 'file';
  const target = systemPath(resolve(path));
  if (typeof target === 'string') return { name: `${protocol}:${target}`, release: () => {} };
  const folder = fs.mkdtempSync(join(tmpdir(), 'hubert-link-'));
  fs.symlinkSync(target, join(folder, 'audio'));
  return { name: `${protocol}:${join(folder, 'audio')}`, release: () => fs.rmSync(folder, { recursive: true }) };
}

/** Sun's AU is the simplest stream that tells its own rate and channels: six big-endian words, then the samples. */
async function* readAu(stream: AsyncIterable<Buffer>): AsyncGenerator<Block> {
  let pending: Buffer = Buffer.alloc(0);
  let format: { rate: number; channels: number } | undefined;
  for await (const chunk of stream) {
    pending = Buffer.concat([pending, chunk]);
    if (!format) {
      if (pending.length < AU_HEADER_BYTES || pending.length < pending.readUInt32BE(4)) continue;
      format = { rate: pending.readUInt32BE(16), channels: pending.readUInt32BE(20) };
      pending = pending.subarray(pending.readUInt32BE(4));
    }
    const stride = 4 * format.channels;
    const count = Math.floor(pending.length / stride);
    const view = new DataView(pending.buffer, pending.byteOffset, pending.length);
    const channels = Array.from({ length: format.channels }, (_, channel) => {
      const samples = new Float32Array(count);
      for (let i = 0; i < count; i++) samples[i] = view.getFloat32(i * stride + 4 * channel);
      return samples;
    });
    pending = pending.subarray(count * stride);
    yield { rate: format.rate, channels };
  }
}

/** Only what ffmpeg says about the file counts against the file. */
function explainFailure(file: AudioFile, container: Container, message: string, log: string): PretrainError {
  if (/^Cannot find ffmpeg|^spawn /.test(message)) {
    return new PretrainError(
      `${file.name} is ${container.name} audio, which needs ffmpeg, and ffmpeg was not found. Install it (apt install ` +
        'ffmpeg, brew install ffmpeg or conda install -c conda-forge ffmpeg) or set FFMPEG_PATH, then run the same ' +
        'command again.',
    );
  }
  const lines = log.split('\n').map((line) => line.replace(/^(\[.*?\] )+|^(sub)?file[:,].*: /, '').trim());
  const complaint = lines.find((line) => CUT_SHORT.test(line)) ?? lines.find(Boolean);
  if (!complaint || /^ffmpeg (was killed|exited with code (255|12[67])\b)/.test(message)) {
    return new PretrainError(`ffmpeg did not finish ${file.name} (${message.trim()}). Run the same command again.`);
  }
  if (/matches no streams/.test(log)) return file.bad('not audio: it has no audio stream');
  return file.bad(`${CUT_SHORT.test(complaint) ? 'truncated' : 'damaged'}: ffmpeg says "${complaint}"`);
}
