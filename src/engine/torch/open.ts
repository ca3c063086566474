import { availableParallelism, cpus } from 'node:os';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatBytes, formatCount } from '../../support/format.js';
import type { TorchChoice } from '../choose.js';
import type { EngineInfo } from '../engine.js';
import type { Meeting } from '../ranks.js';
import { type Addon, loadAddon } from './addon.js';
import { Aten } from './aten.js';
import { TorchEngine } from './engine.js';
import { chooseKernelSet } from './kernels/choose.js';
import { recorderOn } from './repeater.js';
import { describeLibtorch } from './setup/libtorch.js';

export function openTorchEngine(choice: TorchChoice, meeting: Meeting | undefined, monitor: Monitor): TorchEngine {
  const { installation, device, precision, trainsInInt16, gpus, activationCheckpointing } = choice;
  const addon = loadAddon(installation, device === 'cuda');
  if (process.send) addon.dieWithParent();
  if (device === 'cpu') addon.keepFreedMemory();

  // libtorch starts with a thread for each physical core of the machine, of which this process may have a share.
  const share = Math.floor(Math.min(addon.threads(), availableParallelism()) / (meeting?.localSize ?? 1));
  const threads = addon.threads(choice.threads ?? (process.env.OMP_NUM_THREADS ? addon.threads() : Math.max(1, share)));
  const deviceName = device === 'cuda' ? `cuda:${gpuIndex(addon, meeting)}` : 'cpu';
  addon.useDevice(deviceName);

  const hardware =
    device === 'cuda'
      ? [...new Set(gpus.map((gpu) => `${gpu.name}, ${formatBytes(gpu.memoryBytes)}`))].join(' or ')
      : `${cpus()[0]?.model.trim() ?? 'CPU'}, ${formatCount(threads, 'thread')}`;
  const library = describeLibtorch(installation.libtorch);
  const info: EngineInfo = { engine: 'torch', library, device, hardware, precision, trainsInInt16 };
  const aten = new Aten(addon, deviceName);
  const { title, make } = chooseKernelSet(aten, installation, info, monitor);
  const described = { ...info, hardware: `${hardware}, ${title} kernels` };
  return new TorchEngine(aten, described, activationCheckpointing, make, recorderOn(aten, installation.graph));
}

function gpuIndex(addon: Addon, meeting?: Meeting): number {
  const [count, wanted] = [addon.cudaDeviceCount(), meeting?.localSize ?? 1];
  if (count >= wanted) return meeting?.localRank ?? 0;
  // srun --gpus-per-task=1 shows each rank only its own card.
  if (count === 1 && Number(process.env.SLURM_STEP_NUM_TASKS) > 1) return 0;
  throw new UsageError(
    `This needs ${formatCount(wanted, 'GPU')} on this machine, and CUDA sees ${count}. ` +
      'Check --gpus, CUDA_VISIBLE_DEVICES and the driver, or pass --device cpu.',
  );
}
