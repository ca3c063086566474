// The tape's samples, decoded once: in memory if they are few enough, and else in files that all ranks share.

import { rmSync, statSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import type { Context } from '../../engine/context.js';
import { onLeader } from '../../engine/ranks.js';
import { bytesOf } from '../../formats/tensor-file.js';
import { explainFileError, PretrainError } from '../../support/errors.js';
import { AtomicFile, namesIn } from '../../support/files.js';
import { formatBytes } from '../../support/format.js';
import { FRAME_HOP } from '../../support/frames.js';
import { freeBytes } from '../corpus/disk-space.js';
import type { Utterances } from '../utterances.js';
import { decodeParts, type Part } from './decoding.js';
import type { Tape } from './tape.js';

/** Of the machine's memory, or its container's, for all ranks together. */
const MEMORY_SHARE = 1 / 4;
const BYTES_PER_FRAME = 2 * FRAME_HOP;
/** A part is at least 22 minutes. It is what one rank decodes at a time, and the most that an interruption loses. */
const [LEAST_PART_FRAMES, MOST_PARTS] = [2 ** 16, 256];

export interface TapeAudio {
  /** The utterances that could not be read, and are silence. */
  readonly unreadable: ReadonlySet<number>;
  /** Fills `into` from the start of this frame on. */
  read(frame: number, into: Int16Array): Promise<void>;
  close(): Promise<void>;
}

export interface Decoding {
  tape: Tape;
  manifest: Utterances & { fingerprint: string };
  workers: number;
}

export function tapeBytes(tape: Tape): number {
  return tape.frames * BYTES_PER_FRAME;
}

/** The bytes of decoded audio that each rank may hold. */
export function memoryForAudio(ranks: number): number {
  return (MEMORY_SHARE * Math.min(totalmem(), process.constrainedMemory() || Infinity)) / ranks;
}

export async function decodeToMemory(decoding: Decoding, context: Context): Promise<TapeAudio> {
  const parts = partsOf(decoding.tape).map((part) => ({ ...part, samples: silence(part) }));
  const unreadable = await fill(parts, decoding, context);
  return {
    unreadable,
    read: (frame, into) =>
      readAcross(parts, frame, into, ({ samples }, offset, share) =>
        share.set(samples.subarray(offset, offset + share.length)),
      ),
    close: async () => {},
  };
}

/** For timing, where the rest would only delay the answer: the tape's first minutes, over and over. */
export async function decodeStart(decoding: Decoding, context: Context): Promise<TapeAudio> {
  const start = { first: 0, end: Math.min(decoding.tape.frames, LEAST_PART_FRAMES) };
  const samples = silence(start);
  const unreadable = await fill([{ ...start, samples }], decoding, context);
  const read = async (frame: number, into: Int16Array): Promise<void> => {
    const offset = (frame % start.end) * FRAME_HOP;
    into.set(samples.subarray(offset, offset + into.length));
  };
  return { unreadable, read, close: async () => {} };
}

function silence({ first, end }: Part): Int16Array {
  return new Int16Array((end - first) * FRAME_HOP);
}

async function fill(
  parts: (Part & { samples: Int16Array })[],
  decoding: Decoding,
  context: Context,
): Promise<Set<number>> {
  const unreadable = new Set<number>();
  for await (const { part, end, samples, unreadable: utterance } of decodeParts(parts, decoding, context)) {
    part.samples.set(samples, (end - part.first) * FRAME_HOP - samples.length);
    if (utterance !== undefined) unreadable.add(utterance);
  }
  return unreadable;
}

/** A part's file has its samples, and then a uint32 for each utterance that could not be read. */
interface StoredPart extends Part {
  path: string;
  bytes: number;
}

/** Every rank calls this, and decodes its share of the parts that an earlier call has not left whole in `folder`. */
export async function decodeToFiles(decoding: Decoding, folder: string, context: Context): Promise<TapeAudio> {
  const { tape, manifest } = decoding;
  const { ranks } = context;
  // The name says all that the content depends on.
  const parts = partsOf(tape).map(({ first, end }) => ({
    ...{ first, end, bytes: (end - first) * BYTES_PER_FRAME },
    path: join(folder, `${manifest.fingerprint.slice(0, 16)}-${tape.minSamples}-${first}-${end}.pcm`),
  }));
  const pending = await onLeader(ranks, () => makeRoom(parts, folder, context));
  const own = pending.filter((_, i) => i % ranks.size === ranks.rank).map((index) => parts[index]);
  await writeParts(own, decoding, context);
  await ranks.barrier();
  return openParts(parts);
}

/** Says what will be written, or refuses. Gives the places of the parts to decode, those with unread audio included. */
function makeRoom(parts: readonly StoredPart[], folder: string, { report }: Context): number[] {
  const whole = parts.filter(({ path, bytes }) => statSync(path, { throwIfNoEntry: false })?.size === bytes);
  for (const name of namesIn(folder)) {
    const path = join(folder, name);
    if (isDecodedAudio(name) && !whole.some((part) => part.path === path)) rmSync(path);
  }
  const pending = parts.filter((part) => !whole.includes(part));
  const [needed, free] = [pending.reduce((sum, { bytes }) => sum + bytes, 0), freeBytes(folder)];
  const message = `The decoded audio is too large for memory. It needs ${formatBytes(needed)} in ${folder} until training ends, and ${formatBytes(free)} is free.`;
  if (needed > free) {
    throw new PretrainError(
      `${message} Free some space, or start a run with --batching buckets, which decodes as it goes.`,
    );
  }
  if (needed > 0) report({ type: 'note', message });
  return pending.map((part) => parts.indexOf(part));
}

/** Whether a file of this name is a part, or one that was being written. */
export function isDecodedAudio(name: string): boolean {
  return /^\.?[0-9a-f]{16}(-\d+){3}\.pcm(\.tmp-\w+)?$/.test(name);
}

async function writeParts(parts: readonly StoredPart[], decoding: Decoding, context: Context): Promise<void> {
  let file: AtomicFile | undefined;
  let unreadable: number[] = [];
  try {
    for await (const { part, end, samples, unreadable: utterance } of decodeParts(parts, decoding, context)) {
      file ??= new AtomicFile(part.path);
      file.write(samples);
      if (utterance !== undefined) unreadable.push(utterance);
      if (end < part.end) continue;
      file.write(Uint32Array.from(unreadable));
      file.commit();
      [file, unreadable] = [undefined, []];
    }
  } finally {
    file?.discard();
  }
}

async function openParts(parts: readonly StoredPart[]): Promise<TapeAudio> {
  const opened: (StoredPart & { file: FileHandle })[] = [];
  const close = async (): Promise<void> => void (await Promise.all(opened.map(({ file }) => file.close())));
  const unreadable = new Set<number>();
  try {
    for (const part of parts) {
      const file = await open(part.path).catch((error) => Promise.reject(explainFileError(error, part.path)));
      opened.push({ ...part, file });
      const utterances = new Uint32Array(((await file.stat()).size - part.bytes) / 4);
      await readWhole({ ...part, file }, part.bytes, utterances);
      for (const utterance of utterances) unreadable.add(utterance);
    }
  } catch (error) {
    await close();
    throw error;
  }
  return {
    unreadable,
    read: (frame, into) => readAcross(opened, frame, into, (part, offset, share) => readWhole(part, 2 * offset, share)),
    close,
  };
}

async function readWhole(
  { file, path }: StoredPart & { file: FileHandle },
  position: number,
  into: ArrayBufferView,
): Promise<void> {
  const { bytesRead } = await file
    .read(bytesOf(into), 0, into.byteLength, position)
    .catch((error) => Promise.reject(explainFileError(error, path)));
  if (bytesRead < into.byteLength)
    throw new PretrainError(`${path} was cut short. Run the same command to make it again.`);
}

function partsOf({ frames }: Tape): Part[] {
  const length = Math.max(LEAST_PART_FRAMES, Math.ceil(frames / MOST_PARTS));
  return Array.from({ length: Math.ceil(frames / length) }, (_, i) => ({
    first: i * length,
    end: Math.min(frames, (i + 1) * length),
  }));
}

/** `readPart` fills `share` from `offset` samples into a part. */
async function readAcross<P extends Part>(
  parts: readonly P[],
  frame: number,
  into: Int16Array,
  readPart: (part: P, offset: number, share: Int16Array) => void | Promise<void>,
): Promise<void> {
  let offset = (frame % parts[0].end) * FRAME_HOP;
  for (let i = Math.floor(frame / parts[0].end), done = 0; done < into.length; i++, offset = 0) {
    const share = into.subarray(done, done + (parts[i].end - parts[i].first) * FRAME_HOP - offset);
    await readPart(parts[i], offset, share);
    done += share.length;
  }
}
