// What every score says when its audio is some that the model was trained on.
import type { Monitor } from '../support/events.js';
import { formatCount } from '../support/format.js';

export type Phase = 'pretraining' | 'finetuning';

/** How many of the scored utterances the model was trained on. One that both phases had counts for fine-tuning. */
export type TrainedOn = Record<Phase, number>;

function describeTrainedOn({ pretraining, finetuning }: TrainedOn, utterances: number): string {
  const all = `of the ${formatCount(utterances, 'utterance')}`;
  if (finetuning === 0)
    return `The model was pretrained on ${formatCount(pretraining)} ${all}, so it may do worse on new speech.`;
  const more = pretraining > 0 ? `, and pretrained on ${formatCount(pretraining)} more` : '';
  return `The model was fine-tuned on ${formatCount(finetuning)} ${all}${more}. A score on training audio flatters it.`;
}

/** Pretraining has seen no text, so its audio is worth only a note. `title` says which score is meant. */
export function reportTrainedOn(trainedOn: TrainedOn, utterances: number, title: string, monitor: Monitor): void {
  const message = `${title}: ${describeTrainedOn(trainedOn, utterances)}`;
  monitor.report({ type: trainedOn.finetuning > 0 ? 'warning' : 'note', message });
}

export function trainedOnInBrief({ finetuning, pretraining }: TrainedOn): string {
  const parts = [
    finetuning > 0 && `fine-tuned on ${formatCount(finetuning)}`,
    pretraining > 0 && `pretrained on ${formatCount(pretraining)}`,
  ];
  return parts.filter(Boolean).join(', ');
}

/** To follow "On 40 utterances". */
export function trainedOnClause(trainedOn?: TrainedOn): string {
  return trainedOn ? `, with training audio (${trainedOnInBrief(trainedOn)})` : '';
}
