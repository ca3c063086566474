// Which CUDA build of libtorch to fetch for some cards, and whether a copy at hand can drive them.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '../../../support/errors.js';
import { SetupError } from './error.js';
import type { Gpu } from './gpus.js';
import type { Libtorch } from './libtorch.js';

export interface CudaBuild {
  cuda: number;
  /** The release of torch whose wheel on PyPI is this build. */
  torch: string;
  /** The processors, by Node's names, for which that wheel has CUDA. */
  processors: string[];
  minDriver: number;
  minCapability: number;
}

/** In order of preference. */
export const CUDA_BUILDS: CudaBuild[] = [
  { cuda: 13, torch: '2.11', processors: ['x64', 'arm64'], minDriver: 580, minCapability: 7.5 },
  { cuda: 12, torch: '2.10', processors: ['x64'], minDriver: 525, minCapability: 7.0 },
];
const OLDEST = CUDA_BUILDS[CUDA_BUILDS.length - 1];

/** The cards to compute on or, where they are on other machines, the build that the user named for them. */
export interface CudaTarget {
  gpus: readonly Gpu[];
  build?: CudaBuild;
}

export function buildNamed(version: string): CudaBuild {
  const build = CUDA_BUILDS.find(({ cuda }) => new RegExp(`^${cuda}(\\.\\d+)*$`).test(version));
  if (build) return build;
  throw new UsageError(`--cuda ${version} is not known. Use ${CUDA_BUILDS.map(({ cuda }) => cuda).join(' or ')}.`);
}

/** Without cards that are too old for any build, such as one that drives the display, unless there are no others. */
export function drivable(gpus: readonly Gpu[]): readonly Gpu[] {
  const recent = gpus.filter((gpu) => gpu.capability >= OLDEST.minCapability);
  return recent.length > 0 ? recent : gpus;
}

export function buildFor({ gpus, build: named }: CudaTarget, processor: string = process.arch): CudaBuild {
  const suited = (named ? [named] : CUDA_BUILDS).filter((build) =>
    gpus.every((gpu) => gpu.driver >= build.minDriver && gpu.capability >= build.minCapability),
  );
  const build = suited.find(({ processors }) => processors.includes(processor));
  if (build) return build;
  if (suited.length > 0) {
    throw new SetupError(
      `PyPI has no torch with CUDA ${suited[0].cuda} for ${processor}. ` +
        "Install one from PyTorch's own index and name it with --libtorch, or pass --device cpu.",
    );
  }
  const old = gpus.find((gpu) => gpu.capability < OLDEST.minCapability);
  throw new SetupError(
    old
      ? `The ${old.name} has compute capability ${old.capability}, and libtorch's builds need ${OLDEST.minCapability}. ` +
          'Name a build of your own with --libtorch, or pass --device cpu.'
      : `The NVIDIA driver is version ${gpus[0].driver}, and libtorch needs ${OLDEST.minDriver} or later. ` +
          'Update it, or pass --device cpu.',
  );
}

/** Why this copy will not do, as the rest of a sentence about it. */
export function obstacleTo(libtorch: Libtorch, { gpus, build }: CudaTarget): string | undefined {
  const { cuda } = libtorch;
  if (!cuda) return 'is built without CUDA';
  if (build && build.cuda !== cuda) return `is built for CUDA ${cuda}, not ${build.cuda}`;
  const minDriver = CUDA_BUILDS.find((known) => known.cuda === cuda)?.minDriver ?? 0;
  const behind = gpus.find((gpu) => gpu.driver < minDriver);
  if (behind) return `is built for CUDA ${cuda}, which needs driver ${minDriver}, and the driver is ${behind.driver}`;
  const targets = targetsOf(libtorch);
  const left = gpus.find((gpu) => targets.length > 0 && !targets.some((target) => runsOn(target, gpu)));
  return left && `has no code for the ${left.name} (compute capability ${left.capability}), only ${targets.join(', ')}`;
}

/** What nvcc compiled it for, such as sm_90. Builds of one CUDA version differ in this. None if it does not say. */
function targetsOf({ headers }: Libtorch): string[] {
  const path = join(headers, 'ATen/cuda/CUDAConfig.h');
  const flags = existsSync(path) ? readFileSync(path, 'utf8') : '';
  return [...new Set(flags.match(/(?<!arch=)\b(sm|compute)_\d+[a-z]?/g))];
}

/** Machine code (sm) runs on later cards of its generation, PTX (compute) on all later ones, and "a" on its own. */
function runsOn(target: string, gpu: Gpu): boolean {
  const [built, card] = [Number(target.replace(/\D/g, '')), Math.round(10 * gpu.capability)];
  if (target.endsWith('a')) return card === built;
  return card >= built && (target.startsWith('compute') || Math.floor(card / 10) === Math.floor(built / 10));
}
