import type { Context } from '../../src/engine/context.js';
import { type EngineOptions, openEngine } from '../../src/engine/open.js';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { recorder } from './helpers.js';

export const testEngine = (options: EngineOptions = {}) => openEngine({ engine: 'torch', device: 'cpu', ...options });

export async function testContext() {
  return { ...recorder(), engine: await testEngine(), ranks: SINGLE_RANK } satisfies Context;
}

/** tfjs runs on its native binding where that can be resolved (see .ci/install-tfjs-node), else on WebAssembly. */
export const ENGINES = [
  { name: 'torch', open: testEngine },
  { name: 'tfjs', open: (options: EngineOptions = {}) => testEngine({ ...options, engine: 'tfjs' }) },
];
