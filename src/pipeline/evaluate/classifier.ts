// A classifier's accuracy and macro F1 on a labelled set.

import { normalizeLabel, readLabelled } from '../../data/transcripts/labelled.js';
import type { Context } from '../../engine/context.js';
import { type ClassStatistics, classStatistics, type Guess } from '../../evaluate/classification.js';
import type { TrainedOn } from '../../evaluate/trained-on.js';
import { tsvLine } from '../../formats/tsv.js';
import type { ClassifierScoreOptions } from '../../settings/evaluate.js';
import { readRunSettings } from '../../settings/stored.js';
import { PretrainError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { layout } from '../../support/layout.js';
import { beginsWith, type Kind, openNamedOutput } from '../../support/outputs.js';
import { filesBehind } from '../experiment-files.js';
import {
  type Failure,
  inputsOf,
  listValidationInputs,
  reportLeftOut,
  type TranscribedInputs,
} from '../inference/audio-inputs.js';
import { classifyEach } from '../inference/classify.js';
import { checkTrainedOn, scoredLineage } from './trained-on.js';

const GUESSES: Kind = { name: 'a table that evaluate wrote', is: beginsWith(/^path\treference\tguess\t/) };

export interface ClassifierScores extends ClassStatistics {
  model: string;
  /** Those with no audio, no label, or audio that cannot be read. */
  leftOut: number;
  /** Those of them that are missing or cannot be read. */
  failed?: Failure[];
  /** Absent if the model is not known to have been trained on any of the audio. */
  trainedOn?: TrainedOn;
}

export async function scoreClassifier(options: ClassifierScoreOptions, context: Context): Promise<ClassifierScores> {
  const { expDir = 'exp', checkpoint = expDir, labelled, output, overwrite } = options;
  const set = labelled === undefined ? listValidationInputs(expDir) : await listLabelled(labelled, options, context);
  const inputs = (): string[] =>
    [labelled ?? [], set.inputs.map(({ file }) => file), [...filesBehind(checkpoint, expDir)]].flat();
  // Opened first, so that a place that cannot be written to costs no computing.
  const table =
    output === undefined
      ? undefined
      : openNamedOutput(output, GUESSES, { flag: '--output', overwrite, inputs: inputs() });
  try {
    const [guesses, heard] = [[] as Guess[], [] as TranscribedInputs['inputs']];
    table?.write(tsvLine(['path', 'reference', 'guess', 'probability']));
    const model = await classifyEach(
      set.inputs,
      { ...options, checkpoint },
      context,
      (input, { label, probabilities }) => {
        heard.push(input);
        guesses.push({ name: input.name, label: input.text, guess: normalizeLabel(label) });
        table?.write(tsvLine([input.path, input.text, label, probabilities[label].toFixed(4)]));
      },
    );
    if (heard.length === 0) {
      throw new PretrainError('None of the audio could be read, so there is nothing to score. Check its paths.');
    }
    table?.commit();
    const statistics = classStatistics(guesses);
    const known = new Set(model.labels.map(normalizeLabel));
    const unknown = statistics.perClass.filter(({ label }) => !known.has(label));
    if (unknown.length > 0) {
      const message =
        `The model lacks ${formatCount(unknown.length, 'class')} of this set, such as ${JSON.stringify(unknown[0].label)}. ` +
        `Those count as errors. Its own labels are like ${JSON.stringify(model.labels[0])}.`;
      context.report({ type: 'warning', message });
    }
    const lineage = await scoredLineage({ ...options, checkpoint }, [layout.run(expDir, 'finetune')], context);
    const trainedOn = await checkTrainedOn(lineage, heard, model.source, context);
    const failed = [...(set.failed ?? []), ...model.failed];
    return {
      ...{ model: model.source, ...statistics, leftOut: set.leftOut + model.failed.length },
      ...(failed.length > 0 && { failed }),
      ...(trainedOn && { trainedOn }),
    };
  } finally {
    table?.discard();
  }
}

async function listLabelled(
  path: string,
  options: ClassifierScoreOptions,
  monitor: Monitor,
): Promise<TranscribedInputs> {
  const { expDir = options.checkpoint ?? 'exp' } = options;
  const { labelColumn = readRunSettings(layout.run(expDir, 'finetune'))?.settings.labelColumn as string | undefined } =
    options;
  const set = await readLabelled(path, 'valid', { expDir, labelColumn }, monitor);
  const failed = reportLeftOut(set, monitor);
  return { inputs: inputsOf(set) as TranscribedInputs['inputs'], leftOut: set.leftOut.length, failed };
}
