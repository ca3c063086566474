// Which engine, device and precision will compute. This loads none of them, so it can run in any process.
import { UsageError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import { formatCount } from '../support/format.js';
import type { Precision } from './engine.js';
import { isBindingInstalled } from './tfjs/binding.js';
import { SetupError } from './torch/setup/error.js';
import { findGpus, type Gpu } from './torch/setup/gpus.js';
import { ensureInstallation, type Installation } from './torch/setup/installation.js';

export { type SetupOptions, setUpTorch as setUp } from './torch/setup/prepare.js';

export const ENGINE_NAMES = ['auto', 'torch', 'tfjs'] as const;
export const DEVICES = ['auto', 'cpu', 'cuda'] as const;

export interface EngineOptions {
  engine?: (typeof ENGINE_NAMES)[number];
  device?: (typeof DEVICES)[number];
  /** 'auto' is the fastest that is safe on this hardware. 'int16' is fp32 that trains in int16. The default is fp32. */
  precision?: Precision | 'int16' | 'auto';
  activationCheckpointing?: boolean;
  /** CPU threads for each rank. */
  threads?: number;
  /** Where libtorch and the compiled binding are kept. */
  cacheDir?: string;
  /** A copy of libtorch to use instead of finding or installing one. */
  libtorch?: string;
}

export interface Needs {
  ranks?: number;
  /** Of those, on this machine. */
  localRanks?: number;
  launcher?: string;
  /** Roughly, of the largest model that will be trained. */
  trainedParameters?: number;
}

/** For the tfjs engine: what is quick enough to fall back to unasked, and what WebAssembly's 4 GB can train. */
const MAX_PARAMETERS = { fallback: 10e6, webAssembly: 200e6 };

export interface TorchChoice {
  engine: 'torch';
  installation: Installation;
  device: 'cpu' | 'cuda';
  /** Those that this machine's ranks take. */
  gpus: Gpu[];
  precision: Precision;
  trainsInInt16: boolean;
  activationCheckpointing: boolean;
  threads?: number;
}

export type EngineChoice = TorchChoice | (EngineOptions & { engine: 'tfjs' });

/** Sets libtorch up if this is its first use. */
export async function chooseEngine(options: EngineOptions, needs: Needs, monitor: Monitor): Promise<EngineChoice> {
  const { device, threads, activationCheckpointing } = options;
  const tfjs = { engine: 'tfjs', device, threads, activationCheckpointing } as const;
  const obstacle = tfjsObstacle(options, needs);
  if (options.engine === 'tfjs') {
    if (obstacle) throw new UsageError(`The tfjs engine ${obstacle}. Leave that flag out, or use --engine torch.`);
    return tfjs;
  }
  try {
    return await chooseTorch(options, needs, monitor);
  } catch (error) {
    if (!(error instanceof SetupError) || options.engine === 'torch' || device === 'cuda' || obstacle) throw error;
    if ((needs.trainedParameters ?? 0) > MAX_PARAMETERS.fallback) {
      throw new SetupError(`${error.message} Or pass --engine tfjs, which needs none of this and is much slower.`);
    }
    monitor.report({ type: 'warning', message: `Falling back to the slower tfjs engine. ${error.message}` });
    return tfjs;
  }
}

/** Refuses at once what `chooseEngine` would refuse of this machine's cards, with nothing set up. */
export async function checkHardware(options: EngineOptions, needs: Needs): Promise<void> {
  try {
    if (options.engine !== 'tfjs') choosePrecision(options.precision ?? 'fp32', await chooseGpus(options, needs));
  } catch (error) {
    // The other engine may yet do without the driver.
    if (!(error instanceof SetupError)) throw error;
  }
}

async function chooseTorch(options: EngineOptions, needs: Needs, monitor: Monitor): Promise<TorchChoice> {
  const { cacheDir, libtorch, threads, activationCheckpointing = false } = options;
  const gpus = await chooseGpus(options, needs);
  const onCuda = gpus.length > 0;
  const precision = choosePrecision(options.precision ?? 'fp32', gpus);
  const [cuda, nccl] = [onCuda ? { gpus } : undefined, onCuda && (needs.ranks ?? 1) > 1];
  const installation = await ensureInstallation({ cacheDir, libtorch, cuda, nccl }, monitor);
  const device = onCuda ? 'cuda' : 'cpu';
  const trainsInInt16 = choosesInt16(options, installation);
  return { engine: 'torch', installation, device, gpus, precision, trainsInInt16, activationCheckpointing, threads };
}

function choosesInt16({ precision }: EngineOptions, { kernels }: Installation): boolean {
  if (precision === 'int16' && kernels?.set !== 'cpu') {
    throw new UsageError('--precision int16 needs our CPU kernels, which are not in use here. Use --precision fp32.');
  }
  return precision === 'int16' || (precision === 'auto' && kernels?.prefersInt16 === true);
}

/** The cards that will compute. No other has a say in the build or the precision. */
async function chooseGpus({ device }: EngineOptions, { localRanks = 1, launcher }: Needs): Promise<Gpu[]> {
  const gpus = device === 'cpu' ? [] : await findGpus();
  if (device === 'cuda' && gpus.length === 0) {
    throw new UsageError(
      '--gpus and --device cuda need a GPU, but no NVIDIA GPU is visible. ' +
        'Check nvidia-smi and CUDA_VISIBLE_DEVICES, or pass --device cpu instead.',
    );
  }
  // srun --gpus-per-task=1 shows each rank only its own card.
  if (gpus.length === 0 || gpus.length >= localRanks || (gpus.length === 1 && launcher === 'srun')) {
    return gpus.slice(0, localRanks);
  }
  const [asked, remedy] = launcher
    ? [`${launcher} has started ${localRanks} ranks on this machine`, 'Start one for each GPU']
    : [`--gpus ${localRanks} is asked for`, 'Lower it'];
  throw new UsageError(
    `${asked}, but only ${formatCount(gpus.length, 'GPU')} can be seen. ${remedy}, or check CUDA_VISIBLE_DEVICES.`,
  );
}

function choosePrecision(asked: NonNullable<EngineOptions['precision']>, gpus: readonly Gpu[]): Precision {
  const withoutBf16 = gpus.find((gpu) => gpu.capability < 8);
  if (asked === 'bf16' && withoutBf16)
    throw new UsageError(`The ${withoutBf16.name} has no bf16. Use --precision fp16.`);
  if (asked !== 'auto' && asked !== 'int16') return asked;
  if (gpus.length === 0) return 'fp32';
  if (asked === 'int16') throw new UsageError('--precision int16 is for a CPU. Leave it out, or add --device cpu.');
  return withoutBf16 ? 'fp16' : 'bf16';
}

function tfjsObstacle({ precision }: EngineOptions, { ranks = 1, trainedParameters = 0 }: Needs): string | undefined {
  if (precision?.endsWith('16')) return `has no 16-bit numbers for --precision ${precision}`;
  if (ranks > 1) return 'runs in one process, and cannot take --ranks, --gpus or --num-nodes';
  if (trainedParameters > MAX_PARAMETERS.webAssembly && !isBindingInstalled()) {
    return "cannot train so large a --model-name in WebAssembly's 4 GB, and @tensorflow/tfjs-node-gpu is not installed";
  }
  return undefined;
}

/** What the computing process needs in its environment from its start. */
export function environmentFor(choice: EngineChoice): Record<string, string> {
  if (choice.engine === 'tfjs') return {};
  const defaults = {
    // OpenMP's threads would spin for 200 ms after each operation, on the cores that decode audio. But they must not
    // sleep within an update: a busy host is so slow to wake a virtual core that 1 ms cost three quarters of the speed.
    KMP_BLOCKTIME: '20',
    // Nearly every batch has a new shape: cached plans only grow, and fixed-size segments fragment.
    ONEDNN_PRIMITIVE_CACHE_CAPACITY: '16',
    ...(choice.device === 'cuda' ? { PYTORCH_ALLOC_CONF: 'expandable_segments:True' } : {}),
    // cuDNN would otherwise round a float32 convolution's inputs to TF32.
    ...(choice.device === 'cuda' ? { NVIDIA_TF32_OVERRIDE: '0' } : {}),
  };
  const unset = Object.entries(defaults).filter(([name]) => process.env[name] === undefined);
  return { ...Object.fromEntries(unset), ...choice.installation.environment };
}
