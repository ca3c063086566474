// A user's file, open for reading only, and the terms that all decoders share.

import fs from 'node:fs';
import { constants } from 'node:os';
import { codeOf, PretrainError } from '../support/errors.js';
import { systemPath } from '../support/paths.js';

/** Where a recording's bytes are: a whole file, or a range of one, such as a member of an uncompressed tar. */
export interface AudioPlace {
  path: string;
  /** `member` only names it in messages. */
  range?: { start: number; length: number; member?: string };
  /** The one to read, from 0. By default all are mixed. A mono recording gives what it has. */
  channel?: number;
}

export function noSuchChannel(channel: number, count: number): string {
  return `no such channel: it has ${count}, counted from 0, and channel ${channel} is asked for`;
}

export function placeOf(place: string | AudioPlace): AudioPlace {
  return typeof place === 'string' ? { path: place } : place;
}

function nameOf({ path, range }: AudioPlace): string {
  return range ? `${path} (${range.member ?? `from byte ${range.start}`})` : path;
}

/** The file itself is at fault, so leaving it out is the remedy. */
export class BadAudioError extends PretrainError {
  readonly path: string;

  constructor(
    place: string | AudioPlace,
    readonly reason: string,
  ) {
    super(`Cannot use ${nameOf(placeOf(place))}: ${reason}.`);
    this.path = placeOf(place).path;
  }
}

/** A stretch of decoded audio, as the file has it. */
export interface Block {
  rate: number;
  channels: Float32Array[];
}

/** Audio of a known length that can be decoded from any point. */
export interface Seekable {
  rate: number;
  channels: number;
  /** Samples in each channel. */
  length: number;
  /** A block may be overwritten by the next. */
  blocks(start: number, end: number): Iterable<Block>;
}

/** Audio that can be decoded only from its start. */
export interface Sequential {
  /** An estimate. */
  seconds: number;
  blocks(): AsyncIterable<Block>;
}

const UNREADABLE: Record<string, string> = {
  ENOENT: 'it does not exist',
  ENOTDIR: 'it does not exist',
  ELOOP: 'it is a link that leads to itself',
  EACCES: 'permission to read it is denied',
  EPERM: 'permission to read it is denied',
  ENXIO: 'it is not an ordinary file',
  ENAMETOOLONG: 'its name is too long',
  EIO: 'the disk reports an error when it is read',
  ENOTCONN: 'the disk that holds it is not connected',
  ETIMEDOUT: 'the disk that holds it does not answer',
  // ESTALE, for which Node has no name: on NFS, the file was replaced from another machine.
  [`Unknown system error -${constants.errno.ESTALE}`]: 'it was replaced or removed while it was open',
};

/** Sizes and positions are those of the place, so that a decoder sees nothing outside its range. */
export class AudioFile {
  readonly place: AudioPlace;
  readonly size: number;
  /** What its decoder found amiss, though not enough to refuse it. */
  remark: string | undefined;
  private readonly descriptor: number;

  constructor(place: string | AudioPlace) {
    this.place = placeOf(place);
    const { path, range } = this.place;
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    this.descriptor = this.attempt(() =>
      fs.openSync(systemPath(path), fs.constants.O_RDONLY | fs.constants.O_NONBLOCK),
    );
    const stats = fs.fstatSync(this.descriptor);
    this.size = range?.length ?? stats.size;
    if (stats.isFile() && (range?.start ?? 0) + this.size <= stats.size) return;
    this.close();
    if (stats.isFile()) throw this.bad('truncated: the file that holds it ends before it does');
    throw this.bad(stats.isDirectory() ? 'it is a folder' : 'it is not an ordinary file');
  }

  /** For messages. */
  get name(): string {
    return nameOf(this.place);
  }

  /** Up to `length` bytes: fewer at the end of the file. */
  bytes(position: number, length: number): Buffer {
    const buffer = Buffer.allocUnsafe(Math.max(0, Math.min(length, this.size - position)));
    return buffer.subarray(0, this.readInto(buffer, position));
  }

  /** Exactly `length` bytes of a header. */
  header(position: number, length: number): Buffer {
    const bytes = this.bytes(position, length);
    if (bytes.length < length) throw this.bad('truncated: it ends inside its header');
    return bytes;
  }

  readInto(target: Uint8Array, position: number): number {
    const wanted = Math.min(target.length, this.size - position);
    const start = (this.place.range?.start ?? 0) + position;
    let filled = 0;
    for (let got = 1; got > 0 && filled < wanted; filled += got) {
      got = this.attempt(() => fs.readSync(this.descriptor, target, filled, wanted - filled, start + filled));
    }
    return filled;
  }

  bad(reason: string): BadAudioError {
    return new BadAudioError(this.place, reason);
  }

  truncated(present: number, declared: number, rate: number): BadAudioError {
    const seconds = (samples: number): string => `${(samples / rate).toFixed(2)} s`;
    return this.bad(`truncated: it holds ${seconds(present)} of the ${seconds(declared)} that its header declares`);
  }

  close(): void {
    fs.closeSync(this.descriptor);
  }

  private attempt<T>(operation: () => T): T {
    try {
      return operation();
    } catch (error) {
      const reason = UNREADABLE[codeOf(error) ?? ''];
      throw reason ? this.bad(reason) : error;
    }
  }
}
