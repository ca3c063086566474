// A state dict as torch.save writes one, in the subset of pickle that `torch.load(weights_only=True)` accepts.
import { elementCount } from '../support/shapes.js';
import { bytesOf, type LazyTensor } from './tensor-file.js';
import { rowMajorStrides } from './torch-archive.js';
import { writeZip } from './zip.js';

/** `notes` become records beside the pickle, which PyTorch passes over. */
export function writeStateDict(path: string, tensors: readonly LazyTensor[], notes: Record<string, string>): void {
  const texts = Object.entries({ version: '3\n', byteorder: 'little', ...notes });
  writeZip(path, [
    { name: 'archive/data.pkl', read: () => pickleOf(tensors) },
    ...tensors.map(({ read }, key) => ({ name: `archive/data/${key}`, read: () => bytesOf(read()) })),
    ...texts.map(([name, text]) => ({ name: `archive/${name}`, read: () => Buffer.from(text) })),
  ]);
}

// The pickle is built as a string with one character for each byte. Its opcodes are Python's own letters.
const [PROTOCOL_2, FALSE, PERSISTENT_ID] = ['\x80\x02', '\x89', 'Q'];
const uint32 = (value: number): string => Buffer.from(Uint32Array.of(value).buffer).toString('latin1');
const integer = (value: number): string => `J${uint32(value)}`;
const text = (value: string): string => `X${uint32(Buffer.byteLength(value))}${Buffer.from(value).toString('latin1')}`;
const tuple = (items: string[]): string => `(${items.join('')}t`;
const global = (module: string, name: string): string => `c${module}\n${name}\n`;
const call = (callee: string, args: string[]): string => `${callee}${tuple(args)}R`;

function pickleOf(tensors: readonly LazyTensor[]): Buffer {
  const orderedDict = call(global('collections', 'OrderedDict'), []);
  const entries = tensors.map(({ name, shape }, key) => {
    const type = global('torch', 'FloatStorage');
    const storage = tuple([text('storage'), type, text(`${key}`), text('cpu'), integer(elementCount(shape))]);
    const layout = [integer(0), tuple(shape.map(integer)), tuple(rowMajorStrides(shape).map(integer))];
    const args = [storage + PERSISTENT_ID, ...layout, FALSE, orderedDict];
    return text(name) + call(global('torch._utils', '_rebuild_tensor_v2'), args);
  });
  return Buffer.from(`${PROTOCOL_2}${orderedDict}(${entries.join('')}u.`, 'latin1');
}
