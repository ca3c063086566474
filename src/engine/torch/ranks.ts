// Ranks on c10d: Gloo for host values and CPU gradients, NCCL for gradients on GPUs.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { messageOf, PretrainError } from '../../support/errors.js';
import type { Tensor } from '../layers.js';
import { type GradientSum, type Meeting, RankLostError, type Ranks } from '../ranks.js';
import type { Aten, TorchTensor } from './aten.js';
import { type Placement, placementOf, type TorchParameters } from './parameters.js';

/** In elements: 25 MB, large enough for full bandwidth, and small enough that most is sent before the pass ends. */
const BUCKET = 6_500_000;
/** A rank that dies closes its sockets, which ends even this wait at once. */
const BARRIER_TIMEOUT_MS = 14 * 86_400_000;

export async function joinRanks(aten: Aten, meeting: Meeting, ncclModule?: string): Promise<Ranks> {
  const { rank, size, localSize, host, port, hostsStore, attempt, timeoutSeconds } = meeting;
  const loopback = localSize === size;
  const timeout = timeoutSeconds * 1000;
  try {
    await aten.addon.joinGroup({
      ...{ rank, size, host, port, hostsStore, loopback, timeout },
      prefix: `hubert-pretrain/${attempt}`,
      address: loopback ? '127.0.0.1' : await addressFacing(host),
      interface: loopback ? '' : (process.env.GLOO_SOCKET_IFNAME?.split(',')[0] ?? ''),
    });
  } catch (error) {
    const remedy = /in use/i.test(messageOf(error))
      ? 'Choose a free port with --master-port.'
      : `Check that all ${size} were started and can reach it, or wait longer with --rank-timeout.`;
    throw new PretrainError(`Rank ${rank} could not meet the others at ${host}:${port} (${causeOf(error)}). ${remedy}`);
  }
  if (ncclModule) {
    if (loopback) process.env.NCCL_SOCKET_IFNAME ??= 'lo';
    aten.addon.joinNccl(ncclModule, timeout);
  }
  return new TorchRanks(aten, rank, size, timeout);
}

class TorchRanks implements Ranks {
  constructor(
    private readonly aten: Aten,
    readonly rank: number,
    readonly size: number,
    private readonly timeout: number,
  ) {}

  async sum(values: readonly number[], timeout = this.timeout): Promise<number[]> {
    const tensor = this.aten.onHost(Float64Array.from(values), [values.length]);
    try {
      this.aten.addon.startSum(tensor.id, timeout);
      await this.finish(false);
      return [...this.aten.read(tensor, Float64Array)];
    } finally {
      tensor.release();
    }
  }

  async barrier(): Promise<void> {
    await this.sum([0], BARRIER_TIMEOUT_MS);
  }

  /** Buckets go in one fixed order, last parameters first, whichever layers this rank's batch happened to skip. */
  sumGradients(parameters: TorchParameters): GradientSum {
    const { aten, timeout } = this;
    const buckets = bucketsOf(parameters.placements);
    const finished = new Set<Placement | undefined>();
    const sendWhile = (isReady: (placement: Placement) => boolean): void => {
      while (buckets.at(-1)?.every(isReady)) {
        const bucket = buckets.pop() as Placement[];
        const [start, end] = [bucket[0].start, bucket[bucket.length - 1].end];
        aten.addon.startSum(parameters.view('gradient', start, [end - start]).id, timeout);
      }
    };
    return {
      finished: (parameter: Tensor): void => {
        finished.add(placementOf(parameter));
        sendWhile((placement) => finished.has(placement) || !placement.trainable);
      },
      send: (scalars: TorchTensor[]): TorchTensor[] => {
        sendWhile(() => true);
        const joined = aten.op('stack', scalars);
        aten.addon.startSum(joined.id, timeout);
        return aten.ops('unbind.int', joined);
      },
      arrived: () => this.finish(aten.onCuda),
    };
  }

  private async finish(onCuda: boolean): Promise<void> {
    try {
      await this.aten.addon.finishSums(onCuda);
    } catch (error) {
      throw new RankLostError(
        `Rank ${this.rank} lost contact with another rank (${causeOf(error)}). ` +
          'Look in the logs folder for its reason, then run the same command to continue from the last checkpoint.',
      );
    }
  }
}

/** Runs of neighbouring parameters. One with nothing to train is left out. */
function bucketsOf(placements: readonly Placement[]): Placement[][] {
  const buckets: Placement[][] = [];
  for (const placement of placements) {
    const open = buckets.at(-1);
    if (open && placement.end - open[0].start <= BUCKET) open.push(placement);
    else buckets.push([placement]);
  }
  return buckets.filter((bucket) => bucket.some((placement) => placement.trainable));
}

/** This machine's address on the route to `host`. Connecting a datagram socket sends nothing. */
async function addressFacing(host: string): Promise<string> {
  const socket = createSocket(isIP(host) === 6 ? 'udp6' : 'udp4');
  try {
    socket.connect(9, host);
    await once(socket, 'connect');
    const { address } = socket.address();
    // Many systems resolve their own name to 127.0.1.1, where no other machine could find them.
    if (!address.startsWith('127.') || isIP(host) || host === 'localhost') return address;
    const interfaces = Object.values(networkInterfaces()).flat();
    return interfaces.find((found) => found?.family === 'IPv4' && !found.internal)?.address ?? address;
  } finally {
    socket.close();
  }
}

/** The first sentence of c10d's message, without its source location. */
function causeOf(error: unknown): string {
  return messageOf(error)
    .replace(/^\[[^\]]*\]\s*/, '')
    .split(/\. |\n/)[0]
    .replace(/\.$/, '');
}
