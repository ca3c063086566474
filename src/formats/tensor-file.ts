// What the readers of weight files share: lazy tensors, checked reads, and conversion to float32.
import fs from 'node:fs';
import { Float16Array } from '@petamoriken/float16';
import { DamagedFileError, PretrainError } from '../support/errors.js';
import { explained } from '../support/files.js';

/** A tensor whose values are fetched only when asked for, so that a model never has to be in memory whole. */
export interface LazyTensor {
  name: string;
  shape: readonly number[];
  /** A fresh array each time. */
  read(): Float32Array;
  /** The CRC-32 of the float32 values, where the file records it. */
  checksum?: number;
}

export interface TensorFile {
  readonly tensors: ReadonlyMap<string, LazyTensor>;
  close(): void;
}

/** The largest single read: some 80 times the largest tensor of xlarge. */
export const MAX_READ_BYTES = 2 ** 31 - 1;

export function damaged(path: string, problem: string): PretrainError {
  return new DamagedFileError(`${path} is damaged: ${problem}.`, 'Restore it from a copy, or download it again.');
}

export function bytesOf(values: ArrayBufferView): Uint8Array {
  return new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
}

/** An open file, whose reads either give every byte or say that it is cut short. */
export class BinaryFile {
  readonly size: number;
  private descriptor: number | undefined;

  constructor(readonly path: string) {
    this.size = explained(path, () => fs.statSync(path)).size;
    this.descriptor = explained(path, () => fs.openSync(path, 'r'));
  }

  /** The bytes have a buffer of their own, so any typed array can view them. */
  read(position: number, length: number): Buffer {
    if (position + length > this.size) throw damaged(this.path, 'it is cut short');
    if (length > MAX_READ_BYTES) throw new PretrainError(`${this.path} holds a tensor past the limit of 2 GiB.`);
    const bytes = Buffer.allocUnsafeSlow(length);
    for (let done = 0; done < length; ) {
      const count = explained(this.path, () =>
        fs.readSync(this.descriptor as number, bytes, done, length - done, position + done),
      );
      if (count === 0) throw damaged(this.path, 'it is cut short');
      done += count;
    }
    return bytes;
  }

  close(): void {
    if (this.descriptor !== undefined) fs.closeSync(this.descriptor);
    this.descriptor = undefined;
  }
}

/** The first `most`, or all. */
export function bytesOfFile(path: string, most = Number.POSITIVE_INFINITY): Buffer {
  const file = new BinaryFile(path);
  try {
    return file.read(0, Math.min(most, file.size));
  } finally {
    file.close();
  }
}

/** Bytes per element, under safetensors' names. */
export const ELEMENT_BYTES: ReadonlyMap<string, number> = new Map([
  ...['F64', 'I64', 'U64', 'C64'].map((type) => [type, 8] as const),
  ...['F32', 'I32', 'U32'].map((type) => [type, 4] as const),
  ...['F16', 'BF16', 'I16', 'U16'].map((type) => [type, 2] as const),
  ...['I8', 'U8', 'BOOL', 'F8_E4M3', 'F8_E5M2'].map((type) => [type, 1] as const),
]);

/** Little-endian floating-point values as float32. `what` names the tensor in the message for any other type. */
export function toFloat32({ buffer, byteOffset, byteLength }: Uint8Array, type: string, what: string): Float32Array {
  switch (type) {
    case 'F32':
      return new Float32Array(buffer, byteOffset, byteLength / 4);
    case 'F64':
      return new Float32Array(new Float64Array(buffer, byteOffset, byteLength / 8));
    case 'F16':
    case 'BF16': {
      const halves = new Uint16Array(buffer, byteOffset, byteLength / 2);
      const table = halfTable(type);
      const values = new Float32Array(halves.length);
      for (let i = 0; i < values.length; i++) values[i] = table[halves[i]];
      return values;
    }
    default:
      throw new PretrainError(`${what} has the type ${type}. Use weights in float32, float16, bfloat16 or float64.`);
  }
}

const halfTables: { F16?: Float32Array; BF16?: Float32Array } = {};

/** The value of each of the 65,536 bit patterns. */
function halfTable(type: 'F16' | 'BF16'): Float32Array {
  const patterns = (): Uint16Array<ArrayBuffer> => Uint16Array.from({ length: 1 << 16 }, (_, bits) => bits);
  halfTables[type] ??=
    type === 'F16'
      ? Float32Array.from(new Float16Array(patterns().buffer))
      : new Float32Array(Uint32Array.from(patterns(), (bits) => bits << 16).buffer);
  return halfTables[type];
}
