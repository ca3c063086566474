// A thread that checks and converts one file at a time.
import { parentPort } from 'node:worker_threads';
import { BadAudioError } from '../../audio/audio-file.js';
import { checkAudio, type Findings } from '../../audio/check.js';
import { PretrainError } from '../../support/errors.js';
import { type StoredAudio, withAudio } from '../sources/stored-audio.js';

export interface FileToCheck {
  audio: StoredAudio;
  /** Of a packed recording. */
  bytes?: Uint8Array;
  copy: string;
  alwaysCopy: boolean;
}

/** `reason` is the file's fault; `failure` is not, and ends the work. */
export type CheckReply = { findings: Findings } | { reason: string } | { failure: string };

async function check({ audio, bytes, copy, alwaysCopy }: FileToCheck): Promise<CheckReply> {
  try {
    return { findings: await withAudio(audio, bytes, (place) => checkAudio(place, copy, alwaysCopy)) };
  } catch (error) {
    if (error instanceof BadAudioError) return { reason: error.reason };
    if (error instanceof PretrainError) return { failure: error.message };
    throw new Error(`Checking ${audio.path} failed: ${error}`, { cause: error });
  }
}

parentPort?.on('message', async (request: FileToCheck) => parentPort?.postMessage(await check(request)));
