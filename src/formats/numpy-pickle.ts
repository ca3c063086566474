// NumPy's arrays within a pickle: as pickle itself stores them, and as joblib does, with their bytes between opcodes.
import { isCount } from '../support/json.js';
import { elementCount } from '../support/shapes.js';
import type { NumpyArray } from './npy.js';
import { Call, fieldsOf, PickleError, unpickle } from './pickle.js';

/** joblib once lived inside scikit-learn, so only the end of the name is fixed. */
const JOBLIB_ARRAY = 'joblib.numpy_pickle.NumpyArrayWrapper';

/** What a file of pickle.dump or of an uncompressed joblib.dump holds. */
export function unpickleWithArrays(bytes: Buffer): unknown {
  return unpickle(bytes, 0, takeJoblibBytes).value;
}

/** Leaves the bytes of a joblib array as the wrapper's one item. */
function takeJoblibBytes(wrapper: Call, following: Buffer): number {
  if (!wrapper.name.endsWith(JOBLIB_ARRAY)) return 0;
  const fields = fieldsOf(wrapper);
  const [dtype, shape] = [fields.get('dtype'), fields.get('shape')];
  const type = typeOf(dtype);
  // An array of objects, such as the names of features, is a pickle of its own.
  if (type[1] === 'O') return unpickle(following).end;
  const start = typeof fields.get('numpy_array_alignment_bytes') === 'number' ? 1 + following[0] : 0;
  const end = start + itemBytes(dtype) * (isShape(shape) ? elementCount(shape) : Number.NaN);
  if (!(end <= following.length)) throw new PickleError('ends within an array');
  wrapper.items.push(following.subarray(start, end));
  return end;
}

/** Undefined for anything but an array. */
export function arrayOf(value: unknown): NumpyArray | undefined {
  const [dtype, shape, columnMajor, data] = value instanceof Call ? partsOf(value) : [];
  // Protocol 2 has no bytes, and stores them as text to encode.
  const text = data instanceof Call && data.name === '_codecs.encode' ? data.args[0] : undefined;
  const bytes = typeof text === 'string' ? Buffer.from(text, 'latin1') : data;
  if (!isShape(shape) || !(bytes instanceof Uint8Array)) return undefined;
  return { type: typeOf(dtype), shape, columnMajor: columnMajor === true, bytes };
}

function partsOf(call: Call): [dtype?: unknown, shape?: unknown, columnMajor?: unknown, data?: unknown] {
  const { name, args, state, items } = call;
  if (name.endsWith(JOBLIB_ARRAY)) {
    const fields = fieldsOf(call);
    return [fields.get('dtype'), fields.get('shape'), fields.get('order') === 'F', items[0]];
  }
  if (name.endsWith('numeric._frombuffer')) return [args[1], args[2], args[3] === 'F', args[0]];
  if (name.endsWith('multiarray._reconstruct') && Array.isArray(state)) return [state[2], state[1], state[3], state[4]];
  return [];
}

/** numpy.dtype is called with "f4", and its state is a version, the byte order, three fields, then a size or -1. */
function typeOf(dtype: unknown): string {
  const [order, code] = dtype instanceof Call && Array.isArray(dtype.state) ? [dtype.state[1], dtype.args[0]] : [];
  return typeof order === 'string' && typeof code === 'string' ? order + code : 'unknown';
}

function itemBytes(dtype: unknown): number {
  const stated = dtype instanceof Call && Array.isArray(dtype.state) ? dtype.state[5] : undefined;
  return isCount(stated) ? stated : Number(/\d+$/.exec(typeOf(dtype))?.[0]);
}

function isShape(value: unknown): value is number[] {
  return Array.isArray(value) && value.every(isCount);
}
