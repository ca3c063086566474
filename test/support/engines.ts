import { vi } from 'vitest';
import type { Context } from '../../src/engine/context.js';
import { type EngineOptions, openEngine } from '../../src/engine/open.js';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { recorder } from './helpers.js';

export const testEngine = (options: EngineOptions = {}) => openEngine({ engine: 'torch', device: 'cpu', ...options });

export async function testContext() {
  return { ...recorder(), engine: await testEngine(), ranks: SINGLE_RANK } satisfies Context;
}

/** The torch engine as a GPU runs it: on ATen's operators, with none of our CPU kernels. */
export async function atenEngine(options: EngineOptions = {}) {
  const earlier = process.env.HUBERT_PRETRAIN_KERNELS ?? '';
  process.env.HUBERT_PRETRAIN_KERNELS = 'aten';
  try {
    return await testEngine(options);
  } finally {
    process.env.HUBERT_PRETRAIN_KERNELS = earlier;
  }
}

/** Makes the engine run out of memory on more than so many rows. */
export function failingAbove(engine, rows: number) {
  const attention = engine.selfAttention.bind(engine);
  vi.spyOn(engine, 'selfAttention').mockImplementation((x, ...rest) => {
    // A real allocation, which libtorch refuses.
    if (x.shape[0] > rows) engine.aten.create('empty.memory_format', [2 ** 50], x.dtype);
    return attention(x, ...rest);
  });
  return engine;
}

/**
 * tfjs runs on its native binding where that can be resolved (see .ci/install-tfjs-node), else on WebAssembly.
 * TEST_ENGINE=tfjs leaves out the others.
 */
export const ENGINES = [
  { name: 'torch', open: testEngine },
  { name: 'torch on ATen alone', open: atenEngine },
  { name: 'tfjs', open: (options: EngineOptions = {}) => testEngine({ ...options, engine: 'tfjs' }) },
].filter(({ name }) => name.startsWith(process.env.TEST_ENGINE ?? ''));
