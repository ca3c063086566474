// Masked prediction of cluster labels.

import { withoutPadding } from '../../data/collate.js';
import { PCM_SCALE } from '../../data/rows/decoding.js';
import type { Engine } from '../../engine/engine.js';
import type { Tensor } from '../../engine/layers.js';
import type { Inputs } from '../../engine/recording.js';
import { CLEAR_GAIN, gain, metric } from '../../evaluate/alarms.js';
import { type Meaning, PLATEAU_UPDATES } from '../../evaluate/verdict.js';
import { corporaIn } from '../../formats/corpus-metrics.js';
import type { MetricsRecord } from '../../formats/metrics-log.js';
import { hubertLoss, type LossWeights } from '../../loss/hubert-loss.js';
import { type MaskedRows, predictFrames } from '../../loss/masked-prediction.js';
import { drawSpanMask, drawSpans, type SpanMasking } from '../../loss/masking.js';
import { headOf } from '../../model/heads/index.js';
import type { Noise } from '../../model/noise.js';
import { formatPercent } from '../../support/format.js';
import { frameCount } from '../../support/frames.js';
import { Random } from '../../support/random.js';
import { type Augmentation, augment, drawAugmentation } from '../augment.js';
import type { TargetBatch } from '../feeds/feed.js';
import type { Learner } from '../learner.js';
import { type Rows, splitRows } from '../pieces.js';
import type { Metrics, Piece, Prepared, Sums, Task } from './task.js';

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

  prepare(batch: TargetBatch, maxSamples: number): Prepared {
    const { learner } = this;
    const inputs = {
      ...this.inputsOf(batch, learner.random('mask', batch.plan)),
      ...drawAugmentation(batch.lengths, this.options.augmentation, learner.random('augment', batch.plan)),
    };
    const pieces = (tensors: Record<string, Tensor>): Piece[] =>
      piecesOf(batch, maxSamples).map(
        (rows, i) => () => this.forward(this.hear(batch, tensors, rows), learner.noise(batch, i)),
      );
    return { inputs, pieces };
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

  measure(batch: TargetBatch, maxSamples: number): Prepared {
    const inputs = this.inputsOf(batch, new Random('validation mask', batch.plan.cursor.index));
    const pieces = (tensors: Record<string, Tensor>): Piece[] =>
      piecesOf(batch, maxSamples).map((rows) => () => {
        const [counts, mask]: [Record<string, number>, ArrayLike<number>] = [{}, rows.of(inputs.mask.values)];
        for (const [frame, label] of rows.of(batch.labels).entries())
          counts[label] = (counts[label] ?? 0) + mask[frame];
        return { ...counts, ...this.forward(this.hear(batch, tensors, rows)) };
      });
    return { inputs, pieces };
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

  /** Whole rows are masked on the device. Other batches get torchaudio's mask, which needs the host. */
  private inputsOf(batch: TargetBatch, random: Random): Inputs {
    const { masking } = this.options;
    const [rows, samples] = [batch.lengths.length, batch.waveforms.length / batch.lengths.length];
    const shape = [rows, frameCount(samples)];
    const audio = {
      waveforms: { values: batch.waveforms, shape: [rows, samples] },
      labels: { values: withoutPadding(batch), shape },
    };
    if (!batch.isRows) {
      const frames = batch.lengths.map((length) => frameCount(length));
      return { ...audio, mask: { values: drawSpanMask(frames, shape[1], masking, random), shape } };
    }
    const { seeds, spans } = drawSpans(rows, shape[1], masking, random);
    return { ...audio, seeds: { values: seeds, shape: [rows] }, spans: { values: spans, shape: [rows] } };
  }

  /** Some rows of a batch as the model is to hear them. */
  private hear(batch: TargetBatch, tensors: Record<string, Tensor>, { first, end, of }: Rows): MaskedRows {
    const { engine, options } = this;
    const lengths = of([...batch.lengths]);
    return engine.scope(() => {
      const own = Object.fromEntries(Object.entries(tensors).map(([name, x]) => [name, engine.rows(x, first, end)]));
      const isPcm = batch.waveforms instanceof Int16Array;
      const waveforms = isPcm ? (engine.math.multiply(own.waveforms, 1 / PCM_SCALE) as Tensor) : own.waveforms;
      const padding = engine.lengths(lengths, waveforms.shape[1]);
      const heard = augment(
        engine,
        { waveforms, labels: own.labels },
        tensors.waveforms,
        own,
        options.augmentation,
        padding,
      );
      const mask = own.mask ?? engine.spanMask(own.seeds, own.spans, own.labels.shape[1], options.masking.spanLength);
      return { ...heard, lengths, mask };
    });
  }

  private forward(rows: MaskedRows, noise?: Noise): ReturnType<Piece> {
    const { engine, learner } = this;
    const output = predictFrames(engine, learner.model, rows, noise, learner.options.regularization.featureGradMult);
    const { featurePenalty, ...terms } = hubertLoss(engine, output, this.options.lossWeights);
    const isCorrect = engine.isCorrect(output.logits, output.targets);
    return {
      ...terms,
      penalty: featurePenalty,
      count: output.maskedFrames,
      unmaskedCount: engine.sum(output.isUnmasked),
      maskedCorrect: engine.sum(isCorrect, output.isMasked),
      unmaskedCorrect: engine.sum(isCorrect, output.isUnmasked),
    };
  }
}

/**
 * Every piece keeps the batch's padded length. Where every row has as many masked frames as every other, the pieces'
 * feature penalties then add up to the batch's.
 */
function piecesOf({ waveforms, lengths }: TargetBatch, maxSamples: number): Rows[] {
  return splitRows(lengths.length, waveforms.length / lengths.length, maxSamples);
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
