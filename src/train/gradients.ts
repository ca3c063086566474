// The gradient of one update, summed over its batches, their pieces and all ranks.
//
// Whatever happens on one rank (a request to stop, too little memory) travels as a flag with the sums, so that all
// ranks make the same calls and come to the same decision.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { BatchPlan, Cursor } from '../data/stream.js';
import type { Context } from '../engine/context.js';
import { OutOfMemoryError } from '../engine/engine.js';
import type { GradientSum } from '../engine/ranks.js';
import { PretrainError } from '../support/errors.js';
import { SAMPLE_RATE } from '../support/frames.js';
import type { TargetBatch } from './feed.js';
import type { Piece, Sums, Training } from './tasks/task.js';
import { Totals } from './totals.js';

export interface Gradient {
  /** The task's sums, with `audioSeconds`, and `dataSeconds`: the mean time that a rank waited for audio. */
  sums: Sums;
  scaledNorm: number;
  /** The parameters that some batch gave a gradient. */
  used: string[];
  /** Where the next update starts. */
  next: Cursor;
  /** Seconds since training started, the same on every rank. */
  clock: number;
}

const OWN_SUMS = ['audioSeconds', 'dataSeconds', 'clock', 'stopped', 'outOfMemory', 'rowTooLong'];

export class Gradients {
  private readonly plans: Iterator<BatchPlan, never>;
  private readonly loader: AsyncGenerator<TargetBatch, void>;
  private readonly since = performance.now();

  constructor(
    private readonly training: Training,
    start: Cursor,
    private readonly batchesPerUpdate: number,
    /** It shrinks when a piece does not fit. */
    public pieceSamples: number,
    private readonly context: Context,
  ) {
    this.plans = training.feed.stream.from(start);
    this.loader = training.feed.load(this.ownTurns(training.feed.stream.from(start)));
  }

  /** Leaves the gradient of update `k` in the parameters. Undefined if a rank was asked to stop. */
  async next(k: number, lossScale: number): Promise<Gradient | undefined> {
    const { learner } = this.training;
    const plans = Array.from({ length: this.batchesPerUpdate }, () => this.plans.next().value);
    const own = plans.filter((_, turn) => this.isOwn(turn));
    const batches: TargetBatch[] = [];
    learner.parameters.setTrainable((name) => learner.trains(name, k));

    for (;;) {
      const { sums, last: scaledNorm } = await this.attempt(own.length, batches, lossScale);
      const { stopped, outOfMemory, rowTooLong, clock, ...rest } = sums;
      if (stopped) return undefined;
      if (rowTooLong) throw noRoomForOneRow();
      if (outOfMemory) continue;
      const skips = plans.map((plan) => learner.skips(plan));
      const used = this.names().filter(
        (name) => learner.trains(name, k) && !skips.every((skip) => startsWithAny(name, skip)),
      );
      return { sums: rest as Sums, scaledNorm, used, clock, next: plans[plans.length - 1].next };
    }
  }

  async close(): Promise<void> {
    await this.loader.return();
  }

  /** `batches` keeps what has been loaded, for another attempt. */
  private async attempt(count: number, batches: TargetBatch[], lossScale: number): ReturnType<Totals['read']> {
    const { learner, task } = this.training;
    const { engine, ranks, signal } = this.context;
    const totals = new Totals(engine, ['loss', 'count', ...task.sumNames, ...OWN_SUMS]);
    const sum = ranks.sumGradients(learner.parameters);
    learner.parameters.zeroGradients();
    try {
      let fits = true;
      for (let i = 0; i < count && fits && !signal.aborted; i++) {
        const since = performance.now();
        batches[i] ??= (await this.loader.next()).value as TargetBatch;
        const audioSeconds = batches[i].lengths.reduce((total, length) => total + length, 0) / SAMPLE_RATE;
        totals.add({ audioSeconds, dataSeconds: (performance.now() - since) / 1000 / ranks.size });
        fits = await this.addBatch(batches[i], lossScale, totals, i === count - 1 ? sum : undefined);
      }
      await nextTurn();
      totals.add({ stopped: Number(signal.aborted), clock: (performance.now() - this.since) / 1000 / ranks.size });
      return await totals.read(sum, () => learner.parameters.gradientNorm());
    } finally {
      totals.dispose();
    }
  }

  /** `sum` is given with a rank's last batch, whose last piece lets each gradient go as soon as it is final. */
  private async addBatch(batch: TargetBatch, lossScale: number, totals: Totals, sum?: GradientSum): Promise<boolean> {
    const pieces = batch.lengths.length > 0 ? this.training.task.pieces(batch, this.pieceSamples) : [];
    for (const [i, piece] of pieces.entries()) {
      // Lets signals in, and lets the loader give its threads more work.
      await nextTurn();
      if (this.context.signal.aborted) break;
      try {
        this.addPiece(piece, batch.plan, lossScale, totals, i === pieces.length - 1 ? sum : undefined);
      } catch (error) {
        if (!(error instanceof OutOfMemoryError)) throw error;
        totals.add(this.shrinkPieces(batch, pieces.length));
        return false;
      }
    }
    return true;
  }

  private addPiece(piece: Piece, plan: BatchPlan, lossScale: number, totals: Totals, sum?: GradientSum): void {
    const { engine } = this.context;
    const { learner } = this.training;
    const skipped = sum ? learner.skips(plan) : [];
    for (const name of this.names()) if (startsWithAny(name, skipped)) sum?.finished(learner.parameters.tensor(name));
    engine.scope(() => {
      const { sums } = engine.differentiate(() => {
        const sums = piece();
        return { sums, loss: lossScale === 1 ? sums.loss : engine.weightedSum([[lossScale, sums.loss]]) };
      }, sum?.finished);
      totals.add(sums);
    });
  }

  private shrinkPieces({ lengths, waveforms }: TargetBatch, pieces: number): Record<string, number> {
    const rows = Math.ceil(lengths.length / pieces);
    if (rows === 1) return { rowTooLong: 1 };
    this.pieceSamples = Math.ceil(rows / 2) * (waveforms.length / lengths.length);
    const seconds = Math.ceil(this.pieceSamples / SAMPLE_RATE);
    const message = `Memory ran out, so batches are now computed in pieces of ${seconds} s. The update is being made again.`;
    this.context.report({ type: 'warning', message });
    return { outOfMemory: 1 };
  }

  private names(): string[] {
    return this.training.learner.parameters.shapes.map(({ name }) => name);
  }

  private isOwn(turn: number): boolean {
    const { rank, size } = this.context.ranks;
    return turn % size === rank;
  }

  private *ownTurns(plans: Iterable<BatchPlan>): Generator<BatchPlan> {
    let position = 0;
    for (const plan of plans) if (this.isOwn(position++ % this.batchesPerUpdate)) yield plan;
  }
}

function startsWithAny(name: string, prefixes: readonly string[]): boolean {
  return prefixes.some((prefix) => name.startsWith(prefix));
}

function noRoomForOneRow(): PretrainError {
  return new PretrainError(
    'Memory ran out on a single utterance. Pass --activation-checkpointing, use 16-bit --precision, ' +
      'or start a run with shorter utterances or a smaller model.',
  );
}
