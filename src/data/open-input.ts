// The audio of an utterance that no manifest holds.

import { BadAudioError } from '../audio/audio-file.js';
import { type AudioSource, openAudio } from '../audio/read.js';
import { SAMPLE_RATE } from '../support/frames.js';
import { stampOf } from '../support/paths.js';
import { TO_THE_END, TOLERATED_OVERRUN } from './sources/source.js';
import { type StoredAudio, withAudio } from './sources/stored-audio.js';
import { unpack } from './sources/unpack.js';

/** Plain JSON, so that it can be sent to a thread. */
export interface InputAudio {
  /** To show. No two inputs share one: x.flac, shard.tar/a.flac, talk.wav#t=5,10. */
  path: string;
  /** The file on disk. */
  file: string;
  member?: Omit<StoredAudio, 'path' | 'channel'>;
  /** From 0. Absent for the mix of all. */
  channel?: number;
  /** In samples at 16 kHz. */
  segment?: { start: number; end: number };
}

/** The last recording that had segments stays open, since opening it may mean converting all of it. */
let latest: { key: string; source: Promise<AudioSource>; users: number } | undefined;

/** Cut to its segment. Throws BadAudioError. Inputs are quickest to open in the order in which they were listed. */
export async function openInput({ path, file, member, channel, segment }: InputAudio): Promise<AudioSource> {
  const audio = { path: file, ...member, channel };
  const open = async (): Promise<AudioSource> => withAudio(audio, await unpack(audio), openAudio);
  if (!segment) return open();

  const key = JSON.stringify([audio, stampOf(file)]);
  const previous = latest?.key === key ? undefined : latest;
  const shared = latest?.key === key ? latest : { key, source: open(), users: 1 };
  const release = async (held: typeof shared): Promise<void> => {
    if (--held.users === 0) await (await held.source.catch(() => undefined))?.close();
  };
  latest = shared;
  shared.users++;
  const [whole] = await Promise.all([shared.source, previous && release(previous)]);
  const samples = Math.max(0, Math.min(segment.end, whole.samples) - segment.start);
  if (segment.end !== TO_THE_END && segment.end > whole.samples + TOLERATED_OVERRUN) {
    await release(shared);
    throw new BadAudioError(path, `past the end: its recording lasts ${whole.samples / SAMPLE_RATE} s`);
  }
  return {
    samples,
    recordingSamples: whole.samples,
    remark: whole.remark,
    read: (offset, count) => whole.read(segment.start + offset, Math.min(count, samples - offset)),
    close: () => release(shared),
  };
}
