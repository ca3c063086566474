// The gradient of one update, summed over its batches, their pieces and all ranks.
//
// Whatever happens on one rank (a request to stop, too little memory) travels as a flag with the sums, so that all
// ranks make the same calls and come to the same decision.
//
// The host runs ahead of a GPU: it reads back once, at an update's end, and by then has the next batch ready. That
// batch depends on the stream alone, so nothing is lost if the update turns out to be skipped.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { BatchPlan, Cursor } from '../data/stream.js';
import type { Context } from '../engine/context.js';
import { OutOfMemoryError } from '../engine/engine.js';
import type { GradientSum } from '../engine/ranks.js';
import { ENCODER_PREFIX, EXTRACTOR_PREFIX } from '../model/encoder.js';
import { frontEndOf } from '../model/front-ends/index.js';
import { PretrainError } from '../support/errors.js';
import { SAMPLE_RATE } from '../support/frames.js';
import { forwardFlops, peakFlops } from './capacity.js';
import type { TargetBatch } from './feed.js';
import type { Piece, Sums, Training } from './tasks/task.js';
import { Totals } from './totals.js';

export interface Gradient {
  /**
   * The task's sums, with `audioSeconds` and two means over the ranks: `dataSeconds`, the wait for audio, and
   * `peakSeconds`, what the products would take at the card's peak, or 0 if that is not known.
   */
  sums: Sums;
  scaledNorm: number;
  /** The parameters that some batch gave a gradient. */
  used: string[];
  /** Where the next update starts. */
  next: Cursor;
  /** Seconds since training started, the same on every rank. */
  clock: number;
}

/** A batch with its masks drawn. */
interface Prepared {
  batch: TargetBatch;
  pieces: Piece[];
  /** What they were cut to. */
  pieceSamples: number;
}

const OWN_SUMS = ['audioSeconds', 'dataSeconds', 'peakSeconds', 'clock', 'stopped', 'outOfMemory', 'rowTooLong'];

export class Gradients {
  private readonly plans: Iterator<BatchPlan, never>;
  private readonly loader: AsyncGenerator<TargetBatch, void>;
  private readonly since = performance.now();
  /** The first batch of the next update. */
  private ahead: Promise<Prepared> | undefined;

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
    const batches: Prepared[] = [];
    learner.parameters.setTrainable((name) => learner.trains(name, k));
    const skips = plans.map((plan) => learner.skips(plan));
    const used = this.names().filter(
      (name) => learner.trains(name, k) && !skips.every((skip) => startsWithAny(name, skip)),
    );

    for (;;) {
      const { sums, last: scaledNorm } = await this.attempt(k, own.length, batches, lossScale);
      const { stopped, outOfMemory, rowTooLong, clock, ...rest } = sums;
      if (stopped) return undefined;
      if (rowTooLong) throw noRoomForOneRow();
      if (outOfMemory) continue;
      return { sums: rest as Sums, scaledNorm, used, clock, next: plans[plans.length - 1].next };
    }
  }

  async close(): Promise<void> {
    await this.loader.return();
  }

  /** `batches` keeps what has been loaded, for another attempt. */
  private async attempt(k: number, count: number, batches: Prepared[], lossScale: number): ReturnType<Totals['read']> {
    const { learner, task } = this.training;
    const { engine, ranks, signal } = this.context;
    const totals = new Totals(engine, ['loss', 'count', ...task.sumNames, ...OWN_SUMS]);
    const sum = ranks.sumGradients(learner.parameters);
    learner.parameters.zeroGradients();
    try {
      let fits = true;
      for (let i = 0; i < count && fits && !signal.aborted; i++) {
        batches[i] ??= await this.take(totals);
        const { batch, pieceSamples } = batches[i];
        if (pieceSamples !== this.pieceSamples) batches[i] = this.prepare(batch);
        const audioSeconds = batch.lengths.reduce((total, length) => total + length, 0) / SAMPLE_RATE;
        totals.add({ audioSeconds, peakSeconds: this.secondsAtPeak(batch, k) / ranks.size });
        fits = await this.addBatch(batches[i], lossScale, totals, i === count - 1 ? sum : undefined);
      }
      if (count > 0 && fits && !signal.aborted) {
        this.ahead = this.take(totals);
        // Its failure belongs to the next update, if there is one.
        await this.ahead.catch(() => {});
      }
      await nextTurn();
      totals.add({ stopped: Number(signal.aborted), clock: (performance.now() - this.since) / 1000 / ranks.size });
      return await totals.read(sum, () => learner.parameters.gradientNorm());
    } finally {
      totals.dispose();
    }
  }

  /** This rank's next batch in the stream. */
  private async take(totals: Totals): Promise<Prepared> {
    const { ahead } = this;
    this.ahead = undefined;
    if (ahead) return ahead;
    const since = performance.now();
    const batch = (await this.loader.next()).value as TargetBatch;
    totals.add({ dataSeconds: (performance.now() - since) / 1000 / this.context.ranks.size });
    return this.prepare(batch);
  }

  private prepare(batch: TargetBatch): Prepared {
    const { pieceSamples, training } = this;
    return { batch, pieceSamples, pieces: batch.lengths.length > 0 ? training.task.pieces(batch, pieceSamples) : [] };
  }

  /** Padding and layers that are computed twice do not count. A frozen part has no backward pass. */
  private secondsAtPeak({ lengths, plan }: TargetBatch, k: number): number {
    const { card, engine } = this.context;
    const peak = card && peakFlops(card, engine.info.precision);
    if (!peak) return 0;
    const { learner } = this.training;
    const { encoder } = learner.options.description;
    const ran = { ...encoder, layers: encoder.layers - learner.skips(plan).length };
    const { isLearnt } = frontEndOf(encoder);
    const passes = (prefix: string): number => (learner.trains(prefix, k) ? 3 : 1);
    return lengths.reduce((total, length) => {
      const { extractor, transformer } = forwardFlops(ran, length / SAMPLE_RATE);
      const flops = (isLearnt ? passes(EXTRACTOR_PREFIX) : 1) * extractor + passes(ENCODER_PREFIX) * transformer;
      return total + (flops * length) / SAMPLE_RATE / peak;
    }, 0);
  }

  /** `sum` is given with a rank's last batch, whose last piece lets each gradient go as soon as it is final. */
  private async addBatch(
    { batch, pieces }: Prepared,
    lossScale: number,
    totals: Totals,
    sum?: GradientSum,
  ): Promise<boolean> {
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
