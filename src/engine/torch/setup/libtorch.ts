// Recognising a copy of libtorch: the official archive, a conda prefix, or the torch package of a Python.
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { findProgram, runProgram } from '../../../support/programs.js';

export interface Libtorch {
  root: string;
  headers: string;
  libraries: string;
  version: string;
  /** CUDA's major version; absent from a CPU build. */
  cuda?: number;
}

const SHARED_LIBRARY = process.platform === 'darwin' ? 'dylib' : 'so';

/** The minor versions of libtorch 2 that the binding has been built and tested against. */
const TESTED = { oldest: 10, newest: 14 };
export const TESTED_VERSIONS = `2.${TESTED.oldest} to 2.${TESTED.newest}`;

export function isTested({ version }: Libtorch): boolean {
  const [major, minor] = version.split('.').map(Number);
  return major === 2 && minor >= TESTED.oldest && minor <= TESTED.newest;
}

export function libtorchIn(folder: string): Libtorch | undefined {
  for (const root of [resolve(folder), resolve(folder, 'torch')]) {
    const core = join(root, 'lib', `libc10.${SHARED_LIBRARY}`);
    if (!existsSync(core)) continue;
    // conda's Python package holds only links into its prefix.
    const libraries = dirname(realpathSync(core));
    for (const headers of [join(dirname(libraries), 'include'), join(root, 'include')]) {
      const version = versionIn(headers);
      if (version) return { root, headers, libraries, version, cuda: cudaVersionIn(libraries) };
    }
  }
  return undefined;
}

/** Found without importing it, which would take seconds. */
export async function libtorchOfPython(): Promise<Libtorch | undefined> {
  const python = findProgram('python3', 'python');
  const script = "import importlib.util; print(importlib.util.find_spec('torch').submodule_search_locations[0])";
  const outcome = python ? await runProgram(python, ['-c', script], { timeout: 30_000 }) : undefined;
  return outcome?.ok ? libtorchIn(outcome.stdout.trim()) : undefined;
}

export function describeLibtorch({ version, cuda }: Libtorch): string {
  return `libtorch ${version}${cuda ? ` for CUDA ${cuda}` : ''}`;
}

function versionIn(headers: string): string | undefined {
  const text = ['torch/headeronly/version.h', 'torch/csrc/api/include/torch/version.h']
    .map((name) => join(headers, name))
    .filter(existsSync)
    .map((path) => readFileSync(path, 'utf8'))
    .join('\n');
  const parts = ['MAJOR', 'MINOR', 'PATCH'].map((part) => text.match(`#define TORCH_VERSION_${part} (\\d+)`)?.[1]);
  return parts.includes(undefined) ? undefined : parts.join('.');
}

function cudaVersionIn(libraries: string): number | undefined {
  const path = join(libraries, 'libc10_cuda.so');
  const runtime = existsSync(path) ? /libcudart[-\w]*\.so\.(\d+)/.exec(readFileSync(path, 'latin1')) : null;
  return runtime ? Number(runtime[1]) : undefined;
}
