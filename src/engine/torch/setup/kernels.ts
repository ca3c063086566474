// The optional libraries of native/kernels: building them, and choosing among them on the machine that will compute.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '../../../support/errors.js';
import type { Monitor } from '../../../support/events.js';
import { writeAtomically } from '../../../support/files.js';
import { PRECISIONS, type Precision } from '../../engine.js';
import { buildModule, graphModule, type Module, moduleFolder } from './build.js';
import { SetupError } from './error.js';
import type { Libtorch } from './libtorch.js';

export interface Kernels {
  set: 'cpu' | 'cuda';
  /** The library of its operators. */
  library: string;
  /** "AVX-512" */
  title: string;
  precisions: readonly Precision[];
  /** Products in int16 were measured to be faster than in float32. Intel's AVX-512 has no spare port for their sums. */
  prefersInt16?: boolean;
  /** The folder of the host's stand-ins for NVIDIA's driver, if one is to run the CUDA kernels. */
  standIn?: string;
}

export type GraphModule = { library: string } | { problem: string };

/** Best first. All are built, since one cache may serve a cluster of unlike machines. */
const INSTRUCTION_SETS = [
  { name: 'avx512', title: 'AVX-512', features: ['avx512f', 'avx512dq', 'avx512bw', 'fma'], prefersInt16: false },
  { name: 'avx2', title: 'AVX2', features: ['avx2', 'fma'], prefersInt16: true },
];
/** The last has a kernel's loop bodies inlined, which are lambdas. */
const VECTOR_FLAGS = ['-O2', '-ffp-contract=fast', '-fno-math-errno', '--param=max-inline-insns-single=500'];
const CAN_BUILD = process.platform === 'linux' && process.arch === 'x64';
const VARIABLE = 'HUBERT_PRETRAIN_KERNELS';
/** The flags of each stand-in. The second needs libasan in LD_PRELOAD. */
const STAND_INS: Record<string, string[]> = {
  'cuda-host': ['-O2'],
  'cuda-host-asan': ['-g1', '-fsanitize=address,alignment', '-fno-sanitize-recover'],
};

const LAUNCHER: Module = {
  name: 'launcher',
  title: 'the launcher of the CUDA kernels',
  sources: /^kernels\/cuda\/(launcher|products|driver)\./,
  libraries: {
    'launcher.so': ['launcher', 'products'].map((unit) => ({ source: `kernels/cuda/${unit}.cc`, flags: ['-O2'] })),
  },
  links: ['-ltorch_cpu', '-lc10', '-ldl'],
};

function standInModule(name: string): Module {
  const libraries = ['fp16', 'bf16'].map((type, isBfloat) => {
    const flags = [...STAND_INS[name], '-fno-strict-aliasing', '-fno-math-errno', `-DBFLOAT16=${isBfloat}`];
    return [`${type}.so`, [{ source: 'kernels/cuda/stand-in.cc', flags }]];
  });
  return {
    name,
    title: 'the CUDA kernels for the host',
    sources: /^kernels\/cuda\/(?!launcher|products)/,
    libraries: Object.fromEntries(libraries),
    links: STAND_INS[name],
  };
}

function cpuModule(): Module {
  const operators = { source: 'kernels/operators.cc', flags: ['-O0'] };
  const libraries = INSTRUCTION_SETS.map(({ name, features }) => {
    const flags = [...VECTOR_FLAGS, ...features.map((feature) => `-m${feature}`)];
    const units = ['product', 'product-int16', 'attention', 'norm', 'pointwise', 'gated-conv', 'resample'].map(
      (unit) => ({
        source: `kernels/${unit}.cc`,
        flags,
      }),
    );
    return [`${name}.so`, [operators, ...units]];
  });
  return {
    name: 'kernels',
    title: 'the CPU kernels',
    sources: /^kernels\/[^/]*\.(cc|h)$/,
    libraries: Object.fromEntries(libraries),
    links: ['-ltorch_cpu', '-lc10', '-Wl,--no-undefined'],
  };
}

/** A stand-in is built only when it is asked for. */
function modulesFor(libtorch: Libtorch): Module[] {
  const standIns = Object.keys(STAND_INS).filter((name) => name === process.env[VARIABLE]);
  return [
    ...(CAN_BUILD ? [cpuModule()] : []),
    ...(libtorch.cuda || standIns.length > 0 ? [LAUNCHER] : []),
    ...(libtorch.cuda ? [graphModule(libtorch)] : []),
    ...standIns.map(standInModule),
  ];
}

