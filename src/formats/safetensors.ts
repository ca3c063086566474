// safetensors: the header's length as a uint64, a JSON header, then each tensor's bytes with no gaps.
import { crc32 } from 'node:zlib';
import { AtomicFile } from '../support/files.js';
import { isCount, isObject, type JsonObject, parseObject } from '../support/json.js';
import { elementCount } from '../support/shapes.js';
import {
  BinaryFile,
  bytesOf,
  damaged,
  ELEMENT_BYTES,
  type LazyTensor,
  type TensorFile,
  toFloat32,
} from './tensor-file.js';

/** In the metadata: a JSON object that gives each tensor's CRC-32 as 8 hexadecimal digits. */
const CHECKSUMS = 'hubert-pretrain/crc32';

/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;

export interface SafetensorsFile extends TensorFile {
  readonly metadata: Readonly<Record<string, string>>;
}

interface Entry {
  name: string;
  type: string;
  shape: number[];
  start: number;
  end: number;
}

/** Writes float32 tensors, reading each once. The file appears under its name only when it is whole. */
export function writeSafetensors(
  path: string,
  tensors: readonly LazyTensor[],
  metadata: Record<string, string> = {},
): void {
  const file = new AtomicFile(path);
  try {
    // Checksums have a fixed width, so the header is written again over itself once they are known.
    file.write(encodeHeader(tensors, [], metadata));
    const checksums = tensors.map(({ name, shape, read }) => {
      const values = read();
      if (values.length !== elementCount(shape)) throw new RangeError(`${name} does not fill [${shape}].`);
      file.write(bytesOf(values));
      return crc32(bytesOf(values));
    });
    file.rewriteStart(encodeHeader(tensors, checksums, metadata));
    file.commit();
  } finally {
    file.discard();
  }
}

function encodeHeader(tensors: readonly LazyTensor[], checksums: number[], metadata: Record<string, string>): Buffer {
  let end = 0;
  const entries = tensors.map(({ name, shape }) => {
    const start = end;
    end += 4 * elementCount(shape);
    return [name, { dtype: 'F32', shape, data_offsets: [start, end] }];
  });
  const digits = Object.fromEntries(tensors.map(({ name }, i) => [name, hex(checksums[i] ?? 0)]));
  // transformers refuses a file whose metadata names no framework.
  const __metadata__ = { format: 'pt', ...metadata, [CHECKSUMS]: JSON.stringify(digits) };
  const json = JSON.stringify({ __metadata__, ...Object.fromEntries(entries) });
  const length = 8 * Math.ceil(Buffer.byteLength(json) / 8);
  const header = Buffer.alloc(8 + length, ' ');
  header.writeBigUInt64LE(BigInt(length));
  header.write(json, 8);
  return header;
}

function hex(checksum: number): string {
  return checksum.toString(16).padStart(8, '0');
}

/** Checks the header against the file's size at once, and each tensor against its checksum when it is read. */
export function openSafetensors(path: string): SafetensorsFile {
  const file = new BinaryFile(path);
  try {
    const { header, dataStart } = readHeader(file);
    const { __metadata__ = {}, ...described } = header;
    if (!isObject(__metadata__)) throw damaged(path, 'its metadata is not an object');
    const { [CHECKSUMS]: recorded, ...metadata } = __metadata__ as Record<string, string>;
    const checksums = recorded === undefined ? undefined : parseObject(recorded);
    const entries = Object.entries(described).map(([name, entry]) => parseEntry(path, name, entry));
    checkLayout(path, entries, file.size - dataStart);

    const tensors = entries.map(({ name, type, shape, start, end }): LazyTensor => {
      const digits = checksums?.[name];
      if (recorded !== undefined && !/^[0-9a-f]{8}$/.test(String(digits))) {
        throw damaged(path, `its header has no checksum for ${name}`);
      }
      const checksum = digits === undefined ? undefined : Number.parseInt(String(digits), 16);
      const read = (): Float32Array => {
        const values = toFloat32(file.read(dataStart + start, end - start), type, `${name} in ${path}`);
        if (checksum !== undefined && crc32(bytesOf(values)) !== checksum) {
          throw damaged(path, `${name} does not match its checksum`);
        }
        return values;
      };
      return { name, shape, read, checksum };
    });
    return { tensors: new Map(tensors.map((tensor) => [tensor.name, tensor])), metadata, close: () => file.close() };
  } catch (error) {
    file.close();
    throw error;
  }
}

function readHeader(file: BinaryFile): { header: JsonObject; dataStart: number } {
  const length = Number(file.read(0, 8).readBigUInt64LE());
  if (length > Math.min(MAX_HEADER_BYTES, file.size - 8)) {
    throw damaged(file.path, `it has ${file.size} bytes, and its safetensors header claims ${length} for itself`);
  }
  const header = parseObject(file.read(8, length).toString());
  if (!header) throw damaged(file.path, 'its safetensors header is not JSON');
  return { header, dataStart: 8 + length };
}

function parseEntry(path: string, name: string, entry: unknown): Entry {
  const { dtype: type, shape, data_offsets: offsets } = isObject(entry) ? entry : ({} as JsonObject);
  const isCounts = (value: unknown): value is number[] => Array.isArray(value) && value.every(isCount);
  const elementBytes = ELEMENT_BYTES.get(type as string);
  if (!elementBytes || !isCounts(shape) || !isCounts(offsets) || offsets.length !== 2) {
    throw damaged(path, `its header gives ${name} no known type, shape or place`);
  }
  const [start, end] = offsets;
  const needed = elementBytes * elementCount(shape);
  if (end - start !== needed) {
    throw damaged(path, `its header gives ${name} ${end - start} bytes, and ${type} [${shape}] takes ${needed}`);
  }
  return { name, type: type as string, shape, start, end };
}

function checkLayout(path: string, entries: Entry[], dataBytes: number): void {
  let position = 0;
  for (const { name, start, end } of entries.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    if (start !== position) throw damaged(path, `its header leaves a gap or an overlap before ${name}`);
    position = end;
  }
  if (position !== dataBytes) {
    const problem = position > dataBytes ? 'it is cut short' : 'it is too long';
    throw damaged(path, `${problem}, with ${dataBytes} bytes of tensors where its header lists ${position}`);
  }
}
