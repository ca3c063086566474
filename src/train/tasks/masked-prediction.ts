// Masked prediction of cluster labels.

import type { Batch } from '../../data/loader.js';
import type { Engine } from '../../engine/engine.js';
import { CLEAR_GAIN, gain, metric } from '../../evaluate/alarms.js';
import { type Meaning, PLATEAU_UPDATES } from '../../evaluate/verdict.js';
import { corporaIn } from '../../formats/corpus-metrics.js';
import type { MetricsRecord } from '../../formats/metrics-log.js';
import { hubertLoss, type LossWeights } from '../../loss/hubert-loss.js';
import { headOf } from '../../model/heads/index.js';
import { type MaskedBatch, predictMasked } from '../../model/masked-prediction.js';
import { drawSpanMask, type SpanMasking } from '../../model/masking.js';
import type { Noise } from '../../model/noise.js';
import { formatPercent } from '../../support/format.js';
import { frameCount } from '../../support/frames.js';
import { Random } from '../../support/random.js';
import { type Augmentation, augment } from '../augment.js';
import type { Learner } from '../learner.js';
import { splitRows } from '../pieces.js';
import type { Metrics, Piece, Sums, Task } from './task.js';

export interface MaskedPredictionOptions {
  masking: SpanMasking;
  lossWeights: LossWeights;
  augmentation: Augmentation;
  /** More figures for a validation. */
  inspect?(step: number): Promise<Metrics>;
}

export class MaskedPrediction implements Task {
  readonly meaning = MASKED_PREDICTION;
  readonly sumNames = ['masked', 'unmasked', 'penalty', 'maskedCorrect', 'unmaskedCorrect', 'unmaskedCount'];
  /** How many masked frames had each label. */
  readonly tallyNames: string[];

  constructor(
    private readonly engine: Engine,
    private readonly learner: Learner,
    private readonly options: MaskedPredictionOptions,
  ) {
    const { classes = 0 } = headOf(learner.options.description).units ?? {};
    this.tallyNames = Array.from({ length: classes }, (_, label) => `${label}`);
  }

  pieces(batch: Batch, maxSamples: number): Piece[] {
    const heard = augment(batch, this.options.augmentation, this.learner.random('augment', batch.plan));
    const pieces = this.maskAndSplit(heard, this.learner.random('mask', batch.plan), maxSamples);
    return pieces.map((piece, i) => () => this.forward(piece, this.learner.noise(batch.plan, i)));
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

  measure(batch: Batch, maxSamples: number): Piece[] {
    const random = new Random('validation mask', batch.plan.cursor.index);
    return this.maskAndSplit(batch, random, maxSamples).map((piece) => () => {
      const counts: Record<string, number> = {};
      for (const [frame, label] of piece.labels.entries()) counts[label] = (counts[label] ?? 0) + piece.mask[frame];
      return { ...counts, ...this.forward(piece) };
    });
  }

  conclude(sums: Sums): Metrics {
    const shares = this.tallyNames.flatMap((label) => (sums[label] > 0 ? [sums[label] / sums.count] : []));
    return {
      label_entropy: -shares.reduce((sum, share) => sum + share * Math.log(share), 0),
      majority_accuracy: shares.reduce((most, share) => Math.max(most, share), 0),
    };
  }

  async inspect(step: number): Promise<Metrics> {
    return (await this.options.inspect?.(step)) ?? {};
  }

  private forward(piece: MaskedBatch, noise?: Noise): ReturnType<Piece> {
    const { engine, learner } = this;
    const output = predictMasked(engine, learner.model, piece, noise, learner.options.regularization.featureGradMult);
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
    const frames = lengths.map((length) => frameCount(length));
    const mask = drawSpanMask(frames, frameCount(samples), this.options.masking, random);
    return splitRows(lengths.length, samples, maxSamples).map(({ of }) => ({
      waveforms: of(waveforms),
      lengths: of(lengths),
      labels: of(labels),
      mask: of(mask),
    }));
  }
}

export const MASKED_PREDICTION: Meaning = {
  loss: 'masked_loss',
  score: { metric: 'masked_loss', name: 'loss', margin: 2 * CLEAR_GAIN, format: (loss) => loss.toFixed(2) },
  status: (metrics) => `loss ${metrics.masked_loss.toFixed(3)}, acc ${formatPercent(metrics.masked_accuracy)}`,
  plateau: (warmupUpdates) => Math.max(PLATEAU_UPDATES, warmupUpdates),
  isLearning: (last) => gain(last) >= CLEAR_GAIN,
  noProgress: {
    symptom: 'the model predicts masked frames no better than a count of the labels does',
    advice: 'Try a --learning-rate 3 times lower or higher, and more audio in each update with --seconds-per-update.',
  },
  figures,
};

function figures(valid: readonly MetricsRecord[]): string[] {
  const last = valid.at(-1);
  const of = (name: string): number => metric(last, name);
  const lines: string[] = [];
  if (Number.isFinite(gain(last))) {
    const distance = `${Math.abs(gain(last)).toFixed(2)} nats ${gain(last) > 0 ? 'below' : 'above'}`;
    lines.push(
      `Masked loss ${of('masked_loss').toFixed(2)} is ${distance} the labels' entropy of ${of('label_entropy').toFixed(2)}.`,
    );
  }
  if (Number.isFinite(of('masked_accuracy') + of('majority_accuracy'))) {
    lines.push(
      `Masked accuracy is ${formatPercent(of('masked_accuracy'))}; always guessing the commonest label gives ${formatPercent(of('majority_accuracy'))}.`,
    );
  }
  for (const [name, record] of corporaIn(last)) {
    const [loss, entropy] = ['masked_loss', 'label_entropy'].map((figure) => metric(record, figure).toFixed(2));
    if (Number.isFinite(gain(record)))
      lines.push(`On ${name} the masked loss is ${loss}, against an entropy of ${entropy}.`);
  }
  if (gain(last) >= CLEAR_GAIN && of('unmasked_accuracy') < 0.95 * metric(valid.at(-2), 'unmasked_accuracy')) {
    lines.push('Unmasked accuracy fell, which is normal where unmasked frames have no loss.');
  }
  if (Number.isFinite(of('pnmi'))) lines.push(`PNMI is ${of('pnmi').toFixed(3)}, at layer ${of('pnmi_layer')}.`);
  return lines;
}