/** The module's folder, and the file that says why it could not be built, so that not every run tries again. */
function pathsOf(module: Module, libtorch: Libtorch, cache: string): { folder: string; failure: string } {
  const folder = moduleFolder(module, libtorch, cache);
  return { folder, failure: `${folder}.failed` };
}

export function kernelsAreSettled(libtorch: Libtorch, cache: string): boolean {
  return modulesFor(libtorch).every((module) => Object.values(pathsOf(module, libtorch, cache)).some(existsSync));
}

/** Call it under the cache's lock. A failure is noted, not thrown. */
export async function ensureKernels(libtorch: Libtorch, cache: string, monitor: Monitor): Promise<void> {
  for (const module of modulesFor(libtorch)) {
    const { folder, failure } = pathsOf(module, libtorch, cache);
    try {
      if (!existsSync(folder)) await buildModule(module, libtorch, cache, monitor);
    } catch (error) {
      if (!(error instanceof SetupError)) throw error;
      writeAtomically(failure, error.message);
    }
  }
}

/** The library that captures CUDA graphs, or why there is none. */
export function findGraphModule(libtorch: Libtorch, cache: string): GraphModule {
  const { folder, failure } = pathsOf(graphModule(libtorch), libtorch, cache);
  if (existsSync(folder)) return { library: join(folder, 'graph.so') };
  return { problem: `${readFileSync(failure, 'utf8')} \`hubert-pretrain setup\` tries again.` };
}

/** Undefined, with a notice unless the user asked for it, where ATen alone must compute. */
export function chooseKernels(
  libtorch: Libtorch,
  cache: string,
  monitor: Monitor,
  onCuda: boolean,
): Kernels | undefined {
  const asked = process.env[VARIABLE] || undefined;
  if (asked === 'aten') return undefined;
  const instead = `Computing with libtorch's own ${onCuda ? 'CUDA' : 'CPU'} kernels.`;
  const built = (module: Module): string | undefined => {
    const { folder, failure } = pathsOf(module, libtorch, cache);
    if (existsSync(folder)) return folder;
    const message = `${instead} ${readFileSync(failure, 'utf8')} \`hubert-pretrain setup\` tries again.`;
    monitor.report({ type: 'warning', message });
    return undefined;
  };

  if (onCuda || (asked && Object.hasOwn(STAND_INS, asked))) {
    const folder = built(LAUNCHER);
    if (!folder) return undefined;
    const library = join(folder, 'launcher.so');
    // On a card, float32 products leave little to gain, and ATen stays the reference. The stand-in tests all three.
    if (onCuda) return { set: 'cuda', library, title: 'fused CUDA', precisions: ['bf16', 'fp16'] };
    const standIn = built(standInModule(asked as string));
    return standIn ? { set: 'cuda', library, title: 'host-built CUDA', precisions: PRECISIONS, standIn } : undefined;
  }

  const features = CAN_BUILD ? processorFeatures() : [];
  const usable = INSTRUCTION_SETS.filter((set) => set.features.every((feature) => features.includes(feature)));
  const chosen = asked ? usable.find(({ name }) => name === asked) : usable.at(0);
  if (asked && !chosen) {
    const names = [...usable.map(({ name }) => name), 'cuda-host', 'aten'].join(', ');
    throw new UsageError(`${VARIABLE} is ${asked}. On this machine it can be: ${names}. Or leave it unset.`);
  }
  if (!chosen) {
    monitor.report({ type: 'note', message: `${instead} The faster ones need Linux and an x86 processor with AVX2.` });
    return undefined;
  }
  const folder = built(cpuModule());
  if (!folder) return undefined;
  const { name, title, prefersInt16 } = chosen;
  return { set: 'cpu', library: join(folder, `${name}.so`), title, precisions: ['fp32'], prefersInt16 };
}

function processorFeatures(): string[] {
  const text = existsSync('/proc/cpuinfo') ? readFileSync('/proc/cpuinfo', 'latin1') : '';
  return /^flags\s*:(.*)$/m.exec(text)?.[1].split(' ') ?? [];
}
