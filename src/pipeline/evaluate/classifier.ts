// A classifier's accuracy and macro F1 on a labelled set.

import { normalizeLabel, readLabelled } from '../../data/transcripts/labelled.js';
import type { Context } from '../../engine/context.js';
import { type ClassStatistics, classStatistics, type Guess } from '../../evaluate/classification.js';
import type { Classified } from '../../runtime/classes.js';
import type { ClassifierScoreOptions } from '../../settings/evaluate.js';
import { readRunSettings } from '../../settings/stored.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { layout } from '../../support/layout.js';
import { listValidationInputs, type Spoken, spokenIn, type TranscribedInputs } from '../inference/audio-inputs.js';
import { classifyEach } from '../inference/classify.js';
import { type SetScores, scoreSet } from './score-set.js';

export type ClassifierScores = ClassStatistics & SetScores;

export async function scoreClassifier(options: ClassifierScoreOptions, context: Context): Promise<ClassifierScores> {
  const { expDir = 'exp', labelled } = options;
  const set = labelled === undefined ? listValidationInputs(expDir) : await listLabelled(labelled, options, context);
  return scoreSet(set, options, context, {
    headings: ['guess', 'probability'],
    sources: [labelled],
    async score(checkpoint) {
      const [guesses, rows] = [[] as Guess[], new Map<Spoken, string[]>()];
      const take = (input: Spoken, { label, probabilities }: Classified): void => {
        guesses.push({ name: input.name, label: input.text, guess: normalizeLabel(label) });
        rows.set(input, [input.text, label, probabilities[label].toFixed(4)]);
      };
      const { source, labels, failed } = await classifyEach(set.inputs, { ...options, checkpoint }, context, take);
      const [scores, known] = [classStatistics(guesses), new Set(labels.map(normalizeLabel))];
      const unknown = scores.perClass.filter(({ label }) => !known.has(label));
      if (unknown.length > 0) {
        const message =
          `The model lacks ${formatCount(unknown.length, 'class')} of this set, such as ${JSON.stringify(unknown[0].label)}. ` +
          `Those count as errors. Its own labels are like ${JSON.stringify(labels[0])}.`;
        context.report({ type: 'warning', message });
      }
      return { model: source, scores, rows, failed };
    },
  });
}

async function listLabelled(
  path: string,
  options: ClassifierScoreOptions,
  monitor: Monitor,
): Promise<TranscribedInputs> {
  const { expDir = options.checkpoint ?? 'exp' } = options;
  const { labelColumn = readRunSettings(layout.run(expDir, 'finetune'))?.settings.labelColumn as string | undefined } =
    options;
  return spokenIn(await readLabelled(path, 'valid', { expDir, labelColumn }, monitor), monitor);
}
