import { readdirSync, readFileSync } from 'node:fs';
import { defineConfig } from 'vitest/config';
import { skipReasons } from './test/support/skip-reasons.js';

/** Most files share a process, and so the loading of src/ and libtorch. These mock a module, or say why they cannot. */
const alone = readdirSync('test', { recursive: true, encoding: 'utf8' })
  .map((file) => `test/${file}`)
  .filter((path) => path.endsWith('.test.ts') && /\bvi\.mock\(|@own-process/.test(readFileSync(path, 'utf8')));

// Native libraries need processes, not threads, and the limits are for hangs, not for speed.
const common = { pool: 'forks', setupFiles: ['test/support/setup.ts'], testTimeout: 300_000, hookTimeout: 300_000 };

export default defineConfig({
  test: {
    globalSetup: ['test/support/global-setup.ts'],
    reporters: [skipReasons, 'default'],
    maxWorkers: 2,
    projects: [
      { test: { ...common, name: 'shared', include: ['test/**/*.test.ts'], exclude: alone, isolate: false } },
      { test: { ...common, name: 'single', include: alone } },
    ],
  },
});
