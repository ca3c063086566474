// The NVIDIA cards of this machine, as CUDA will see them.
import { existsSync } from 'node:fs';
import { UsageError } from '../../../support/errors.js';
import { findProgram, runProgram } from '../../../support/programs.js';
import type { Card } from '../../context.js';
import { SetupError } from './error.js';

export interface Gpu extends Card {
  /** Compute capability: 7.0 for a V100, 8.0 for an A100. */
  capability: number;
  /** The driver's major version. */
  driver: number;
  uuid?: string;
}

/** What users and schedulers set CUDA_VISIBLE_DEVICES to, to hide every card. */
const NO_CARDS = /^(|-1|none|NoDevFiles)$/i;

export async function findGpus(): Promise<Gpu[]> {
  if (NO_CARDS.test(process.env.CUDA_VISIBLE_DEVICES ?? 'all')) return [];
  const program = findProgram('nvidia-smi');
  const query = ['--query-gpu=name,compute_cap,driver_version,memory.total,uuid', '--format=csv,noheader,nounits'];
  const outcome = program ? await runProgram(program, query, { timeout: 60_000 }) : undefined;
  if (outcome?.ok) return visibleGpus(parseGpus(outcome.stdout), process.env);
  if (!existsSync('/dev/nvidia0')) return [];
  const cause = outcome ? `failed (${outcome.output.trim().split('\n')[0]})` : 'is not on PATH';
  throw new SetupError(`There is an NVIDIA GPU here, but nvidia-smi ${cause}. Mend its driver, or pass --device cpu.`);
}

export function parseGpus(table: string): Gpu[] {
  return table.split('\n').flatMap((line) => {
    const [name, capability, driver, mebibytes, uuid] = line.split(',').map((field) => field.trim());
    if (!(Number(capability) > 0)) return [];
    const memoryBytes = (Number(mebibytes) || 0) * 2 ** 20;
    return [{ name, capability: Number(capability), driver: Number.parseInt(driver, 10), memoryBytes, uuid }];
  });
}

/** nvidia-smi lists every card in the order of the bus, whatever CUDA's variables say. */
export function visibleGpus(listed: readonly Gpu[], env: Record<string, string | undefined>): Gpu[] {
  // By default CUDA puts the fastest first, by a guess of its own for which this stands in.
  const fastestFirst = (a: Gpu, b: Gpu): number => b.capability - a.capability || b.memoryBytes - a.memoryBytes;
  const all = env.CUDA_DEVICE_ORDER === 'PCI_BUS_ID' ? [...listed] : listed.toSorted(fastestFirst);
  const names = env.CUDA_VISIBLE_DEVICES;
  if (names === undefined || all.length === 0) return all;
  const visible: Gpu[] = [];
  for (const name of names.split(',')) {
    const gpu = gpuNamed(name.trim(), all);
    // CUDA reads no further than the first name that it does not know.
    if (!gpu) break;
    visible.push(gpu);
  }
  if (visible.length > 0) return visible;
  throw new UsageError(
    `CUDA_VISIBLE_DEVICES is "${names}", which names no card that nvidia-smi -L lists. Correct it, or pass --device cpu.`,
  );
}

function gpuNamed(name: string, all: readonly Gpu[]): Gpu | undefined {
  if (/^\d+$/.test(name)) return all[Number(name)];
  // nvidia-smi's query does not say which card a slice is of, or how large it is.
  if (name.startsWith('MIG-')) return { ...all[0], name: 'MIG slice', memoryBytes: 0, uuid: name };
  const matches = name.startsWith('GPU-') ? all.filter(({ uuid }) => uuid?.startsWith(name)) : [];
  return matches.length === 1 ? matches[0] : undefined;
}
