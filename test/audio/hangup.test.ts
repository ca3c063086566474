// @own-process, since fluent-ffmpeg remembers where ffmpeg is.
import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openAudio } from '../../src/audio/read.js';
import { scratch } from '../support/helpers.js';
import { ffmpegFor, put, sound, wavBytes } from './support.js';

test('a hangup that ends ffmpeg midway loses and repeats no sample', async (context) => {
  const [folder, samples] = [scratch(), sound(40000)];
  ffmpegFor(context)('-i', put(join(folder, 'a.wav'), wavBytes(samples)), join(folder, 'a.caf'));
  const script = `#!/bin/sh
case "$*" in *pcm_f32be*) mkdir "${folder}/hung" 2>/dev/null && { ffmpeg "$@" 2>/dev/null | head -c 70001; kill -HUP $$; } ;; esac
exec ffmpeg "$@"`;
  process.env.FFMPEG_PATH = put(join(folder, 'wrapper'), script);
  fs.chmodSync(process.env.FFMPEG_PATH, 0o755);
  const audio = await openAudio(join(folder, 'a.caf'));
  expect(await audio.read(0, 1e6)).toEqual(samples);
  expect(fs.existsSync(join(folder, 'hung'))).toBe(true);
  await audio.close();
});
