// From the kernels' source to something that launches them: by NVRTC for a card, or through the host's stand-in.
import { createHash } from 'node:crypto';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { writeAtomically } from '../../../../support/files.js';
import { packagePath } from '../../../../support/package.js';
import type { Precision } from '../../../engine.js';
import type { Aten } from '../../aten.js';
import type { Installation } from '../../setup/installation.js';
import type { Libtorch } from '../../setup/libtorch.js';
import { type Launch, launcherOf } from './launcher.js';

const SOURCES = packagePath('native/kernels/cuda');
const DRIVER = 'libcuda.so.1';

export interface Nvrtc {
  library: string;
  /** NVRTC opens this by its name alone, and so finds it only if it is loaded already. */
  builtins: string;
}

/** The 16-bit type to build for. Float32 needs neither, and takes the one that every card has. */
function narrowType(precision: Precision): 'bf16' | 'fp16' {
  return precision === 'bf16' ? 'bf16' : 'fp16';
}

function nvrtcIn(folder: string, cuda: number | undefined): Nvrtc | undefined {
  const names = existsSync(folder) ? readdirSync(folder).sort() : [];
  const [library, builtins] = ['libnvrtc', 'libnvrtc-builtins'].map((stem) =>
    // The official archive puts a hash in some names.
    names.find((name) => new RegExp(`^${stem}(-[0-9a-f]+)?\\.so\\.${cuda}(\\.|$)`).test(name)),
  );
  return library && builtins ? { library: join(folder, library), builtins: join(folder, builtins) } : undefined;
}

/** Beside libtorch, in NVIDIA's wheels for CUDA 13 or 12, or in a toolkit. */
export function findNvrtc({ root, libraries, cuda }: Libtorch): Nvrtc {
  const wheels = [`cu${cuda}`, 'cuda_nvrtc'].map((name) => join(root, '..', 'nvidia', name, 'lib'));
  const folders = [libraries, ...wheels, join(process.env.CUDA_HOME ?? '/usr/local/cuda', 'lib64')];
  const found = folders.map((folder) => nvrtcIn(folder, cuda)).find(Boolean);
  if (found) return found;
  throw new Error(`NVRTC ${cuda} is in none of ${folders.join(', ')}. Name a CUDA toolkit in CUDA_HOME.`);
}

/** Writes the machine code for an architecture such as 90 to the file `output`. */
export function compile(
  aten: Aten,
  nvrtc: Nvrtc,
  architecture: number,
  precision: Precision,
  output: string,
  more: string[] = [],
): void {
  aten.addon.loadLibrary(nvrtc.builtins);
  const source = `#define BFLOAT16 ${Number(narrowType(precision) === 'bf16')}\n#include "kernels.cu"\n`;
  const options = [
    `--gpu-architecture=sm_${architecture}`,
    '--std=c++17',
    '--device-as-default-execution-space',
    `--include-path=${SOURCES}`,
    ...more,
  ];
  aten.query('hubert_cuda::compile', nvrtc.library, source, options, output);
}

/** `driver` is for tests, which have no card. */
export function loadOnCard(aten: Aten, installation: Installation, precision: Precision, driver = DRIVER): Launch {
  const nvrtc = findNvrtc(installation.libtorch);
  const architecture = Number(aten.query('hubert_cuda::architecture', driver, aten.deviceIndex));
  const load = (code: string): Launch => launcherOf(aten, driver, code);

  // The name of the builtins has NVRTC's minor version, and the size tells its patches apart.
  const hash = createHash('sha256').update(`${basename(nvrtc.builtins)} ${statSync(nvrtc.library).size}`);
  for (const name of readdirSync(SOURCES).sort()) hash.update(readFileSync(join(SOURCES, name)));
  const name = `sm_${architecture}-${narrowType(precision)}-${hash.digest('hex').slice(0, 12)}.cubin`;
  const cached = join(installation.cache, 'cuda', name);
  if (existsSync(cached)) return load(cached);

  const scratch = mkdtempSync(join(tmpdir(), 'hubert-pretrain-'));
  try {
    const code = join(scratch, name);
    try {
      compile(aten, nvrtc, architecture, precision, code);
    } catch (error) {
      // A card that is newer than this NVRTC runs the code of the first of its generation.
      if (architecture % 10 === 0) throw error;
      compile(aten, nvrtc, architecture - (architecture % 10), precision, code);
    }
    try {
      writeAtomically(cached, readFileSync(code));
    } catch {
      // A cluster's nodes may not write to the cache. They compile at each start.
    }
    return load(code);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

export function loadStandIn(aten: Aten, folder: string, precision: Precision): Launch {
  return launcherOf(aten, join(folder, `${narrowType(precision)}.so`), '');
}
