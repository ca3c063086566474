// What torch.save writes: a pickle whose tensors point into storages. Since PyTorch 1.6 these are records of a ZIP
// archive; before, they followed the pickle.

import { PretrainError } from '../support/errors.js';
import { isCount } from '../support/json.js';
import { elementCount } from '../support/shapes.js';
import { Call, fieldsOf, Global, Persistent, PickleError, type Unpickled, unpickle } from './pickle.js';
import { BinaryFile, damaged, ELEMENT_BYTES, type LazyTensor, MAX_READ_BYTES, toFloat32 } from './tensor-file.js';
import { type ByteRange, readZip } from './zip.js';

/** Without the tensors' values. fairseq's, the largest known, take a few megabytes. */
const MAX_PICKLE_BYTES = 64 << 20;

const ZIP_MAGIC = Buffer.from('PK\x03\x04');
const LEGACY_MAGIC = Buffer.from('8a0a6cfc9c46f9206aa85019', 'hex');

const STORAGE_TYPES = new Map(
  Object.entries({
    ...{ Float: 'F32', Double: 'F64', Half: 'F16', BFloat16: 'BF16' },
    ...{ Long: 'I64', Int: 'I32', Short: 'I16', Char: 'I8', Byte: 'U8', Bool: 'BOOL', Untyped: 'U8' },
  }).map(([name, type]) => [`${name}Storage`, type]),
);

export interface TorchArchive {
  /** The saved object, as `unpickle` gives it. */
  root: unknown;
  /** The classes and functions that it names, none of which was called. */
  names: ReadonlySet<string>;
  /** The tensors of a state dict within `root`. Other values are passed over, and unknown objects refused. */
  tensorsOf(stateDict: unknown): LazyTensor[];
  /** A record that lies beside the pickle. */
  text(record: string): string | undefined;
  close(): void;
}

interface Contents extends Unpickled {
  /** By path below the archive's top folder. Storages are `data/KEY`. */
  records: Map<string, ByteRange>;
}

/** By the first 32 bytes of a file. */
export function isTorchArchive(start: Buffer): boolean {
  return start.indexOf(ZIP_MAGIC) === 0 || (start[0] === 0x80 && start.includes(LEGACY_MAGIC));
}

export async function openTorchArchive(path: string): Promise<TorchArchive> {
  const file = new BinaryFile(path);
  try {
    const { value, names, records } = file.read(0, 4).equals(ZIP_MAGIC) ? await readZipped(file) : readLegacy(file);
    const text = (name: string): string | undefined => {
      const record = records.get(name);
      return record?.read(0, Math.min(record.size, MAX_PICKLE_BYTES)).toString();
    };
    if (text('byteorder') === 'big') throw bigEndian(path);
    const tensorsOf = (stateDict: unknown): LazyTensor[] =>
      [...fieldsOf(stateDict)].flatMap(([name, entry]) =>
        typeof name === 'string' && entry instanceof Call ? [rebuildTensor(path, name, entry, records)] : [],
      );
    return { root: value, names, tensorsOf, text, close: () => file.close() };
  } catch (error) {
    file.close();
    throw error instanceof PickleError ? damaged(path, `its pickle ${error.message}`) : error;
  }
}

export function isTensor(value: unknown): value is Call {
  return value instanceof Call && /^torch\._utils\._rebuild_(tensor(_v2)?|parameter(_with_state)?)$/.test(value.name);
}

async function readZipped(file: BinaryFile): Promise<Contents> {
  const all = [...(await readZip(file))];
  const records = new Map(all.map(([name, record]) => [name.slice(name.indexOf('/') + 1), record]));
  const pickle = records.get('data.pkl');
  if (!pickle) throw new PretrainError(`${file.path} is a ZIP archive, but not PyTorch's. Unpack it first.`);
  if (records.has('constants.pkl')) {
    throw new PretrainError(`${file.path} is a TorchScript program. Save the model's state_dict() instead.`);
  }
  if (pickle.size > MAX_PICKLE_BYTES) {
    throw new PretrainError(`${file.path} has a pickle past the limit of 64 MiB. Save the state_dict() alone.`);
  }
  return { ...unpickle(pickle.read(0, pickle.size)), records };
}

