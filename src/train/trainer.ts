// The training loop, for any task.
import type { Context } from '../engine/context.js';
import { onLeader } from '../engine/ranks.js';
import { judge, type Schedule } from '../evaluate/verdict.js';
import { MetricsLog, type MetricsRecord } from '../formats/metrics-log.js';
import { PretrainError, StoppedError } from '../support/errors.js';
import { stopReason } from '../support/events.js';
import { formatCount } from '../support/format.js';
import { layout } from '../support/layout.js';
import { pruneCheckpoints, recordScore, restoreCheckpoint, saveCheckpoint, type TrainingState } from './checkpoints.js';
import { type Gradient, Gradients } from './gradients.js';
import { addUpdate, emptyMeter, meterMetrics } from './meter.js';
import { updateAverage, withAverage } from './moving-average.js';
import { Optimizer } from './optimizers/optimizer.js';
import { Pace } from './pace.js';
import { learningRateAt } from './schedule.js';
import type { Metrics, Sums, Training } from './tasks/task.js';
import { validate } from './validation.js';

/** Enough for fp16's loss scale to fall from its first value to its least. */
const MAX_SKIPPED_IN_A_ROW = 25;
/** However slow the updates are, a crash loses no more than about this. */
const MAX_SECONDS_UNSAVED = 1800;

export interface LoopOptions extends Schedule {
  /** The run's folder. */
  run: string;
  /** For the progress bar. */
  title: string;
  /** The step of the checkpoint to continue from, or 0. */
  from: number;
  batchesPerUpdate: number;
  pieceSamples: number;
  clipNorm: number;
  emaDecay: number;
  logInterval: number;
  validInterval: number;
  checkpointInterval: number;
  keepBest: number;
  /** The checkpoint folders never to prune, as absolute paths. */
  keptCheckpoints(): string[];
  /** Called on rank 0. */
  afterValidation(): Promise<void>;
}

export async function train(training: Training, options: LoopOptions, context: Context): Promise<void> {
  const { run, from, emaDecay, batchesPerUpdate } = options;
  const { learner } = training;
  const scalesLoss = context.engine.info.precision === 'fp16';
  const optimizer = new Optimizer(learner.parameters, { ...options, groups: learner.groups, scalesLoss });
  let state: TrainingState;
  if (from > 0) state = restoreCheckpoint(layout.checkpoint(run, from), optimizer);
  else {
    await learner.initialize(context);
    if (emaDecay > 0) updateAverage(learner.parameters);
    const cursor = { epoch: 0, index: 0 };
    state = { step: 0, cursor, batchesPerUpdate, skippedUpdates: 0, optimizer: optimizer.state, meter: emptyMeter() };
  }
  const trainer = new Trainer(training, optimizer, state, options, context);
  try {
    await trainer.run();
  } finally {
    await trainer.close();
  }
}

class Trainer {
  private readonly gradients: Gradients;
  private readonly pace: Pace;
  /** Only rank 0 writes. */
  private readonly log: MetricsLog | undefined;
  private savedStep: number;
  /** On the clock that all ranks agree on. */
  private savedAt = 0;
  private clock = 0;
  private skippedInARow = 0;

  constructor(
    private readonly training: Training,
    private readonly optimizer: Optimizer,
    private readonly state: TrainingState,
    private readonly options: LoopOptions,
    private readonly context: Context,
  ) {
    this.log = context.ranks.rank === 0 ? new MetricsLog(options.run, state.step) : undefined;
    this.gradients = new Gradients(training, state.cursor, state.batchesPerUpdate, options.pieceSamples, context);
    this.pace = new Pace(options.title, training.task, options.maxUpdates, context);
    this.savedStep = state.step;
  }

  async run(): Promise<void> {
    const { state, options } = this;
    // A run may have ended just after a checkpoint, before the pruning and the validation that follow it.
    if (state.step > 0 && state.score === undefined) {
      await onLeader(this.context.ranks, () => this.prune());
      if (this.isDue(options.validInterval)) await this.validate();
    }
    this.pace.start(state.step);

    while (state.step < options.maxUpdates) {
      const since = performance.now();
      const gradient = (await this.gradients.next(state.step + 1, this.optimizer.lossScale)) ?? (await this.stop());
      const norm = this.update(gradient);
      if (norm === undefined) continue;
      this.record(gradient.sums, norm, (performance.now() - since) / 1000);

      const validates = this.isDue(options.validInterval);
      const longUnsaved = this.clock - this.savedAt > MAX_SECONDS_UNSAVED;
      if (validates || longUnsaved || this.isDue(options.checkpointInterval)) await this.save();
      if (validates) await this.validate();
    }
  }

  async close(): Promise<void> {
    this.log?.close();
    await this.gradients.close();
  }

  private isDue(interval: number): boolean {
    return this.state.step % interval === 0 || this.state.step === this.options.maxUpdates;
  }

