// Tar archives, such as WebDataset's and Lhotse's shards. An uncompressed one is read in place.
import fs from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { HeaderData } from 'tar';
import { systemPath } from '../../audio/audio-file.js';
import { codeOf, explainFileError, PretrainError } from '../../support/errors.js';
import { explained } from '../../support/files.js';
import { parseObject } from '../../support/json.js';
import { readRecord } from './columns.js';
import { namedAsAudio, namedAsDocument } from './folder.js';
import type { Details, Row, Source } from './source.js';
import { idAndRest } from './transcripts.js';

const BLOCK = 512;
const LARGEST_TEXT_BYTES = 1 << 20;
/** A member of a compressed archive is held in memory. */
const LARGEST_PACKED_BYTES = 2e9;

const isPacked = (path: string): boolean => /gz$/i.test(path);
/** WebDataset's key: a member's name up to the first dot of its last part. */
const keyOf = (name: string): string => name.replace(/\.[^/]*$/, '');

export const tar: Source = {
  names: /^[^.].*\.(tar|tar\.gz|tgz)$/i,
  async *rows({ path }, texts): AsyncGenerator<Row> {
    const rows: Row[] = [];
    const details = new Map<string, Details>();
    try {
      for await (const { name, index, start, length, isLink, read } of members(path)) {
        if (/\.(txt|json)$/i.test(name) && length < LARGEST_TEXT_BYTES) {
          if (texts || name.endsWith('.json')) describe(details, name, new TextDecoder().decode(await read()));
        } else if (!namedAsDocument(name)) {
          const row = { line: index + 1, path: name, place: isPacked(path) ? { index } : { start, length } };
          const tooLarge = isPacked(path) && length > LARGEST_PACKED_BYTES;
          if (!isLink && !tooLarge) rows.push(row);
          else if (namedAsAudio(name))
            rows.push({ ...row, problem: `${isLink ? 'a link' : 'over 2 GB'}: unpack the archive` });
        }
      }
    } catch (error) {
      if (!(error instanceof DamagedArchive) || rows.length === 0) throw error;
      rows.push({
        line: 0,
        path: '',
        place: { index: 0 },
        problem: `damaged: it breaks off after ${rows.at(-1)?.path}`,
      });
    }
    for (const row of rows) yield { ...row, ...details.get(keyOf(row.path)) };
  },
  async *unpack(path, first): AsyncGenerator<[number, Uint8Array], void> {
    for await (const { name, index, length, read } of members(path)) {
      if (index >= first && !namedAsDocument(name) && length <= LARGEST_PACKED_BYTES) yield [index, await read()];
    }
  },
};

/** KEY.txt is a text, KEY.json may hold one and a speaker, and LibriSpeech's transcripts hold those of their folder. */
function describe(details: Map<string, Details>, name: string, content: string): void {
  const known = details.get(keyOf(name));
  if (name.endsWith('.trans.txt')) {
    for (const [id, text] of content.split('\n').map((line) => idAndRest({ text: line })))
      details.set(name.replace(/[^/]*$/, '') + id, { text });
  } else if (name.endsWith('.json')) {
    // Any times tell where the clip was cut from, so they are not read.
    const { text, speaker } = readRecord(parseObject(content) ?? {});
    details.set(keyOf(name), { text: known?.text ?? text, speaker });
  } else details.set(keyOf(name), { ...known, text: content });
}

class DamagedArchive extends PretrainError {
  constructor(path: string) {
    super(`${path} is not a whole tar archive. Copy it again.`);
  }
}

interface TarMember {
  name: string;
  index: number;
  start: number;
  length: number;
  isLink: boolean;
  /** At most once, and before the next member is asked for. */
  read(): Promise<Buffer>;
}

async function* members(path: string): AsyncGenerator<TarMember, void> {
  const { Header, Pax } = await import('tar');
  const bytes = isPacked(path) ? gunzipped(path) : inPlace(path);
  const exactly = async (start: number, length: number): Promise<Buffer> => {
    const read = await bytes.read(start, length);
    if (read.length < length) throw new DamagedArchive(path);
    return read;
  };
  try {
    let extended: HeaderData | undefined;
    for (let [at, index, ended] = [0, 0, false]; ; ) {
      // Archives that were joined with cat go on after the empty blocks that end the first.
      const block: Buffer = await (ended ? bytes.read(at, BLOCK) : exactly(at, BLOCK));
      if (block.length < BLOCK) return;
      const [start, header] = [at + BLOCK, headerOf(() => new Header(block, 0, extended), path)];
      const length = header.size ?? 0;
      at = start + Math.ceil(length / BLOCK) * BLOCK;
      ended = header.nullBlock;
      if (ended) continue;
      if (!header.cksumValid) throw new DamagedArchive(path);
      const read = (): Promise<Buffer> => exactly(start, length);
      if (header.type === 'ExtendedHeader') extended = Pax.parse(`${await read()}`, extended);
      else if (header.type === 'NextFileHasLongPath') extended = { path: `${await read()}`.replace(/\0.*/s, '') };
      else if (header.type !== 'NextFileHasLongLinkpath') {
        const [name, isLink] = [extended?.path ?? header.path ?? '', header.type.endsWith('Link')];
        extended = undefined;
        if (isLink || header.type.endsWith('File')) yield { name, index: index++, start, length, isLink, read };
      }
    }
  } finally {
    bytes.close();
  }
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
