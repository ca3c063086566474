// One rank's share of `extract`: decoding ahead in threads, computing by batch, and storing.
import { resolve } from 'node:path';
import { BadAudioError } from '../../audio/audio-file.js';
import type { AudioSource } from '../../audio/read.js';
import { type Decoded, DecodePool, type InputRequest } from '../../data/decode-pool.js';
import type { Context } from '../../engine/context.js';
import { planBatches } from '../../model/batches.js';
import { MAX_WINDOW_SAMPLES, planWindows } from '../../model/windows.js';
import { PretrainError } from '../../support/errors.js';
import { stopIfAsked, unlessStopped } from '../../support/events.js';
import { frameCount, SAMPLE_RATE } from '../../support/frames.js';
import { openInput } from '../inference/audio-inputs.js';
import type { Extractor } from './extractor.js';
import type { OutputFolder } from './folder.js';
import type { Limits } from './plan.js';
import type { Digests, Recording } from './recording.js';
import type { Draft } from './store.js';

export interface Work {
  extractor: Extractor;
  /** One for each of the extractor's taps. */
  folders: readonly OutputFolder[];
  limits: Limits;
  digests: Digests;
  /** The recordings of all ranks. */
  total: number;
  workers?: number;
}

export interface Tally {
  written: number;
  samples: number;
  failed: [position: number, reason: string][];
}

interface Clip extends Pick<AudioSource, 'samples' | 'read' | 'remark'> {
  recording: Recording;
}

/** All ranks end each round together, and rank 0 then seals it while the others go on. */
export async function writeRounds(rounds: readonly Recording[][][], work: Work, context: Context): Promise<Tally> {
  const writer = new BatchWriter(work, context);
  const pool = new DecodePool(work.workers ?? (context.engine.info.device === 'cuda' ? 4 : 1));
  const requestsOf = (group: readonly Recording[]): InputRequest[] => {
    // Before decoding, so that a file which is still growing is not recorded as it is later.
    for (const recording of group) work.digests.of(recording);
    return group.filter(mayBeShort).map(({ input }) => ({ input, limit: MAX_WINDOW_SAMPLES + 1 }));
  };
  try {
    for (const [round, groups] of rounds.entries()) {
      const ahead = pool.decodeAhead(groups, requestsOf);
      for (;;) {
        // The threads may need minutes for a group, if each of its segments is from another long recording.
        const { value } = await unlessStopped(ahead.next(), context);
        if (!value) break;
        await writer.writeGroup(...value, round);
      }
      await context.ranks.barrier();
      for (const { store } of context.ranks.rank === 0 ? work.folders : []) await store.seal(round);
    }
    writer.progress(work.total);
    return writer.tally;
  } finally {
    await pool.close();
  }
}

/** Others are read a window at a time, and would only be decoded twice if a thread began them. */
function mayBeShort({ seconds, problem }: Recording): boolean {
  // The estimate is ten times too high for a WAV file at 48 kHz in stereo.
  return !problem && seconds * SAMPLE_RATE < 10 * MAX_WINDOW_SAMPLES;
}

/** Undefined unless `start` is the whole recording. Throws what a thread met. */
function clipOf(recording: Recording, start: Decoded | undefined): Clip | undefined {
  const reason = recording.problem ?? (start?.problem === undefined ? undefined : start.reason);
  if (reason !== undefined) throw new BadAudioError(recording.input.path, reason);
  if (start?.problem !== undefined) throw new PretrainError(start.problem);
  if (!start || start.values.length > MAX_WINDOW_SAMPLES) return undefined;
  return { recording, samples: start.values.length, read: async () => start.values, remark: start.remark };
}

class BatchWriter {
  readonly tally: Tally = { written: 0, samples: 0, failed: [] };
  /** Where the progress stands: the turn of a group's first recording, and those of it that are done. */
  private done = 0;

  constructor(
    private readonly work: Work,
    private readonly context: Context,
  ) {}

  progress(done: number): void {
    this.context.report({ type: 'progress', task: 'Extracting', done, total: this.work.total, unit: 'files' });
  }

  /** `decoded` has the start of each recording that may be short. */
  async writeGroup(group: readonly Recording[], decoded: Decoded[], round: number): Promise<void> {
    this.done = group[0].turn ?? 0;
    const clips: Clip[] = [];
    for (const recording of group) {
      try {
        const clip = clipOf(recording, mayBeShort(recording) ? decoded.shift() : undefined);
        if (clip) clips.push(clip);
        else await this.writeLong(recording, round);
      } catch (error) {
        if (!(error instanceof BadAudioError)) throw error;
        this.context.report({ type: 'warning', message: error.message });
        this.tally.failed.push([recording.position, error.reason]);
      }
    }
    for (const batch of planBatches(clips, this.work.limits)) await this.writeBatch(batch, round);
  }

  private async writeLong(recording: Recording, round: number): Promise<void> {
    const audio = await openInput(recording.input);
    try {
      await this.writeBatch([{ ...audio, recording }], round);
    } finally {
      await audio.close();
    }
  }

  /** The clips all have as many windows. A folder that already has one of them is left as it is. */
  private async writeBatch(clips: readonly Clip[], round: number): Promise<void> {
    const { extractor, folders, digests } = this.work;
    const windows = clips.map(({ samples }) => planWindows(samples));
    const drafts: { tap: number; row: number; draft: Draft }[] = [];
    try {
      for (const [tap, folder] of folders.entries()) {
        for (const [row, { recording, samples }] of clips.entries()) {
          if (!folder.lacks(recording, digests)) continue;
          drafts.push({ tap, row, draft: folder.store.begin(recording.name, frameCount(samples), folder.tap.width) });
        }
      }
      for (const w of windows[0].keys()) {
        this.progress(this.done + w / windows[0].length);
        await stopIfAsked(this.context);
        const waveforms = clips.map((clip, row) => clip.read(windows[row][w].offset, windows[row][w].samples));
        const values = await extractor.compute(await Promise.all(waveforms));
        for (const { tap, row, draft } of drafts) {
          const [{ keepFrom, keepTo }, { width }] = [windows[row][w], folders[tap].tap];
          draft.write(values[tap][row].subarray(keepFrom * width, keepTo * width));
        }
      }
      const audio = clips.map(({ recording: { name, input, stamp, digest = '' } }) => {
        return { name, audio: resolve(input.file), stamp, digest };
      });
      for (const [i, { store, origin }] of folders.entries()) {
        const finished = drafts
          .filter(({ tap }) => tap === i)
          .map(({ row, draft }) => draft.finish({ ...audio[row], origin: origin.id }, clips[row].recording.position));
        store.record(finished, round);
      }
    } finally {
      for (const { draft } of drafts) draft.discard();
    }
    for (const { recording, samples, remark } of clips) {
      const warn = (text: string): void =>
        this.context.report({ type: 'warning', message: recording.input.path + text });
      if (remark) warn(`: ${remark}.`);
      if (frameCount(samples) === 0) warn(' is shorter than one frame (25 ms): its output is empty.');
      this.tally.samples += samples;
    }
    this.tally.written += clips.length;
    this.done += clips.length;
  }
}
