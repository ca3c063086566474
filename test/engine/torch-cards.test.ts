// Which cards have a say, and which builds of libtorch can drive them, on stand-ins for both.
import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { checkHardware } from '../../src/engine/choose.js';
import { ncclObstacle } from '../../src/engine/torch/setup/build.js';
import { buildFor, buildNamed, drivable, obstacleTo } from '../../src/engine/torch/setup/cuda-builds.js';
import { parseGpus, visibleGpus } from '../../src/engine/torch/setup/gpus.js';
import { ensureInstallation } from '../../src/engine/torch/setup/installation.js';
import { libtorchIn } from '../../src/engine/torch/setup/libtorch.js';
import { writeAtomically } from '../../src/support/files.js';
import { recorder, scratch } from '../support/helpers.js';
import { expectRefusal, quickFlags, run, smallCorpus } from '../support/runs.js';

afterEach(() => vi.unstubAllEnvs());

const TABLE = `Quadro P620, 6.1, 570.86, 2048, GPU-bbbb
NVIDIA A100, 8.0, 570.86, 81920, GPU-aaa1
NVIDIA A100, 8.0, 570.86, 81920, GPU-aaa2`;
const listed = parseGpus(TABLE);
const card = (name, capability, driver = 580) => ({ gpus: [{ name, capability, driver, memoryBytes: 0 }] });

function withCards() {
  const bin = scratch();
  fs.writeFileSync(join(bin, 'nvidia-smi'), `#!/bin/sh\necho "${TABLE}"`, { mode: 0o755 });
  return { PATH: `${bin}:${process.env.PATH}`, CUDA_VISIBLE_DEVICES: undefined, CUDA_DEVICE_ORDER: undefined };
}

/** The files by which a build is known. */
function fakeLibtorch(cuda: number, targets: string) {
  const root = join(scratch(), 'libtorch');
  const flags = targets.split(' ').map((target) => `-gencode;arch=compute_${target.split('_')[1]},code=${target}`);
  const version = Object.entries({ MAJOR: 2, MINOR: 11, PATCH: 0 }).map(([k, n]) => `#define TORCH_VERSION_${k} ${n}`);
  writeAtomically(join(root, 'include/torch/headeronly/version.h'), version.join('\n'));
  writeAtomically(join(root, 'include/ATen/cuda/CUDAConfig.h'), `#define NVCC_FLAGS_EXTRA "${flags.join(';')}"`);
  writeAtomically(join(root, 'lib/libc10.so'), '');
  writeAtomically(join(root, 'lib/libc10_cuda.so'), `libcudart.so.${cuda}`);
  return libtorchIn(root);
}

test('CUDA_VISIBLE_DEVICES is read as CUDA reads it', () => {
  const seen = (names, order?) =>
    visibleGpus(listed, { CUDA_VISIBLE_DEVICES: names, CUDA_DEVICE_ORDER: order }).map(({ uuid }) => uuid.slice(4));
  expect(seen(undefined)).toEqual(['aaa1', 'aaa2', 'bbbb']);
  expect(seen('1,0')).toEqual(['aaa2', 'aaa1']);
  expect(seen('1,0', 'PCI_BUS_ID')).toEqual(['aaa1', 'bbbb']);
  expect(seen('GPU-aaa2, GPU-b')).toEqual(['aaa2', 'bbbb']);
  expect(seen('0,-1,1')).toEqual(['aaa1']);
  expect(seen('MIG-cccc')).toEqual(['cccc']);
  for (const names of ['7', 'GPU-aaa', 'cuda:0']) expect(() => seen(names)).toThrow('names no card');
  fc.assert(
    fc.property(fc.shuffledSubarray([0, 1, 2], { minLength: 1 }), fc.infiniteStream(fc.boolean()), (chosen, byUuid) => {
      const names = chosen.map((i) => (byUuid.next().value ? listed[i].uuid : i));
      expect(seen(names.join(), 'PCI_BUS_ID')).toEqual(chosen.map((i) => listed[i].uuid.slice(4)));
    }),
  );
});

test('a card that is hidden or unused has no say in the precision or the build', async () => {
  for (const [name, value] of Object.entries(withCards())) vi.stubEnv(name, value);
  const check = (needs) => checkHardware({ device: 'cuda', precision: 'bf16' }, needs);
  await check({ localRanks: 2 });
  await expect(check({ localRanks: 3 })).rejects.toThrow('P620 has no bf16');
  expect(buildFor({ gpus: drivable(listed) }, 'x64').cuda).toBe(12);

  vi.stubEnv('CUDA_VISIBLE_DEVICES', 'GPU-aaa2');
  await check({ localRanks: 4, launcher: 'srun' });
  await expect(check({ localRanks: 4, launcher: 'torchrun' })).rejects.toThrow(/torchrun has started 4.*only 1 GPU/);
});

