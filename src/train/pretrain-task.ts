// Masked prediction of cluster labels, as a task for the training loop.
import type { ModelDescription, StoredModel, UnitHead } from '../checkpoints/stored-model.js';
import type { LabelSource } from '../data/collate.js';
import { type Batch, loadBatches } from '../data/loader.js';
import type { Manifest } from '../data/manifest.js';
import { type BatchPlan, type StreamOptions, TrainingStream, validationPlans } from '../data/stream.js';
import type { Context } from '../engine/context.js';
import type { Tensor } from '../engine/layers.js';
import type { Parameters } from '../engine/parameters.js';
import { hubertLoss, type LossWeights } from '../loss/hubert-loss.js';
import type { Regularization } from '../model/config.js';
import type { Encoder } from '../model/encoder.js';
import { drawSpanMask, type SpanMasking } from '../model/masking.js';
import { drawLayerDrop, drawNoise, type Noise } from '../model/noise.js';
import { HubertPretrainModel, type MaskedBatch, UNIT_HEAD_PREFIX } from '../model/pretrain-model.js';
import { type Instance, instantiate } from '../model/weights.js';
import { formatPercent } from '../support/format.js';
import { frameCount } from '../support/frames.js';
import type { Split } from '../support/layout.js';
import { Random } from '../support/random.js';
import type { ParameterGroup } from './optimizer.js';
import { splitRows } from './pieces.js';
import { writeStartingWeights } from './starting-weights.js';
import type { Metrics, Piece, Sums, Task } from './task.js';
import { sumOverBatches } from './validation.js';

export interface PretrainTaskOptions {
  description: ModelDescription & { head: UnitHead };
  data: Record<Split, { manifest: Manifest; labels: LabelSource & { close(): void } }>;
  stream: StreamOptions;
  workers?: number;
  masking: SpanMasking;
  regularization: Regularization;
  lossWeights: LossWeights;
  /** The last is the encoder's. */
  groups: ParameterGroup[];
  /** The first updates train the prediction head alone. */
  headOnlyUpdates: number;
  /** Opens a model to start from, and says whether its prediction head is kept. */
  openSource?(): Promise<{ model: StoredModel; keepsHead: boolean }>;
  /** More figures for a validation, worked out on rank 0. */
  inspect(encoder: Encoder, step: number): Promise<Metrics>;
}

export class PretrainTask implements Task {
  readonly description: ModelDescription;
  readonly parameters: Parameters;
  readonly groups: ParameterGroup[];
  readonly stream: TrainingStream;
  readonly sumNames = ['masked', 'unmasked', 'penalty', 'maskedCorrect', 'unmaskedCorrect', 'unmaskedCount'];
  readonly score = 'masked_loss';
  readonly warmupUpdates: number;
  private readonly validation: BatchPlan[];
  private readonly instance: Instance<HubertPretrainModel>;

  constructor(
    private readonly options: PretrainTaskOptions,
    private readonly context: Context,
  ) {
    const { description, data, stream, groups } = options;
    this.description = description;
    this.stream = new TrainingStream(data.train.manifest.lengths, stream);
    this.validation = validationPlans(data.valid.manifest.lengths, stream);
    this.instance = instantiate(
      context.engine,
      (weights) => new HubertPretrainModel(description.encoder, description.head, weights),
    );
    this.parameters = this.instance.parameters;
    this.groups = groups;
    this.warmupUpdates = Math.max(options.headOnlyUpdates, ...groups.map((group) => group.warmupUpdates));
  }

  async initialize(): Promise<void> {
    const source = await this.options.openSource?.();
    try {
      const takes = (name: string): boolean => source?.keepsHead || !name.startsWith(UNIT_HEAD_PREFIX);
      await writeStartingWeights(this.instance, this.options.stream.seed, this.context, source && { ...source, takes });
    } finally {
      source?.model.close();
    }
  }

  load(plans: Iterable<BatchPlan>, split: Split = 'train'): AsyncGenerator<Batch, void> {
    return loadBatches(plans, { ...this.options.data[split], workers: this.options.workers }, this.context);
  }

  trains(name: string, k: number): boolean {
    return k > this.options.headOnlyUpdates || name.startsWith(UNIT_HEAD_PREFIX);
  }

  skips(plan: BatchPlan): string[] {
    const dropped = this.layerDrop(plan);
    return this.instance.model.encoder.transformer.layerPrefixes.filter((_, i) => dropped[i]);
  }

