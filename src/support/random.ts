import { createHash } from 'node:crypto';

type Key = number | string;

/**
 * Random numbers that depend only on what they are for: `new Random(seed, 'mask', position)`.
 * Nothing carries a generator's state, so no result depends on ranks, workers or where a run was resumed.
 *
 * The generator is xoshiro128** (Blackman and Vigna), seeded by SHA-256 of the keys. Stored runs depend on its
 * exact sequence, which is why it is not left to a dependency.
 */
export class Random {
  private readonly state = new Int32Array(4);

  constructor(...keys: Key[]) {
    const digest = createHash('sha256').update(JSON.stringify(keys)).digest();
    for (let i = 0; i < 4; i++) this.state[i] = digest.readInt32LE(4 * i);
  }

  uint32(): number {
    const s = this.state;
    const result = Math.imul(rotateLeft(Math.imul(s[1], 5), 7), 9);
    const shifted = s[1] << 9;
    s[2] ^= s[0];
    s[3] ^= s[1];
    s[1] ^= s[2];
    s[0] ^= s[3];
    s[2] ^= shifted;
    s[3] = rotateLeft(s[3], 11);
    return result >>> 0;
  }

  /** Uniform on [0, 1). */
  uniform(): number {
    return ((this.uint32() >>> 5) * 2 ** 26 + (this.uint32() >>> 6)) / 2 ** 53;
  }

  /** Uniform on 0 … bound − 1. */
  below(bound: number): number {
    return Math.floor(this.uniform() * bound);
  }

  /** Fills `values` with normal draws of mean 0, by Marsaglia's polar method. */
  fillNormal(values: Float32Array, deviation = 1): Float32Array {
    for (let i = 0; i < values.length; ) {
      const x = (this.uint32() | 0) / 2 ** 31;
      const y = (this.uint32() | 0) / 2 ** 31;
      const radius = x * x + y * y;
      if (radius >= 1 || radius === 0) continue;
      const scale = deviation * Math.sqrt((-2 * Math.log(radius)) / radius);
      values[i++] = x * scale;
      if (i < values.length) values[i++] = y * scale;
    }
    return values;
  }

  fillUniform(values: Float32Array, low: number, high: number): Float32Array {
    for (let i = 0; i < values.length; i++) values[i] = low + ((high - low) * (this.uint32() >>> 8)) / 2 ** 24;
    return values;
  }

  /** Shuffles in place. With `count`, only the first `count` places are drawn: a sample without replacement. */
  shuffle<T extends { length: number; [index: number]: unknown }>(items: T, count = items.length): T {
    for (let i = 0; i < Math.min(count, items.length - 1); i++) {
      const j = i + this.below(items.length - i);
      const item = items[i];
      items[i] = items[j];
      items[j] = item;
    }
    return items;
  }
}

function rotateLeft(value: number, bits: number): number {
  return (value << bits) | (value >>> (32 - bits));
}
