// Compiling native/ against one copy of libtorch, with plain compiler calls: nothing is downloaded.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { type Monitor, stopIfAsked } from '../../../support/events.js';
import { writeFolderAtomically } from '../../../support/files.js';
import { packagePath } from '../../../support/package.js';
import { findProgram, runProgram } from '../../../support/programs.js';
import { programFailure, SetupError } from './error.js';
import type { Libtorch } from './libtorch.js';

const NATIVE = packagePath('native');
const COMMON_FLAGS = ['-std=c++20', '-O1', '-fPIC', '-fvisibility=hidden', '-w'];

/** A shared library, and the flags of each source file that goes into it. */
export interface Module {
  name: string;
  title: string;
  units: { source: string; flags: string[] }[];
  links: string[];
}

export function addonModule(): Module {
  const require = createRequire(import.meta.url);
  const packageFolder = (name: string): string => dirname(require.resolve(`${name}/package.json`));
  const flags = [
    ...['-DNAPI_CPP_EXCEPTIONS', '-DNAPI_VERSION=8'],
    ...['-I', packageFolder('node-addon-api'), '-I', join(packageFolder('node-api-headers'), 'include')],
    ...['-I', join(NATIVE, 'gloo-declarations')],
  ];
  const units = ['collectives.cc', 'addon.cc', 'operators.cc', 'tensors.cc'].map((source) => ({ source, flags }));
  return { name: 'addon.node', title: 'the libtorch binding', units, links: ['torch_cpu', 'c10'] };
}

export function ncclModule({ root, libraries }: Libtorch): Module {
  const wheels = join(root, '..', 'nvidia');
  const folders = [
    ...(existsSync(wheels) ? readdirSync(wheels).map((name) => join(wheels, name, 'include')) : []),
    // NVIDIA's wheels leave out crt/, which Triton's has.
    join(root, '..', 'triton/backends/nvidia/include'),
    join(libraries, '..', 'targets', `${process.arch === 'x64' ? 'x86_64' : 'sbsa'}-linux`, 'include'),
    join(process.env.CUDA_HOME ?? '/usr/local/cuda', 'include'),
  ];
  const flags = folders.filter(existsSync).flatMap((folder) => ['-I', folder]);
  const links = ['torch_cuda', 'c10_cuda', 'torch_cpu', 'c10'];
  return { name: 'nccl.so', title: 'the NCCL module', units: [{ source: 'nccl/open.cc', flags }], links };
}

/** Where a module lies once built. The name changes with libtorch and with any of the module's sources. */
export function modulePath(module: Module, libtorch: Libtorch, cache: string): string {
  const hash = createHash('sha256').update(JSON.stringify([libtorch, COMMON_FLAGS, process.platform, process.arch]));
  const files = readdirSync(NATIVE, { recursive: true, encoding: 'utf8' }).filter((name) => /\.(cc|h)$/.test(name));
  for (const name of files.sort()) hash.update(name).update(readFileSync(join(NATIVE, name)));
  const stem = module.name.split('.')[0];
  return join(cache, 'modules', `${stem}-${libtorch.version}-${hash.digest('hex').slice(0, 12)}`, module.name);
}

export function findCompiler(): string {
  const compiler = process.env.CXX ? findProgram(process.env.CXX) : findProgram('g++', 'c++', 'clang++');
  if (compiler) return compiler;
  if (process.env.CXX) throw new SetupError(`CXX is set to ${process.env.CXX}, which is not a program. Correct it.`);
  const remedy =
    process.platform === 'darwin'
      ? 'Run `xcode-select --install`.'
      : 'Install g++ 11 or later (`apt install g++`, `dnf install gcc-c++` or `module load gcc`), or set CXX.';
  throw new SetupError(`The libtorch engine needs a C++ compiler, and none is on PATH. ${remedy}`);
}

export async function buildModule(module: Module, libtorch: Libtorch, cache: string, monitor: Monitor): Promise<void> {
  const compiler = findCompiler();
  const task = `Compiling ${module.title}`;
  const total = module.units.length + 1;
  let done = 0;
  const compile = async (args: string[]): Promise<void> => {
    monitor.report({ type: 'progress', task, done, total, unit: 'steps' });
    const { ok, output } = await runProgram(compiler, args, { signal: monitor.signal });
    await stopIfAsked(monitor);
    if (!ok) throw programFailure(task, output, cache, 'It needs a C++20 compiler, such as g++ 11 or later: set CXX.');
    done++;
  };

  await writeFolderAtomically(dirname(modulePath(module, libtorch, cache)), async (folder) => {
    const headers = [libtorch.headers, join(libtorch.headers, 'torch/csrc/api/include')].flatMap((path) => [
      '-I',
      path,
    ]);
    const jobs = module.units.map((unit, i) => ({ ...unit, object: join(folder, `${i}.o`) }));
    const queue = jobs.values();
    const lanes = await Promise.allSettled(
      Array.from({ length: Math.min(4, availableParallelism()) }, async () => {
        for (const { source, flags, object } of queue) {
          await compile([...COMMON_FLAGS, ...flags, ...headers, '-c', join(NATIVE, source), '-o', object]);
        }
      }),
    );
    for (const lane of lanes) if (lane.status === 'rejected') throw lane.reason;

    const objects = jobs.map(({ object }) => object);
    await compile([
      ...['-shared', ...objects, '-o', join(folder, module.name)],
      ...['-L', libtorch.libraries, '-Xlinker', '-rpath', '-Xlinker', libtorch.libraries],
      ...module.links.map((name) => `-l${name}`),
      // Node-API's functions come from the process that loads the module.
      ...(process.platform === 'darwin' ? ['-undefined', 'dynamic_lookup'] : []),
    ]);
    for (const object of objects) rmSync(object);
  });
  monitor.report({ type: 'progress', task, done, total, unit: 'steps' });
}
