// What scoring a recogniser and scoring a classifier share: the table of --output, the failures, and training audio.

import type { OpenOptions } from '../../checkpoints/open.js';
import type { Context } from '../../engine/context.js';
import type { TrainedOn } from '../../evaluate/trained-on.js';
import { tsvLine } from '../../formats/tsv.js';
import { PretrainError } from '../../support/errors.js';
import { layout } from '../../support/layout.js';
import { beginsWith, type Inputs, type OverwriteOption, openNamedOutput } from '../../support/outputs.js';
import { filesBehind } from '../experiment-files.js';
import type { Failure, Spoken, TranscribedInputs } from '../inference/audio-inputs.js';
import { checkTrainedOn, scoredLineage } from './trained-on.js';

export interface SetScores {
  model: string;
  /** Those with no audio, no transcript or label, or audio that cannot be read. */
  leftOut: number;
  /** Those of them that are missing or cannot be read. */
  failed?: Failure[];
  /** Absent if the model is not known to have been trained on any of the audio. */
  trainedOn?: TrainedOn;
}

interface Scorer<Scores> {
  /** Of the table, after the path and the reference. */
  headings: string[];
  /** The files that the command reads, beside the model and the audio. */
  sources: (string | undefined)[];
  /** Runs the model. Each utterance that it heard gets a row, which starts with its reference. */
  score(
    checkpoint: string,
  ): Promise<{ model: string; scores: Scores; rows: Map<Spoken, (string | number)[]>; failed: Failure[] }>;
}

export async function scoreSet<Scores>(
  set: TranscribedInputs,
  options: OpenOptions & OverwriteOption & { expDir?: string; checkpoint?: string; output?: string },
  context: Context,
  { headings, sources, score }: Scorer<Scores>,
): Promise<Scores & SetScores> {
  const { expDir = 'exp', checkpoint = expDir, output, overwrite } = options;
  const kind = { name: 'a table that evaluate wrote', is: beginsWith(RegExp(`^path\treference\t${headings[0]}\t`)) };
  const read = (): Inputs => [...sources, ...set.inputs.map(({ file }) => file), ...filesBehind(checkpoint, expDir)];
  // Opened first, so that a place that cannot be written to costs no computing.
  const table =
    output === undefined ? undefined : openNamedOutput(output, kind, { flag: '--output', overwrite, inputs: read() });
  try {
    const { model, scores, rows, failed: unread } = await score(checkpoint);
    if (rows.size === 0) {
      throw new PretrainError('None of the audio could be read, so there is nothing to score. Check its paths.');
    }
    table?.write(tsvLine(['path', 'reference', ...headings]));
    for (const [{ path }, cells] of rows) table?.write(tsvLine([path, ...cells]));
    table?.commit();
    const lineage = await scoredLineage({ ...options, checkpoint }, [layout.run(expDir, 'finetune')], context);
    const trainedOn = await checkTrainedOn(lineage, [...rows.keys()], model, context);
    const [failed, leftOut] = [[...(set.failed ?? []), ...unread], set.leftOut + set.inputs.length - rows.size];
    return { model, ...scores, leftOut, ...(failed.length > 0 && { failed }), ...(trainedOn && { trainedOn }) };
  } finally {
    table?.discard();
  }
}
