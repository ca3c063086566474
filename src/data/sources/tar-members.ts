// The files and links of a tar archive, in order. An uncompressed one is read in place.

import { isUtf8 } from 'node:buffer';
import fs from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { HeaderData } from 'tar';
import { codeOf, explainFileError, PretrainError } from '../../support/errors.js';
import { explained } from '../../support/files.js';
import { nameFromBytes, systemPath } from '../../support/paths.js';

const BLOCK = 512;
/** A member of a compressed archive is held in memory. */
export const LARGEST_PACKED_BYTES = 2e9;

/** By their first bytes, since servers and browsers add and remove gzip without changing a name. */
const COMPRESSIONS = { gzip: /^1f8b08/, bzip2: /^425a683.314159/, xz: /^fd377a585a00/, zstd: /^28b52ffd/ };

export class DamagedArchive extends PretrainError {
  constructor(path: string) {
    super(`${path} is not a whole tar archive. Copy it again.`);
  }
}

export interface TarMember {
  name: string;
  index: number;
  start: number;
  length: number;
  /** Whether the archive is compressed, so that `start` is no place in its file. */
  packed: boolean;
  link?: { target: string; hard: boolean };
  /** Whether it starts another archive, which was joined on with cat. */
  joined: boolean;
  /** At most once, and before the next member is asked for. */
  read(): Promise<Buffer>;
}

export async function* tarMembers(path: string): AsyncGenerator<TarMember, void> {
  const { Header, Pax } = await import('tar');
  const packed = await isGzipped(path);
  const bytes = packed ? gunzipped(path) : inPlace(path);
  const exactly = async (start: number, length: number): Promise<Buffer> => {
    const read = await bytes.read(start, length);
    if (read.length < length) throw new DamagedArchive(path);
    return read;
  };
  try {
    let extended: HeaderData | undefined;
    for (let [at, index, ended, joined] = [0, 0, false, false]; ; ) {
      // Archives that were joined with cat go on after the empty blocks that end the first.
      const block: Buffer = await (ended ? bytes.read(at, BLOCK) : exactly(at, BLOCK));
      if (block.length < BLOCK) return;
      const [start, header] = [at + BLOCK, headerOf(() => new Header(block, 0, extended), path)];
      const length = header.size ?? 0;
      at = start + Math.ceil(length / BLOCK) * BLOCK;
      ended = header.nullBlock;
      joined ||= ended;
      if (ended) continue;
      if (!header.cksumValid) throw new DamagedArchive(path);
      const read = (): Promise<Buffer> => exactly(start, length);
      if (header.type === 'ExtendedHeader') {
        const records = await read();
        extended = Pax.parse(`${records}`, extended);
        // The library drops a name that is not UTF-8.
        const [, name] = /^\d+ path=(.*)$/m.exec(records.toString('latin1')) ?? [];
        if (name && !isUtf8(records)) extended.path = nameFromBytes(Buffer.from(name, 'latin1'));
      } else if (header.type === 'NextFileHasLongPath') extended = { ...extended, path: nameIn(await read()) };
      else if (header.type === 'NextFileHasLongLinkpath') extended = { ...extended, linkpath: nameIn(await read()) };
      else {
        const [name, target] = [
          extended?.path ?? pathIn(block),
          extended?.linkpath ?? nameIn(block.subarray(157, 257)),
        ];
        const link = header.type.endsWith('Link') ? { target, hard: header.type === 'Link' } : undefined;
        extended = undefined;
        if (!link && !header.type.endsWith('File')) continue;
        yield { name, index: index++, start, length, packed, link, joined, read };
        joined = false;
      }
    }
  } finally {
    bytes.close();
  }
}

/** Bytes that are not UTF-8 are kept, as they are in the names of a folder. */
function nameIn(field: Buffer): string {
  return nameFromBytes(field.includes(0) ? field.subarray(0, field.indexOf(0)) : field);
}

function pathIn(header: Buffer): string {
  const folder = header.toString('latin1', 257, 263) === 'ustar\0' ? nameIn(header.subarray(345, 500)) : '';
  return `${folder}/${nameIn(header.subarray(0, 100))}`;
}

async function isGzipped(path: string): Promise<boolean> {
  const file = inPlace(path);
  const head = (await file.read(0, 8).finally(file.close)).toString('hex');
  const [kind] = Object.entries(COMPRESSIONS).find(([, signature]) => signature.test(head)) ?? [];
  if (!kind || kind === 'gzip') return kind === 'gzip';
  throw new PretrainError(`${path} is compressed with ${kind}, and only gzip is read. Unpack it first, with tar -xf.`);
}

function headerOf<T>(decode: () => T, path: string): T {
  try {
    return decode();
  } catch {
    throw new DamagedArchive(path);
  }
}

/** Reads only go forwards, and give fewer bytes at the end. */
interface Bytes {
  read(start: number, length: number): Promise<Buffer>;
  close(): void;
}

function inPlace(path: string): Bytes {
  const descriptor = explained(path, () => fs.openSync(systemPath(path), 'r'));
  return {
    async read(start, length): Promise<Buffer> {
      const buffer = Buffer.allocUnsafe(length);
      return buffer.subarray(
        0,
        explained(path, () => fs.readSync(descriptor, buffer, 0, length, start)),
      );
    },
    close: () => fs.closeSync(descriptor),
  };
}

function gunzipped(path: string): Bytes {
  const stream = pipeline(fs.createReadStream(systemPath(path)), createGunzip({ chunkSize: 1 << 18 }), () => {});
  const chunks: AsyncIterator<Buffer> = stream[Symbol.asyncIterator]();
  let chunk: Buffer = Buffer.alloc(0);
  let chunkStart = 0;
  return {
    async read(start, length): Promise<Buffer> {
      const parts: Buffer[] = [];
      for (;;) {
        if (start < chunkStart + chunk.length)
          parts.push(chunk.subarray(Math.max(0, start - chunkStart), start + length - chunkStart));
        if (start + length <= chunkStart + chunk.length) return Buffer.concat(parts);
        const next = await chunks.next().catch((error: unknown) => {
          throw codeOf(error)?.startsWith('Z_') ? new DamagedArchive(path) : explainFileError(error, path);
        });
        if (next.done) return Buffer.concat(parts);
        [chunkStart, chunk] = [chunkStart + chunk.length, next.value];
      }
    },
    close: () => stream.destroy(),
  };
}