test('--gpus beyond the cards is refused before the corpus is read, unless only manifests are asked for', async () => {
  const [exp, env] = [join(scratch(), 'exp'), withCards()];
  const flags = quickFlags(smallCorpus(1), exp, '--gpus', 4);
  expectRefusal(await run(flags, { env }), 2, '--gpus 4 is asked for, but only 3 GPUs can be seen');
  expect(fs.existsSync(exp)).toBe(false);
  expect((await run([...flags, '--stop-after', 'manifest'], { env })).status).toBe(0);
});

test('a build is asked which cards it has code for, since its CUDA version does not say', async () => {
  const cu128 = fakeLibtorch(12, 'sm_75 sm_80 sm_86 sm_90 sm_100 sm_120');
  const cu126 = fakeLibtorch(12, 'sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90');
  const [v100, l40, b200] = [card('V100', 7), card('L40', 8.9), card('B200', 10)];
  expect(obstacleTo(cu128, v100)).toMatch('no code for the V100');
  expect(obstacleTo(cu126, b200)).toMatch('no code for the B200');
  for (const [libtorch, target] of [
    [cu126, v100],
    [cu128, b200],
    [cu126, l40],
    [fakeLibtorch(12, 'sm_80 compute_90'), b200],
  ]) {
    expect(obstacleTo(libtorch, target)).toBeUndefined();
  }
  expect(obstacleTo(fakeLibtorch(12, 'sm_100a'), card('B300', 10.3))).toMatch('no code');
  expect(obstacleTo(fakeLibtorch(13, 'sm_80'), card('A100', 8, 570))).toMatch('needs driver 580');
  await expect(ensureInstallation({ libtorch: cu128.root, cuda: v100 }, recorder())).rejects.toThrow('for the V100');
});

test('cards, drivers and processors for which PyPI has no build are named', () => {
  expect(() => buildFor(card('P100', 6))).toThrow(/P100 has compute capability 6/);
  expect(() => buildFor(card('A100', 8, 470))).toThrow(/driver is version 470/);
  expect(buildFor(card('GH200', 9), 'arm64').torch).toBe('2.11');
  for (const target of [card('GH200', 9, 570), { gpus: [], build: buildNamed('12.8') }]) {
    expect(() => buildFor(target, 'arm64')).toThrow(/no torch with CUDA 12 for arm64.*--libtorch/);
  }
});

test("a libtorch without NCCL's header serves one GPU, and several are told what is missing", async (context) => {
  const [libtorch, bin, cacheDir] = [fakeLibtorch(12, 'sm_80'), scratch(), scratch()];
  for (const name of ['CUDA_HOME', 'NCCL_HOME', 'CPATH', 'CPLUS_INCLUDE_PATH']) vi.stubEnv(name, bin);
  if (!ncclObstacle(libtorch)?.includes('nccl.h')) context.skip('needs a machine without nccl.h');
  // A compiler whose every output is a module that loads, but which fails on NCCL's.
  const script = 'case "$*" in *open.cc*) exit 1;; esac; for word; do [ "$last" = -o ] && : >"$word"; last=$word; done';
  fs.writeFileSync(join(bin, 'cxx'), `#!/bin/sh\n${script}; true`, { mode: 0o755 });
  vi.stubEnv('CXX', join(bin, 'cxx'));
  vi.stubEnv('HUBERT_PRETRAIN_KERNELS', 'aten');
  writeAtomically(join(bin, 'load.cjs'), "require.extensions['.node'] = () => {};");
  vi.stubEnv('NODE_OPTIONS', `--require ${join(bin, 'load.cjs')}`);

  const install = (nccl) =>
    ensureInstallation({ cacheDir, libtorch: libtorch.root, cuda: card('A100', 8), nccl }, recorder());
  expect(await install('if-possible')).toMatchObject({ addon: expect.stringContaining(cacheDir), nccl: undefined });
  await expect(install(true)).rejects.toThrow(/Several GPUs need nccl.h.*NCCL_HOME/);
  for (const name of ['nccl.h', 'cuda_runtime_api.h']) writeAtomically(join(bin, 'include', name), '');
  await expect(install('if-possible')).rejects.toThrow('Compiling the NCCL module failed');
});
