import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { ensureInstallation } from '../../src/engine/torch/setup/installation.js';
import { needs, recorder, scratch } from '../support/helpers.js';

afterEach(() => vi.unstubAllEnvs());

test('kernels that cannot be built give way to ATen with a warning, and only setup tries again', async (context) => {
  vi.stubEnv('HUBERT_PRETRAIN_KERNELS', '');
  const working = await ensureInstallation({}, recorder());
  needs(context, working.kernels, 'Linux and an x86 processor with AVX2');
  const [cacheDir, binding] = [scratch(), dirname(working.addon)];
  cpSync(binding, join(cacheDir, relative(working.cache, binding)), { recursive: true });
  const [compiler, calls] = [join(cacheDir, 'compiler'), join(cacheDir, 'calls')];
  writeFileSync(compiler, `#!/bin/sh\necho >> '${calls}'\necho 'error: no such flag'\nexit 1\n`, { mode: 0o755 });
  vi.stubEnv('CXX', compiler);

  const callsAfter = async (remember) => {
    const monitor = recorder();
    const { kernels } = await ensureInstallation({ cacheDir, libtorch: working.libtorch.root, remember }, monitor);
    expect(kernels).toBeUndefined();
    expect(monitor.messages('warning')).toEqual([expect.stringMatching(/own CPU kernels.*no such flag.*setup/)]);
    return readFileSync(calls).length;
  };
  const first = await callsAfter(false);
  expect(await callsAfter(false)).toBe(first);
  expect(await callsAfter(true)).toBeGreaterThan(first);
  expect(readdirSync(join(cacheDir, 'modules'))).toHaveLength(2);
});

test('HUBERT_PRETRAIN_KERNELS turns the kernels off quietly, and refuses what the machine lacks', async () => {
  const monitor = recorder();
  vi.stubEnv('HUBERT_PRETRAIN_KERNELS', 'aten');
  expect((await ensureInstallation({}, monitor)).kernels).toBeUndefined();
  expect(monitor.events).toEqual([]);
  vi.stubEnv('HUBERT_PRETRAIN_KERNELS', 'mmx');
  await expect(ensureInstallation({}, monitor)).rejects.toThrow(/HUBERT_PRETRAIN_KERNELS is mmx.*aten/);
});
