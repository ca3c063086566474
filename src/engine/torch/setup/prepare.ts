// Setting up ahead of a run, perhaps on a login node for GPUs that are elsewhere.
import { pathToFileURL } from 'node:url';
import { UsageError } from '../../../support/errors.js';
import type { Monitor } from '../../../support/events.js';
import { formatBytes } from '../../../support/format.js';
import { packagePath } from '../../../support/package.js';
import { runProgram } from '../../../support/programs.js';
import { ncclObstacle } from './build.js';
import { buildNamed, drivable } from './cuda-builds.js';
import { programFailure } from './error.js';
import { findGpus } from './gpus.js';
import { ensureInstallation, type Installation } from './installation.js';
import { describeLibtorch } from './libtorch.js';

export interface SetupOptions {
  cacheDir?: string;
  libtorch?: string;
  /** The CUDA version to set up for, such as "12.8", whatever this machine has. */
  cuda?: string;
  device?: 'auto' | 'cpu' | 'cuda';
}

/** Gets all that a run could need, so that it needs no network or compiler. Gives what it found, as rows of a table. */
export async function setUpTorch(options: SetupOptions, monitor: Monitor): Promise<Record<string, string>> {
  const gpus = options.device === 'cpu' ? [] : drivable(await findGpus());
  if (options.cuda === undefined && options.device === 'cuda' && gpus.length === 0) {
    throw new UsageError('No NVIDIA GPU is visible here. Name the CUDA version of the machines with one: --cuda 12.');
  }
  const forThese = gpus.length > 0 ? { gpus } : undefined;
  const cuda = options.cuda === undefined ? forThese : { gpus: [], build: buildNamed(options.cuda) };
  const { cacheDir, libtorch } = options;
  const nccl = cuda && 'if-possible';
  const installation = await ensureInstallation({ cacheDir, libtorch, cuda, nccl, remember: true }, monitor);
  if (cuda) await checkCuda(installation);

  const several = installation.nccl
    ? 'and the NCCL module loads'
    : `for one GPU. ${ncclObstacle(installation.libtorch)}`;
  const { graph } = installation;
  const cards = gpus.map((gpu) => `${gpu.name} (${formatBytes(gpu.memoryBytes)}, driver ${gpu.driver})`);
  return {
    Node: `${process.versions.node} on ${process.platform} ${process.arch}`,
    Engine: `${describeLibtorch(installation.libtorch)}, in ${installation.libtorch.root}`,
    Binding: installation.addon,
    Kernels: installation.kernels?.title ?? 'those of libtorch',
    ...(cuda ? { CUDA: `kernels are registered, ${several}` } : {}),
    ...(graph ? { 'CUDA graphs': 'library' in graph ? 'their module loads' : graph.problem } : {}),
    GPUs: cards.join(', ') || 'none in use',
  };
}

/** Needs no GPU. */
async function checkCuda(installation: Installation): Promise<void> {
  const script = `
    const [, module, text] = process.argv, installation = JSON.parse(text);
    import(module).then(({ loadAddon }) => {
      const addon = loadAddon(installation, true);
      if (installation.nccl) addon.loadNccl(installation.nccl);
      if (installation.graph.library) addon.loadCapture(installation.graph.library);
    });`;
  const args = [
    '-e',
    script,
    pathToFileURL(packagePath('dist/engine/torch/addon.js')).href,
    JSON.stringify(installation),
  ];
  const { ok, output } = await runProgram(process.execPath, args, {
    env: { ...process.env, ...installation.environment },
  });
  if (!ok) throw programFailure('Loading CUDA', output, installation.cache, 'Name another libtorch with --libtorch.');
}