  /** Gives the gradient's norm, or undefined if the update was skipped. Every rank sees the same figures. */
  private update({ sums, scaledNorm, used, next, clock }: Gradient): number | undefined {
    const { state, optimizer } = this;
    this.clock = clock;
    state.cursor = next;
    if (sums.count > 0 && Number.isFinite(sums.loss + scaledNorm)) {
      this.skippedInARow = 0;
      state.score = undefined;
      return optimizer.step(++state.step, used, scaledNorm, sums.count);
    }

    state.skippedUpdates++;
    const overflowed = sums.count > 0 && Number.isFinite(sums.loss);
    const cause = sums.count > 0 ? `its ${overflowed ? 'gradient' : 'loss'} was not finite` : 'it had no usable audio';
    if (overflowed) optimizer.overflowed();
    if (++this.skippedInARow >= MAX_SKIPPED_IN_A_ROW) throw this.tooManySkipped(cause, sums.count > 0);
    // Overflows are how a dynamic loss scale finds its level.
    const type = overflowed && this.context.engine.info.precision === 'fp16' ? 'detail' : 'warning';
    if (type === 'detail' || this.skippedInARow === 1) {
      this.context.report({ type, message: `Skipped a try at update ${formatCount(state.step + 1)}: ${cause}.` });
    }
    return undefined;
  }

  private tooManySkipped(cause: string, hadAudio: boolean): PretrainError {
    const kept = this.savedStep > 0 ? ` The last good checkpoint is ${this.folder(this.savedStep)}.` : '';
    const precision =
      this.context.engine.info.precision === 'fp16' ? 'Continue with --precision bf16, or start' : 'Start';
    const remedy = hadAudio
      ? `${precision} a new run with a lower --learning-rate or more --warmup-updates.`
      : 'Check that the audio can still be read, and is long enough to be masked.';
    return new PretrainError(
      `Update ${formatCount(this.state.step + 1)} was skipped ${MAX_SKIPPED_IN_A_ROW} times in a row: ${cause}.${kept} ${remedy}`,
    );
  }

  private record(sums: Sums, gradientNorm: number, seconds: number): void {
    const { state, training } = this;
    addUpdate(state.meter, sums, gradientNorm, seconds);
    this.pace.show(state.step, sums, seconds);
    if (!this.isDue(this.options.logInterval)) return;
    this.log?.append({
      step: state.step,
      split: 'train',
      ...training.task.metrics(state.meter.sums as Sums),
      lr: learningRateAt(training.learner.options.groups.encoder, state.step),
      ...meterMetrics(state.meter),
      epoch: state.cursor.epoch,
      skipped_updates: state.skippedUpdates,
      loss_scale: this.context.engine.info.precision === 'fp16' ? this.optimizer.lossScale : undefined,
    });
    state.meter = emptyMeter();
  }

  private async save(): Promise<void> {
    const { state, options } = this;
    if (state.step === this.savedStep) return;
    await onLeader(this.context.ranks, async () => {
      this.log?.sync();
      await saveCheckpoint(options.run, this.training.learner.options.description, this.optimizer, state);
      this.prune();
      this.context.report({ type: 'detail', message: `Saved ${this.folder(state.step)}.` });
    });
    this.savedStep = state.step;
    this.savedAt = this.clock;
  }

  private prune(): void {
    const { run, keepBest, keptCheckpoints } = this.options;
    pruneCheckpoints(run, keepBest, keptCheckpoints());
  }

  private async stop(): Promise<never> {
    await this.save();
    const { signal } = this.context;
    const reason = signal.aborted ? stopReason(signal) : 'another rank was asked to stop';
    const saved = this.savedStep > 0 ? `, saved in ${this.folder(this.savedStep)}` : '';
    throw new StoppedError(
      `Stopped (${reason}) at update ${formatCount(this.state.step)} of ${formatCount(this.options.maxUpdates)}${saved}. ` +
        'Run the same command to continue.',
    );
  }

  /** The step's checkpoint is saved first, so that a stop during a long validation loses nothing. */
  private async validate(): Promise<void> {
    const { log, context } = this;
    const [{ step }, { meaning }] = [this.state, this.training.task];
    const logged = (): MetricsRecord | undefined =>
      log?.records.findLast((record) => record.step === step && record.split === 'valid');
    if (!(await onLeader(context.ranks, () => logged() !== undefined))) {
      const metrics = (await this.measure()) ?? (await this.stop());
      const own = log && (await context.onValidation?.({ checkpoint: this.folder(step), step, metrics }));
      log?.append({ ...own, step, split: 'valid', ...metrics });
    }
    await onLeader(context.ranks, async () => {
      log?.sync();
      recordScore(this.folder(step), logged()?.[meaning.score.metric] as number | null);
      const { lines, alarms } = judge(log?.records ?? [], this.options, meaning);
      context.report({ type: 'note', message: `Update ${formatCount(step)}: ${lines.join('\n  ')}` });
      for (const { message, advice } of alarms) context.report({ type: 'warning', message: `${message} ${advice}` });
      await this.options.afterValidation();
    });
  }

  /** With a moving average, it is the average that is validated. */
  private async measure(): Promise<Metrics | undefined> {
    const { training, context } = this;
    const measure = (): Promise<Metrics | undefined> =>
      validate(training, this.state.step, this.gradients.pieceSamples, context);
    if (this.options.emaDecay === 0) return measure();
    return withAverage(context.engine, training.learner.parameters, async (distance) => {
      const metrics = await measure();
      return metrics && { ...metrics, ema_distance: distance };
    });
  }

  private folder(step: number): string {
    return layout.checkpoint(this.options.run, step);
  }
}
