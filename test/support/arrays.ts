import { readFileSync } from 'node:fs';
import { fixture } from './helpers.js';

/** A fixture from test/fixtures/make/arrays.py, with each tensor as `{ shape, values }`. */
export function readArrays(name: string) {
  return JSON.parse(readFileSync(fixture(name), 'utf8'), (_key, value) => {
    if (value?.float32 === undefined) return value;
    const bytes = Uint8Array.from(Buffer.from(value.float32, 'base64'));
    return { shape: value.shape, values: new Float32Array(bytes.buffer) };
  });
}
