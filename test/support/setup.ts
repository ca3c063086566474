// Runs before each test file. Files share a process, so each must leave it as it found it.
import fc from 'fast-check';
import { afterAll, expect, vi } from 'vitest';
import { removeScratch } from './helpers.js';

fc.configureGlobal({ seed: 1337 });

// This process has read it. Each Node that it starts would take 50 ms to do so, and none of them downloads anything.
delete process.env.NODE_EXTRA_CA_CERTS;

// The same verdict as Vitest's own, which takes seconds over a model's weights.
expect.addEqualityTesters([
  (a, b) =>
    a instanceof Float32Array && b instanceof Float32Array
      ? a.length === b.length && a.every((value, i) => Object.is(value, b[i]))
      : undefined,
]);

afterAll(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
  removeScratch();
});