  pieces(batch: Batch, maxSamples: number): Piece[] {
    const dropped = this.layerDrop(batch.plan);
    return this.maskAndSplit(batch, this.random('mask', batch.plan), maxSamples).map((piece, i) => {
      const noise = drawNoise(dropped, this.options.regularization, this.random('dropout', batch.plan, i));
      return () => this.forward(piece, noise);
    });
  }

  metrics(sums: Sums): Metrics {
    return {
      loss: sums.loss / sums.count,
      masked_loss: sums.masked / sums.count,
      unmasked_loss: sums.unmasked / sums.unmaskedCount,
      feature_penalty: sums.penalty / sums.count,
      masked_accuracy: sums.maskedCorrect / sums.count,
      unmasked_accuracy: sums.unmaskedCorrect / sums.unmaskedCount,
    };
  }

  status(metrics: Metrics): string {
    return `loss ${metrics.masked_loss.toFixed(3)}, acc ${formatPercent(metrics.masked_accuracy)}`;
  }

  async validate(step: number, maxSamples: number): Promise<Metrics | undefined> {
    const { engine, ranks } = this.context;
    const names = ['loss', 'count', ...this.sumNames];
    const size = names.length + this.options.description.head.classes;
    // The sums, and then how many masked frames had each label.
    const measure = (batch: Batch): Float64Array => {
      const values = new Float64Array(size);
      for (const piece of this.maskAndSplit(
        batch,
        new Random('validation mask', batch.plan.cursor.index),
        maxSamples,
      )) {
        engine.scope(() => {
          const sums = this.forward(piece);
          names.forEach((name, i) => {
            values[i] += typeof sums[name] === 'number' ? sums[name] : engine.read(sums[name])[0];
          });
        });
        for (const [frame, label] of piece.labels.entries()) values[names.length + label] += piece.mask[frame];
      }
      return values;
    };
    const totals = await sumOverBatches(this.validation, (own) => this.load(own, 'valid'), size, measure, this.context);
    if (!totals) return undefined;

    const sums = Object.fromEntries(names.map((name, i) => [name, totals[i]])) as Sums;
    const shares = totals.slice(names.length).flatMap((count) => (count > 0 ? [count / sums.count] : []));
    return {
      ...this.metrics(sums),
      label_entropy: -shares.reduce((sum, share) => sum + share * Math.log(share), 0),
      majority_accuracy: shares.reduce((most, share) => Math.max(most, share), 0),
      ...(ranks.rank === 0 ? await this.options.inspect(this.instance.model.encoder, step) : {}),
    };
  }

  close(): void {
    this.parameters.dispose();
    for (const { labels } of Object.values(this.options.data)) labels.close();
  }

  private forward(piece: MaskedBatch, noise?: Noise): Sums<Tensor | number> & { loss: Tensor } {
    const { engine } = this.context;
    const output = this.instance.model.forward(engine, piece, noise, this.options.regularization.featureGradMult);
    const { masked, unmasked } = output;
    const { featurePenalty, ...terms } = hubertLoss(engine, output, this.options.lossWeights);
    return {
      ...terms,
      penalty: featurePenalty,
      count: masked.labels.length,
      unmaskedCount: unmasked.labels.length,
      maskedCorrect: engine.countCorrect(masked.logits, masked.labels),
      unmaskedCorrect: engine.countCorrect(unmasked.logits, unmasked.labels),
    };
  }

  /**
   * Every row has as many masked frames as every other, and every piece keeps the batch's padded length, so the pieces'
   * feature penalties add up to the batch's.
   */
  private maskAndSplit({ waveforms, lengths, labels }: Batch, random: Random, maxSamples: number): MaskedBatch[] {
    const samples = waveforms.length / lengths.length;
    if (lengths.length === 0) return [];
    const frames = lengths.map((length) => frameCount(length));
    const mask = drawSpanMask(frames, frameCount(samples), this.options.masking, random);
    return splitRows(lengths.length, samples, maxSamples).map(({ of }) => ({
      waveforms: of(waveforms),
      lengths: of(lengths),
      labels: of(labels),
      mask: of(mask),
    }));
  }

  private layerDrop(plan: BatchPlan): boolean[] {
    return drawLayerDrop(this.description.encoder.layers, this.options.regularization, this.random('layer drop', plan));
  }

  private random(purpose: string, { cursor }: BatchPlan, piece = 0): Random {
    return new Random(this.options.stream.seed, purpose, cursor.epoch, cursor.index, piece);
  }
}
