import { defineConfig } from 'vitest/config';
import { skipReasons } from './test/support/skip-reasons.js';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts'],
    setupFiles: ['test/support/setup.ts'],
    reporters: [skipReasons, 'default'],
    // Native libraries need processes of their own, and the limits are for hangs, not for speed.
    pool: 'forks',
    maxWorkers: 2,
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