/** Five pickles (a magic number, a version, the machine, the object, storage keys), then each storage after its size. */
function readLegacy(file: BinaryFile): Contents {
  const bytes = file.read(0, Math.min(file.size, MAX_PICKLE_BYTES));
  const machine = unpickle(bytes, unpickle(bytes, unpickle(bytes).end).end);
  if (fieldsOf(machine.value).get('little_endian') === false) throw bigEndian(file.path);
  const saved = unpickle(bytes, machine.end);
  const keys = unpickle(bytes, saved.end);
  const types = new Map(saved.persistent.map(storageOf).map((storage) => [storage?.key, storage?.type]));

  const records = new Map<string, ByteRange>();
  let position = keys.end;
  for (const key of Array.isArray(keys.value) ? keys.value : []) {
    const elementBytes = ELEMENT_BYTES.get(types.get(key) ?? '');
    if (!elementBytes) throw damaged(file.path, 'it lists a storage of no known type');
    const start = position + 8;
    const size = elementBytes * Number(file.read(position, 8).readBigUInt64LE());
    records.set(`data/${key}`, { size, read: (offset, length) => file.read(start + offset, length) });
    position = start + size;
  }
  if (position > file.size) throw damaged(file.path, 'it is cut short');
  return { ...saved, records };
}

function bigEndian(path: string): PretrainError {
  return new PretrainError(`${path} was saved on a big-endian machine. Load it in PyTorch and save it again.`);
}

function storageOf(reference: unknown): { type: string; key: string } | undefined {
  const [tag, kind, key] = reference instanceof Persistent && Array.isArray(reference.id) ? reference.id : [];
  const type = kind instanceof Global ? STORAGE_TYPES.get(kind.name.slice(kind.name.lastIndexOf('.') + 1)) : undefined;
  return tag === 'storage' && type && typeof key === 'string' ? { type, key } : undefined;
}

function rebuildTensor(path: string, name: string, entry: Call, records: Map<string, ByteRange>): LazyTensor {
  const call = isTensor(entry) && entry.name.includes('parameter') ? entry.args[0] : entry;
  if (!isTensor(call)) {
    const maker = JSON.stringify(call instanceof Call ? call.name : entry.name);
    throw new PretrainError(
      `${path} asks for ${maker} to be called to make ${name}. Nothing was run. Use a file of plain tensors.`,
    );
  }
  const [reference, offset, shape, strides] = call.args;
  const storage = storageOf(reference);
  const record = storage && records.get(`data/${storage.key}`);
  if (!storage || !record) throw damaged(path, `it has no storage for ${name}`);
  if (!isCount(offset) || !isAxes(shape) || !isAxes(strides) || shape.length !== strides.length) {
    throw damaged(path, `${name} has no valid shape`);
  }
  const count = elementCount(shape);
  const span = count === 0 ? 0 : shape.reduce((last, size, axis) => last + (size - 1) * strides[axis], 1);
  const bytes = ELEMENT_BYTES.get(storage.type) as number;
  if ((offset + span) * bytes > record.size) throw damaged(path, `${name} reaches past the end of its storage`);
  if (4 * count > MAX_READ_BYTES) throw new PretrainError(`${name} in ${path} is past the limit of 2 GiB.`);

  const read = (): Float32Array => {
    const values = toFloat32(record.read(offset * bytes, span * bytes), storage.type, `${name} in ${path}`);
    const inOrder = rowMajorStrides(shape).every((stride, axis) => shape[axis] === 1 || stride === strides[axis]);
    return inOrder ? values : gather(values, shape, strides);
  };
  return { name, shape, read };
}

function isAxes(value: unknown): value is number[] {
  return Array.isArray(value) && value.length <= 64 && value.every(isCount);
}

export function rowMajorStrides(shape: readonly number[]): number[] {
  return shape.map((_, axis) => elementCount(shape.slice(axis + 1)));
}

function gather(values: Float32Array, shape: number[], strides: number[]): Float32Array {
  return new Float32Array(elementCount(shape)).map((_, i) => {
    let source = 0;
    for (let axis = shape.length - 1, rest = i; axis >= 0; rest = Math.floor(rest / shape[axis--])) {
      source += (rest % shape[axis]) * strides[axis];
    }
    return values[source];
  });
}
