// What an exported file says of itself. ONNX Runtime does not show a model's metadata to JavaScript, so it is read here.
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { messageOf, PretrainError } from '../support/errors.js';

const METADATA_FIELD = 14;
/** A tag and a length, each a variable-length integer. */
const MAX_FIELD_START_BYTES = 15;

/** A file on disk, or in memory. */
export interface ReadableBytes {
  readonly size: number;
  read(position: number, length: number): Uint8Array;
}

/** The model's `metadata_props`. The graph is stepped over, and never read. */
export function readOnnxMetadata(file: ReadableBytes, name: string): Map<string, string> {
  try {
    const metadata = new Map<string, string>();
    for (let position = 0; position < file.size; ) {
      const reader = new BinaryReader(file.read(position, Math.min(MAX_FIELD_START_BYTES, file.size - position)));
      const [field, type] = reader.tag();
      if (type !== WireType.Varint && type !== WireType.LengthDelimited) throw new Error('it is not an ONNX model');
      const number = Number(reader.uint64());
      const length = type === WireType.Varint ? 0 : number;
      position += reader.pos + length;
      if (position > file.size) throw new Error('it is cut short, or is not an ONNX model');
      if (field === METADATA_FIELD) metadata.set(...entryOf(file.read(position - length, length)));
    }
    return metadata;
  } catch (error) {
    if (error instanceof PretrainError) throw error;
    throw new PretrainError(`${name} is damaged: ${messageOf(error)}. Check its path, or copy or export it again.`);
  }
}

function entryOf(bytes: Uint8Array): [key: string, value: string] {
  const fields = new Map<number, string>();
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len; ) fields.set(reader.tag()[0], reader.string());
  return [fields.get(1) ?? '', fields.get(2) ?? ''];
}
