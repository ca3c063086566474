// The NVIDIA cards of this machine, and which CUDA builds of libtorch can drive them.
import { existsSync } from 'node:fs';
import { findProgram, runProgram } from '../../../support/programs.js';
import { SetupError } from './error.js';

export interface Gpu {
  name: string;
  /** Compute capability: 7.0 for a V100, 8.0 for an A100. */
  capability: number;
  /** The driver's major version. */
  driver: number;
  memoryBytes: number;
}

export interface CudaBuild {
  cuda: number;
  /** The release of torch whose wheel on PyPI is this build. */
  torch: string;
  minDriver: number;
  minCapability: number;
}

/** In order of preference. */
export const CUDA_BUILDS: CudaBuild[] = [
  { cuda: 13, torch: '2.11', minDriver: 580, minCapability: 7.5 },
  { cuda: 12, torch: '2.10', minDriver: 525, minCapability: 7.0 },
];

export async function findGpus(): Promise<Gpu[]> {
  if (['', '-1'].includes(process.env.CUDA_VISIBLE_DEVICES as string)) return [];
  const program = findProgram('nvidia-smi');
  const query = ['--query-gpu=name,compute_cap,driver_version,memory.total', '--format=csv,noheader,nounits'];
  const outcome = program ? await runProgram(program, query, { timeout: 60_000 }) : undefined;
  if (outcome?.ok) return parseGpus(outcome.stdout);
  if (!existsSync('/dev/nvidia0')) return [];
  const cause = outcome ? `failed (${outcome.output.trim().split('\n')[0]})` : 'is not on PATH';
  throw new SetupError(`There is an NVIDIA GPU here, but nvidia-smi ${cause}. Mend its driver, or pass --device cpu.`);
}

export function parseGpus(table: string): Gpu[] {
  return table.split('\n').flatMap((line) => {
    const [name, capability, driver, mebibytes] = line.split(',').map((field) => field.trim());
    if (!(Number(capability) > 0)) return [];
    const memoryBytes = (Number(mebibytes) || 0) * 2 ** 20;
    return [{ name, capability: Number(capability), driver: Number.parseInt(driver, 10), memoryBytes }];
  });
}

/** The builds that can drive every one of these cards. */
export function buildsFor(gpus: readonly Gpu[]): CudaBuild[] {
  const builds = CUDA_BUILDS.filter((build) =>
    gpus.every((gpu) => gpu.driver >= build.minDriver && gpu.capability >= build.minCapability),
  );
  if (builds.length > 0) return builds;
  const { minDriver, minCapability } = CUDA_BUILDS.at(-1) as CudaBuild;
  const old = gpus.find((gpu) => gpu.capability < minCapability);
  throw new SetupError(
    old
      ? `The ${old.name} has compute capability ${old.capability}, and libtorch's builds need ${minCapability}. ` +
          'Name a build of your own with --libtorch, or pass --device cpu.'
      : `The NVIDIA driver is version ${gpus[0].driver}, and libtorch needs ${minDriver} or later. ` +
          'Update it, or pass --device cpu.',
  );
}
