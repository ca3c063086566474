// The one place that asks which kernel set there is.
import { messageOf, PretrainError } from '../../../support/errors.js';
import type { Monitor } from '../../../support/events.js';
import type { EngineInfo } from '../../engine.js';
import { type Aten, DType } from '../aten.js';
import { TorchEngine } from '../engine.js';
import type { MakeKernels } from '../graph.js';
import type { Installation } from '../setup/installation.js';
import { AtenKernels } from './aten.js';
import { CpuKernels } from './cpu.js';
import { CudaKernels } from './cuda/kernels.js';
import { loadOnCard, loadStandIn } from './cuda/load.js';
import { eachSequence, flashAttention } from './cuda/packed-attention.js';
import { disagreement } from './cuda/twins.js';

export interface Chosen {
  title: string;
  make: MakeKernels;
}

const ATEN: Chosen = { title: 'ATen', make: (graph) => new AtenKernels(graph) };

/** The installation's own set if it suits the precision and, for CUDA, proves itself here. Else ATen's. */
export function chooseKernelSet(aten: Aten, installation: Installation, info: EngineInfo, monitor: Monitor): Chosen {
  const { kernels } = installation;
  const { precision } = info;
  if (!kernels?.precisions.includes(precision)) return ATEN;
  const { title, standIn } = kernels;
  if (kernels.set === 'cpu') {
    aten.addon.loadLibrary(kernels.library);
    return { title, make: (graph) => new CpuKernels(graph, info.trainsInInt16) };
  }

  let problem: string | undefined;
  try {
    aten.addon.loadLibrary(kernels.library);
    const launch = standIn ? loadStandIn(aten, standIn, precision) : loadOnCard(aten, installation, precision);
    // An older card has no flash attention, and keeps the rest.
    for (const packed of [standIn ? eachSequence : flashAttention, undefined]) {
      const make: MakeKernels = (graph) => new CudaKernels(graph, launch, packed);
      problem = problemIn(aten, () => disagreement(new TorchEngine(aten, info, false, make)));
      if (!problem) return { title, make };
      if (packed) monitor.report({ type: 'detail', message: `Padded rows get no flash attention: ${problem}` });
    }
  } catch (error) {
    problem = noteFailure(aten, error);
  }
  const message = `Computing with libtorch's own kernels, which are slower. Our CUDA kernels failed their check: ${problem}`;
  monitor.report({ type: 'warning', message });
  return ATEN;
}

function problemIn(aten: Aten, check: () => string | undefined): string | undefined {
  try {
    return check();
  } catch (error) {
    return noteFailure(aten, error);
  }
}

function noteFailure(aten: Aten, error: unknown): string {
  const problem = messageOf(error).trim().split('\n')[0];
  assertDeviceWorks(aten, problem);
  return problem;
}

/** After a bad access, CUDA refuses all work until the process ends. */
function assertDeviceWorks(aten: Aten, problem: string): void {
  try {
    aten.scopes.run(() => aten.read(aten.create('ones', [1], DType.fp32), Float32Array));
  } catch (cause) {
    const remedy = 'Check it with nvidia-smi. If it is sound and has free memory, set HUBERT_PRETRAIN_KERNELS=aten.';
    throw new PretrainError(`The GPU failed while our CUDA kernels were checked (${problem}). ${remedy}`, { cause });
  }
}
