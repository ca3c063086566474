// Is it learning? Answered from a run's metrics alone, with no transcripts.
import type { MetricsRecord } from '../formats/metrics-log.js';
import { formatCount, formatPercent } from '../support/format.js';
import {
  type Alarm,
  badLabels,
  CLEAR_GAIN,
  collapse,
  divergence,
  gain,
  type History,
  metric,
  overfitting,
  starvedLoader,
} from './alarms.js';

export type Status = 'too-early' | 'learning' | 'overfitting' | 'not-learning' | 'collapsed' | 'diverged';

export interface Verdict {
  status: Status;
  /** The answer in one sentence, then the figures behind it. */
  lines: string[];
  alarms: Alarm[];
}

export interface Schedule {
  warmupUpdates: number;
  maxUpdates: number;
  /** A moving average is validated in place of the weights, and trails them by 1 / (1 − decay) updates. */
  emaDecay?: number;
}

/** However short its warm-up, a healthy model can sit at the labels' entropy for several hundred updates. */
const PLATEAU_UPDATES = 1000;
/** Repeating "the an to" for the right length, deaf to the audio, has a character error rate of 0.66 on LibriSpeech. */
const CLEAR_CER = 0.6;

/** Judges pretraining, or fine-tuning when the records hold `cer`. */
export function judge(records: readonly MetricsRecord[], schedule: Schedule): Verdict {
  const [train, valid] = ['train', 'valid'].map((split) => records.filter((record) => record.split === split));
  const last = valid.at(-1);
  const pretraining = records.some((record) => 'masked_loss' in record);
  const { warmupUpdates, emaDecay = 0 } = schedule;
  // Fine-tuning's warm-up counts the time that the encoder is frozen, and its plateau only starts after that.
  const plateau = pretraining ? Math.max(PLATEAU_UPDATES, warmupUpdates) : warmupUpdates + PLATEAU_UPDATES;
  const patience = plateau + Math.round((3 * emaDecay) / (1 - emaDecay));
  const history: History = {
    train,
    valid,
    loss: pretraining ? 'masked_loss' : 'loss',
    early: (last?.step ?? 0) < patience,
  };
  const learning = pretraining ? gain(last) >= CLEAR_GAIN : metric(last, 'cer') < CLEAR_CER;

  // One cause explains the symptoms after it, so only the first is given.
  const cause = badLabels(history) ?? divergence(history) ?? collapse(history) ?? overfitting(history);
  const problem = cause ?? (learning || history.early ? undefined : noProgress(pretraining, last?.step ?? 0));
  const status = problem ? STATUS_OF[problem.name] : learning ? 'learning' : 'too-early';
  const answer = status === 'too-early' ? tooEarly(last, patience, schedule) : ANSWERS[status];
  return {
    status,
    lines: [answer, ...(last ? (pretraining ? pretrainingFigures(valid) : finetuningFigures(last)) : [])],
    alarms: [problem, starvedLoader(history)].filter((alarm) => alarm !== undefined),
  };
}

const STATUS_OF: Record<Alarm['name'], Status> = {
  'bad-labels': 'not-learning',
  divergence: 'diverged',
  collapse: 'collapsed',
  'no-progress': 'not-learning',
  overfitting: 'overfitting',
  'starved-loader': 'learning',
};

const ANSWERS = {
  learning: 'It is learning.',
  overfitting: 'It is learning the training set by heart.',
  'not-learning': 'It is not learning.',
  collapsed: 'It has collapsed.',
  diverged: 'It has diverged.',
};

function tooEarly(last: MetricsRecord | undefined, patience: number, { maxUpdates }: Schedule): string {
  if (!last) return 'Too early to tell: there has been no validation yet.';
  const opening = last.step >= maxUpdates ? 'Too short a run to tell' : 'Too early to tell';
  return `${opening}: a plateau is normal for up to ${formatCount(patience, 'update')}.`;
}

function noProgress(pretraining: boolean, step: number): Alarm {
  const symptom = pretraining
    ? 'the model predicts masked frames no better than a count of the labels does'
    : 'the model still gets most characters wrong';
  return {
    name: 'no-progress',
    message: `After ${formatCount(step, 'update')} ${symptom}.`,
    advice: pretraining
      ? 'Try a --learning-rate 3 times lower or higher, and more audio in each update with --seconds-per-update.'
      : 'Check that each transcript belongs to its audio, then try a higher --learning-rate.',
  };
}

function pretrainingFigures(valid: readonly MetricsRecord[]): string[] {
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
  if (gain(last) >= CLEAR_GAIN && of('unmasked_accuracy') < 0.95 * metric(valid.at(-2), 'unmasked_accuracy')) {
    lines.push('Unmasked accuracy fell, which is normal: the recipe puts no loss on unmasked frames.');
  }
  if (Number.isFinite(of('pnmi'))) lines.push(`PNMI is ${of('pnmi').toFixed(3)}, at layer ${of('pnmi_layer')}.`);
  return lines;
}

function finetuningFigures(last: MetricsRecord): string[] {
  const [cer, wer] = [metric(last, 'cer'), metric(last, 'wer')];
  if (!Number.isFinite(cer + wer)) return [];
  return [`The character error rate is ${formatPercent(cer)}, and the word error rate ${formatPercent(wer)}.`];
}
