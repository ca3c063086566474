// Installing libtorch into the cache folder with the user's own package client, and so their mirrors and proxies.
import { statfsSync } from 'node:fs';
import { join } from 'node:path';
import { type Monitor, stopIfAsked } from '../../../support/events.js';
import { writeFolderAtomically } from '../../../support/files.js';
import { formatBytes } from '../../../support/format.js';
import { findProgram, runProgram } from '../../../support/programs.js';
import { CUDA_BUILDS, type CudaBuild } from './cuda-builds.js';
import { programFailure, SetupError } from './error.js';
import { type Libtorch, libtorchIn, TESTED_VERSIONS } from './libtorch.js';

const CPU_VERSION = '2.10';

interface Installer {
  folder: string;
  description: string;
  bytes: number;
  program: string;
  args(target: string): string[];
}

export async function downloadLibtorch(
  build: CudaBuild | undefined,
  cache: string,
  monitor: Monitor,
): Promise<Libtorch> {
  const installer = (build ? undefined : fromConda()) ?? (await fromPip(build ?? CUDA_BUILDS[1]));
  if (!installer) {
    throw new SetupError(
      `libtorch is not installed, and ${build ? 'pip is not' : 'none of micromamba, mamba, conda and pip is'} on PATH ` +
        `to install it with. Install ${build ? 'Python with pip' : 'one of them'}, ` +
        `or name a copy of libtorch (${TESTED_VERSIONS}) with --libtorch.`,
    );
  }
  const folder = join(cache, 'libtorch', installer.folder);
  return libtorchIn(join(folder, 'files')) ?? (await install(installer, folder, cache, monitor));
}

async function install(installer: Installer, folder: string, cache: string, monitor: Monitor): Promise<Libtorch> {
  const { bavail, bsize } = statfsSync(cache);
  if (bavail * bsize < installer.bytes) {
    throw new SetupError(
      `libtorch needs ${formatBytes(installer.bytes)}, and ${cache} has ${formatBytes(bavail * bsize)} free. ` +
        'Free some space, or choose another folder with --cache-dir.',
    );
  }
  const message = `Installing ${installer.description} (about ${formatBytes(installer.bytes)}) into ${folder}. This happens once.`;
  monitor.report({ type: 'note', message });

  let seconds = 0;
  const progress = { type: 'progress', task: 'Installing libtorch', unit: 's' } as const;
  const ticker = setInterval(() => monitor.report({ ...progress, done: ++seconds }), 1000);
  try {
    // The libraries find each other by relative paths, so the folder can be renamed once it is whole.
    await writeFolderAtomically(folder, async (temporary) => {
      const target = join(temporary, 'files');
      const { ok, output } = await runProgram(installer.program, installer.args(target), { signal: monitor.signal });
      await stopIfAsked(monitor);
      if (ok && libtorchIn(target)) return;
      const remedy = 'Check the network and run the same command again, or name a copy of libtorch with --libtorch.';
      throw programFailure(`Installing ${installer.description}`, output, cache, remedy);
    });
  } finally {
    clearInterval(ticker);
  }
  monitor.report({ ...progress, done: seconds, total: seconds });
  return libtorchIn(join(folder, 'files')) as Libtorch;
}

function fromConda(): Installer | undefined {
  const program = findProgram('micromamba', process.env.MAMBA_EXE, 'mamba', 'conda', process.env.CONDA_EXE);
  const variant = process.arch === 'x64' ? 'cpu_mkl*' : 'cpu_generic*';
  const spec = `libtorch=${CPU_VERSION}.*=${variant}`;
  if (!program) return undefined;
  return {
    folder: `${CPU_VERSION}-cpu-${process.platform}-${process.arch}`,
    description: `libtorch ${CPU_VERSION} for the CPU from conda-forge`,
    bytes: 1.3e9,
    program,
    args: (target) => ['create', '--yes', '--prefix', target, '--override-channels', '-c', 'conda-forge', spec],
  };
}

async function fromPip({ torch }: CudaBuild): Promise<Installer | undefined> {
  const program = findProgram('python3', 'python');
  if (!program || !(await runProgram(program, ['-m', 'pip', '--version'])).ok) return undefined;
  return {
    folder: `${torch}-wheel-${process.platform}-${process.arch}`,
    description: `torch ${torch} from PyPI`,
    bytes: process.platform === 'linux' ? 7e9 : 0.6e9,
    program,
    args: (target) => ['-m', 'pip', 'install', '--no-compile', '--target', target, `torch==${torch}.*`],
  };
}
