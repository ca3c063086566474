// ZIP archives as PyTorch uses them: many large, uncompressed records that are read and written one at a time.
import { crc32, inflateRawSync } from 'node:zlib';
import { openPromise } from 'yauzl';
import { messageOf } from '../support/errors.js';
import { writeAtomically } from '../support/files.js';
import { type BinaryFile, damaged, MAX_READ_BYTES } from './tensor-file.js';

export interface ByteRange {
  size: number;
  /** Into a buffer of its own. */
  read(offset: number, length: number): Buffer;
}

const STORED = 0;

/** The records by name. One that is read whole is checked against its CRC-32. */
export async function readZip(file: BinaryFile): Promise<Map<string, ByteRange>> {
  const records = new Map<string, ByteRange>();
  for (const { name, start, method, storedSize, size, checksum } of await listRecords(file.path)) {
    const inflate = (): Buffer => {
      try {
        return inflateRawSync(file.read(start, storedSize), { maxOutputLength: Math.min(size, MAX_READ_BYTES) || 1 });
      } catch {
        throw damaged(file.path, `its record ${name} cannot be decompressed`);
      }
    };
    const read = (offset: number, length: number): Buffer => {
      const bytes =
        method === STORED
          ? file.read(start + offset, length)
          : Buffer.from(new Uint8Array(inflate().subarray(offset, offset + length)).buffer);
      // PyTorch can be told to compute no checksums, and then writes 0.
      if (bytes.length !== length || (length === size && checksum !== 0 && crc32(bytes) !== checksum)) {
        throw damaged(file.path, `its record ${name} does not match its checksum`);
      }
      return bytes;
    };
    records.set(name, { size, read });
  }
  return records;
}

interface Listed {
  name: string;
  start: number;
  method: number;
  storedSize: number;
  size: number;
  checksum: number;
}

async function listRecords(path: string): Promise<Listed[]> {
  const zip = await openPromise(path, { autoClose: false, decodeStrings: false }).catch(() => {
    throw damaged(path, 'its ZIP directory is missing, as when a file is cut short');
  });
  try {
    const listed: Listed[] = [];
    for await (const entry of zip.eachEntry()) {
      const { fileDataStart } = await zip.readLocalFileHeaderPromise(entry, { minimal: true });
      listed.push({
        name: entry.fileName.toString(),
        start: fileDataStart,
        method: entry.compressionMethod,
        storedSize: entry.compressedSize,
        size: entry.uncompressedSize,
        checksum: entry.crc32,
      });
    }
    return listed;
  } catch (error) {
    throw damaged(path, `its ZIP directory cannot be read (${messageOf(error)})`);
  } finally {
    zip.close();
  }
}

/** PyTorch starts every record on such a boundary, so that `torch.load(mmap=True)` can use it in place. */
const ALIGNMENT = 64;
const ZIP64 = 45;
/** 1 January 1980: the same weights give the same bytes. */
const DOS_DATE = 0x21;

/** Each record is under 4 GiB. The archive may be of any size: its directory is always ZIP64. */
export function writeZip(path: string, records: readonly { name: string; read(): Uint8Array }[]): void {
  writeAtomically(path, (write) => {
    const directory: Buffer[] = [];
    let position = 0;
    for (const record of records) {
      const [name, data] = [Buffer.from(record.name), record.read()];
      // The version needed, flags, method, time, date; the checksum, both sizes; the name's length.
      const common = [u16(ZIP64, 0, STORED, 0, DOS_DATE), u32(crc32(data), data.length, data.length), u16(name.length)];
      const gap = (ALIGNMENT - ((position + 34 + name.length) % ALIGNMENT)) % ALIGNMENT;
      const padding = Buffer.concat([Buffer.from('FB'), u16(gap), Buffer.alloc(gap)]);
      const header = Buffer.concat([u32(0x04034b50), ...common, u16(padding.length), name, padding]);
      write(header);
      write(data);
      const wideOffset = Buffer.concat([u16(1, 8), u64(position)]);
      directory.push(u32(0x02014b50), u16(ZIP64), ...common, u16(wideOffset.length, 0, 0, 0), u32(0, 0xffffffff));
      directory.push(name, wideOffset);
      position += header.length + data.length;
    }
    const listing = Buffer.concat(directory);
    const count = records.length;
    const end64 = [u32(0x06064b50), u64(44), u16(ZIP64, ZIP64), u32(0, 0), u64(count, count, listing.length, position)];
    const locator = [u32(0x07064b50, 0), u64(position + listing.length), u32(1)];
    const end = [u32(0x06054b50), u16(0, 0, 0xffff, 0xffff), u32(0xffffffff, 0xffffffff), u16(0)];
    write(Buffer.concat([listing, ...end64, ...locator, ...end]));
  });
}

const u16 = (...values: number[]): Buffer => Buffer.from(Uint16Array.from(values).buffer);
const u32 = (...values: number[]): Buffer => Buffer.from(Uint32Array.from(values).buffer);
const u64 = (...values: number[]): Buffer => Buffer.from(BigUint64Array.from(values, BigInt).buffer);
