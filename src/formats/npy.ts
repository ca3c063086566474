// NumPy's .npy, version 1: a header that is a Python dictionary, then the values.

const MAGIC = Buffer.from('\x93NUMPY\x01\x00', 'latin1');
const ALIGNMENT = 64;

/** What goes before the bytes of a float32 matrix in row order. */
export function npyHeader(rows: number, columns: number): Buffer {
  const text = `{'descr': '<f4', 'fortran_order': False, 'shape': (${rows}, ${columns}), }`;
  const start = MAGIC.length + 2;
  const header = Buffer.alloc(ALIGNMENT * Math.ceil((start + text.length + 1) / ALIGNMENT), ' ');
  MAGIC.copy(header);
  header.writeUInt16LE(header.length - start, MAGIC.length);
  header.write(text, start);
  header.write('\n', header.length - 1);
  return header;
}
