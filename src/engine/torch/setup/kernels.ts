// The optional CPU kernels of native/kernels: building them, and choosing among them on the machine that will compute.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '../../../support/errors.js';
import type { Monitor } from '../../../support/events.js';
import { writeAtomically } from '../../../support/files.js';
import { buildModule, type Module, moduleFolder } from './build.js';
import { SetupError } from './error.js';
import type { Libtorch } from './libtorch.js';

export interface Kernels {
  library: string;
  /** "AVX-512" */
  title: string;
}

/** Best first. All are built, since one cache may serve a cluster of unlike machines. */
const INSTRUCTION_SETS = [
  { name: 'avx512', title: 'AVX-512', features: ['avx512f', 'avx512dq', 'fma'] },
  { name: 'avx2', title: 'AVX2', features: ['avx2', 'fma'] },
];
const CAN_BUILD = process.platform === 'linux' && process.arch === 'x64';
const VARIABLE = 'HUBERT_PRETRAIN_KERNELS';

function kernelsModule(): Module {
  const operators = { source: 'kernels/operators.cc', flags: ['-O0'] };
  const libraries = INSTRUCTION_SETS.map(({ name, features }) => {
    const flags = ['-O2', '-ffp-contract=fast', '-fno-math-errno', ...features.map((feature) => `-m${feature}`)];
    const units = ['product', 'attention', 'norm', 'pointwise'].map((unit) => ({
      source: `kernels/${unit}.cc`,
      flags,
    }));
    return [`${name}.so`, [operators, ...units]];
  });
  return {
    name: 'kernels',
    title: 'the CPU kernels',
    sources: /^kernels\/.*\.(cc|h)$/,
    libraries: Object.fromEntries(libraries),
    links: ['-ltorch_cpu', '-lc10', '-Wl,--no-undefined'],
  };
}

/** The module's folder, and the file that says why it could not be built, so that not every run tries again. */
function pathsOf(libtorch: Libtorch, cache: string): { folder: string; failure: string } {
  const folder = moduleFolder(kernelsModule(), libtorch, cache);
  return { folder, failure: `${folder}.failed` };
}

export function kernelsAreSettled(libtorch: Libtorch, cache: string): boolean {
  return !CAN_BUILD || Object.values(pathsOf(libtorch, cache)).some(existsSync);
}

/** Call it under the cache's lock. A failure is noted, not thrown. */
export async function ensureKernels(libtorch: Libtorch, cache: string, monitor: Monitor): Promise<void> {
  const { folder, failure } = pathsOf(libtorch, cache);
  if (!CAN_BUILD || existsSync(folder)) return;
  try {
    await buildModule(kernelsModule(), libtorch, cache, monitor);
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    writeAtomically(failure, error.message);
  }
}

/** Undefined, with a notice unless the user asked for it, where ATen alone must compute. */
export function chooseKernels(libtorch: Libtorch, cache: string, monitor: Monitor): Kernels | undefined {
  const asked = process.env[VARIABLE] || undefined;
  if (asked === 'aten') return undefined;
  const features = CAN_BUILD ? processorFeatures() : [];
  const usable = INSTRUCTION_SETS.filter((set) => set.features.every((feature) => features.includes(feature)));
  const chosen = asked ? usable.find(({ name }) => name === asked) : usable.at(0);
  if (asked && !chosen) {
    const names = [...usable.map(({ name }) => name), 'aten'].join(', ');
    throw new UsageError(`${VARIABLE} is ${asked}. On this machine it can be: ${names}. Or leave it unset.`);
  }

  const { folder, failure } = pathsOf(libtorch, cache);
  if (chosen && existsSync(folder)) return { library: join(folder, `${chosen.name}.so`), title: chosen.title };
  const reason = chosen
    ? `${readFileSync(failure, 'utf8')} \`hubert-pretrain setup\` tries again.`
    : 'The faster ones need Linux and an x86 processor with AVX2.';
  monitor.report({
    type: chosen ? 'warning' : 'note',
    message: `Computing with libtorch's own CPU kernels. ${reason}`,
  });
  return undefined;
}

function processorFeatures(): string[] {
  const text = existsSync('/proc/cpuinfo') ? readFileSync('/proc/cpuinfo', 'latin1') : '';
  return /^flags\s*:(.*)$/m.exec(text)?.[1].split(' ') ?? [];
}
