// Compiling the CUDA kernels, which needs NVRTC but no card. .ci/install-extras gives these tests what they need.
// @own-process, since the launcher keeps the code that it has loaded.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { compile, findNvrtc, loadOnCard } from '../../src/engine/torch/kernels/cuda/load.js';
import { ensureInstallation } from '../../src/engine/torch/setup/installation.js';
import { packagePath } from '../../src/support/package.js';
import { testEngine } from '../support/engines.js';
import { needs, recorder, scratch } from '../support/helpers.js';

/** A folder that pip has filled with torch's CUDA wheel or with NVRTC's, for each major version. */
const wheels = (cuda) => process.env[`CUDA_${cuda}_WHEELS`];
const libtorchFor = (cuda) => ({ root: join(wheels(cuda), 'torch'), libraries: join(wheels(cuda), 'torch/lib'), cuda });
const STRICT = ['warn-on-spills', 'warn-on-local-memory-usage', 'warning-as-error'].map(
  (w) => `--ptxas-options=--${w}`,
);
const KERNELS = [...readFileSync(packagePath('native/kernels/cuda/kernels.cu'), 'utf8').matchAll(/^KERNEL\((\w+)/gm)];

beforeEach((context) => {
  needs(context, wheels(12) && wheels(13), 'NVRTC, in CUDA_12_WHEELS and CUDA_13_WHEELS');
  vi.stubEnv('HUBERT_PRETRAIN_KERNELS', 'cuda-host');
});

/** .ci/release adds these to the oldest card and the commonest. */
const OTHER_CARDS = [
  [13, 75, 'fp16'],
  [12, 90, 'bf16'],
  [13, 120, 'fp16'],
  ...[80, 86, 89, 100, 120].map((architecture) => [13, architecture, 'bf16']),
];

test.each([[12, 70, 'fp16'], [13, 90, 'bf16'], ...(process.env.EVERY_CARD ? OTHER_CARDS : [])])(
  'NVRTC %i compiles every kernel for sm_%i in %s, with no spills',
  async (cuda, architecture, precision) => {
    const [{ aten }, output] = [await testEngine(), join(scratch(), 'code')];
    compile(aten, findNvrtc(libtorchFor(cuda)), architecture, precision, output, STRICT);
    const code = readFileSync(output, 'latin1');
    for (const [, name] of KERNELS) expect(code).toContain(`.text.run${name}\0`);
  },
);

test('those options do refuse a kernel that needs local memory', async () => {
  const [{ aten }, { library, builtins }] = [await testEngine(), findNvrtc(libtorchFor(13))];
  aten.addon.loadLibrary(builtins);
  const source = '__global__ void f(int* x) { int a[999]; for (int i = 0; i < 999; i++) a[x[i]] = i; *x = a[*x]; }';
  const run = (options) =>
    aten.query('hubert_cuda::compile', library, source, ['-arch=sm_90', ...options], join(scratch(), 'code'));
  run([]);
  expect(() => run(STRICT)).toThrow(/local memory/i);
});

test("a card's code is compiled once, and then found in the cache", async () => {
  const [{ aten, info }, installation, cache] = [
    await testEngine(),
    await ensureInstallation({}, recorder()),
    scratch(),
  ];
  const driver = join(installation.kernels.standIn, 'bf16.so');
  const load = () => {
    loadOnCard(aten, { ...installation, cache, libtorch: libtorchFor(13) }, 'bf16', driver);
    return readdirSync(join(cache, 'cuda')).map((name) => [name, statSync(join(cache, 'cuda', name)).ino]);
  };
  expect(info.hardware).toMatch(/host-built CUDA kernels/);
  const first = load();
  expect(first).toEqual([[expect.stringMatching(/^sm_90-bf16-\w+\.cubin$/), expect.any(Number)]]);
  expect(load()).toEqual(first);
});
