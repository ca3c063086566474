import type { Reporter, TestModule } from 'vitest/node';

/** Vitest's default reporter counts the skipped tests, but does not say why they were skipped. */
export const skipReasons: Reporter = {
  onTestRunEnd(modules: readonly TestModule[]) {
    for (const test of modules.flatMap((module) => [...module.children.allTests('skipped')])) {
      const result = test.result();
      if (result.state === 'skipped' && result.note) console.log(` ↓ ${test.fullName}: ${result.note}`);
    }
  },
};
