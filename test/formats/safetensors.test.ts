import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { openSafetensors, writeSafetensors } from '../../src/formats/safetensors.js';
import { PretrainError } from '../../src/support/errors.js';
import { scratch } from '../support/helpers.js';

const path = join(scratch(), 'file.safetensors');

function readAll() {
  const file = openSafetensors(path);
  try {
    return [...file.tensors.values()].map(({ name, shape, read }) => ({ name, shape, values: read() }));
  } finally {
    file.close();
  }
}

function writeRaw(header: object, data: Uint8Array) {
  const json = Buffer.from(JSON.stringify(header));
  writeFileSync(path, Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(json.length)).buffer), json, data]));
}

const SAMPLE = [
  { name: 'a.weight', shape: [2, 2], values: Float32Array.of(1, -2, 3.5, 4) },
  { name: 'a.bias', shape: [3], values: Float32Array.of(7, 8, 9) },
];
const write = (tensors: typeof SAMPLE, metadata?: Record<string, string>) =>
  writeSafetensors(
    path,
    tensors.map(({ name, shape, values }) => ({ name, shape, read: () => values })),
    metadata,
  );

test('tensors and metadata come back as they were written', () => {
  const tensor = fc.array(fc.nat(4), { maxLength: 3 }).chain((shape) => {
    const length = shape.reduce((a, b) => a * b, 1);
    return fc.tuple(
      fc.constant(shape),
      fc.string({ unit: 'grapheme' }),
      fc.float32Array({ minLength: length, maxLength: length }),
    );
  });
  fc.assert(
    fc.property(fc.array(tensor, { maxLength: 4 }), fc.string({ unit: 'grapheme' }), (drawn, note) => {
      const tensors = drawn.map(([shape, name, values], i) => ({ name: `t${i}.${name}`, shape, values }));
      write(tensors, { note });
      expect(readAll()).toEqual(tensors);
      const file = openSafetensors(path);
      file.close();
      expect(file.metadata.note).toBe(note);
    }),
    { numRuns: 25 },
  );
});

test('a file cut at any byte is refused', () => {
  write(SAMPLE);
  const whole = readFileSync(path);
  for (let length = 0; length < whole.length; length++) {
    writeFileSync(path, whole.subarray(0, length));
    expect(() => openSafetensors(path)).toThrow(/file\.safetensors is damaged/);
  }
});

test('no changed byte gives other tensors in silence', () => {
  write(SAMPLE);
  const whole = readFileSync(path);
  for (let i = 0; i < whole.length; i++) {
    writeFileSync(path, whole.with(i, whole[i] ^ 1));
    let found: unknown = SAMPLE;
    try {
      found = readAll();
    } catch (error) {
      expect(error).toBeInstanceOf(PretrainError);
    }
    expect(found, `byte ${i}`).toEqual(SAMPLE);
  }
});

test.each([
  [{ shape: [1e9, 1e3], data_offsets: [0, 8] }, /gives x 8 bytes, and F32 \[1000000000,1000\] takes/],
  [{ shape: [1e9], data_offsets: [0, 4e9] }, /cut short, with 8 bytes of tensors/],
  [{ shape: [1], data_offsets: [4, 8] }, /gap or an overlap before x/],
  [{ shape: [1], data_offsets: [0, 4] }, /too long/],
  [{ shape: [-2], data_offsets: [8, 0] }, /no known type, shape or place/],
  [{ dtype: 'I32', shape: [2], data_offsets: [0, 8] }, /x in .* has the type I32/],
])('a header that lies is named: %j', (entry, message) => {
  writeRaw({ x: { dtype: 'F32', ...entry } }, new Uint8Array(8));
  expect(readAll).toThrow(message);
});

test('16-bit floats are widened exactly', () => {
  const entry = (dtype: string, start: number) => ({ dtype, shape: [3], data_offsets: [start, start + 6] });
  const bits = Uint16Array.of(0xc100, 0x0001, 0x7bff, 0xc020, 0x3f81, 0x7f80);
  writeRaw({ half: entry('F16', 0), brain: entry('BF16', 6) }, new Uint8Array(bits.buffer));
  expect(readAll().map(({ values }) => [...values])).toEqual([
    [-2.5, 2 ** -24, 65504],
    [-2.5, 1 + 2 ** -7, Number.POSITIVE_INFINITY],
  ]);
});

test('a write that fails leaves the old file, and nothing else', () => {
  write(SAMPLE);
  expect(() => write([{ ...SAMPLE[0], shape: [5] }])).toThrow(/does not fill/);
  expect(readAll()).toEqual(SAMPLE);
  expect(readdirSync(join(path, '..'))).toEqual(['file.safetensors']);
});
