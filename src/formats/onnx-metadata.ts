// What an exported file says of itself. ONNX Runtime for Node does not show a model's metadata, so it is read here.
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { BinaryFile, damaged } from './tensor-file.js';

const METADATA_FIELD = 14;
/** A tag and a length, each a variable-length integer. */
const MAX_FIELD_START_BYTES = 15;

/** The model's `metadata_props`. The graph is stepped over, and never read. */
export function readOnnxMetadata(path: string): Map<string, string> {
  const file = new BinaryFile(path);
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
    throw error instanceof Error && error.name !== 'PretrainError' ? damaged(path, error.message) : error;
  } finally {
    file.close();
  }
}

function entryOf(bytes: Uint8Array): [key: string, value: string] {
  const fields = new Map<number, string>();
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len; ) fields.set(reader.tag()[0], reader.string());
  return [fields.get(1) ?? '', fields.get(2) ?? ''];
}
