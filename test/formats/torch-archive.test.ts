import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { fieldsOf, PickleError, unpickle } from '../../src/formats/pickle.js';
import { openTorchArchive } from '../../src/formats/torch-archive.js';
import { writeStateDict } from '../../src/formats/torch-writer.js';
import { PretrainError } from '../../src/support/errors.js';
import { readArrays } from '../support/arrays.js';
import { fixture, scratch } from '../support/helpers.js';

const { views } = readArrays('foreign/expected.json');
const copy = join(scratch(), 'copy.pt');

async function readAll(path: string) {
  const archive = await openTorchArchive(path);
  try {
    const fields = fieldsOf(archive.root);
    const tensors = archive.tensorsOf(fields.get('state_dict') ?? archive.root);
    return { fields, tensors: Object.fromEntries(tensors.map((t) => [t.name, { shape: t.shape, values: t.read() }])) };
  } finally {
    archive.close();
  }
}

describe.each(['views.pt', 'views-legacy.pt', 'views-protocol-5.pt'])('%s', (name) => {
  const path = fixture(`foreign/${name}`);
  const whole = readFileSync(path);

  test("gives PyTorch's values for every type and layout", async () => {
    const { fields, tensors } = await readAll(path);
    expect(tensors).toEqual(views);
    const extras = { negative: -70000, wide: -(2 ** 40), huge: 2 ** 100, text: 'naïve', rate: 0.25 };
    expect(Object.fromEntries(fields)).toMatchObject(extras);
  });

  test('is refused when cut short', async () => {
    for (let length = 0; length < whole.length; length += 41) {
      writeFileSync(copy, whole.subarray(0, length));
      await expect(readAll(copy)).rejects.toThrow(/copy\.pt is damaged/);
    }
  });

  test('fails only with a message when any byte is changed', async () => {
    await fc.assert(
      fc.asyncProperty(fc.nat(whole.length - 1), fc.nat(255), async (position, byte) => {
        writeFileSync(copy, whole.with(position, byte));
        await readAll(copy).catch((error) => expect(error).toBeInstanceOf(PretrainError));
      }),
      { numRuns: 150 },
    );
  });
});

test('any bytes are either a pickle or a PickleError', () => {
  const opcodes = fc.constantFrom(...Buffer.from('(012qhNKtRbQ)]}aesu.c\n\x00\x01\x85\x86\x81\x93\x94\x8c', 'latin1'));
  fc.assert(
    fc.property(fc.array(fc.oneof({ arbitrary: opcodes, weight: 9 }, fc.nat(255)), { maxLength: 30 }), (bytes) => {
      try {
        expect(unpickle(Buffer.from(bytes)).end).toBeLessThanOrEqual(bytes.length);
      } catch (error) {
        expect(error).toBeInstanceOf(PickleError);
      }
    }),
    { numRuns: 2000 },
  );
});

test('what we write is read back, and a changed value is found', async () => {
  const values = Float32Array.of(1.25, 2, 3, 4, 5, 6);
  writeStateDict(copy, [{ name: 'é.weight', shape: [2, 3], read: () => values }], {});
  expect((await readAll(copy)).tensors).toEqual({ 'é.weight': { shape: [2, 3], values } });
  const bytes = readFileSync(copy);
  const position = bytes.indexOf(Buffer.from(values.buffer));
  expect(position % 64).toBe(0);
  writeFileSync(copy, bytes.with(position, 1));
  await expect(readAll(copy)).rejects.toThrow(/does not match its checksum/);
});
