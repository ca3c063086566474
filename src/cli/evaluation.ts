// Which kind of evaluation the flags of `evaluate` ask for.
import { existsSync } from 'node:fs';
import { readAlignments } from '../evaluate/alignments.js';
import { scoreUnitsFile } from '../evaluate/units-file.js';
import { evaluateClassifier, evaluateRecognition, evaluateUnits } from '../library/evaluate.js';
import type { Control } from '../pipeline/process/compute.js';
import { COMPUTE_SETTINGS } from '../settings/common.js';
import {
  CLASSIFIER_SCORE_SETTINGS,
  type EVALUATE_SETTINGS,
  LAYER_SCORE_SETTINGS,
  RECOGNITION_SCORE_SETTINGS,
} from '../settings/evaluate.js';
import { readRunSettings } from '../settings/stored.js';
import { keyOf, type TypedOptions } from '../settings/table.js';
import { UsageError } from '../support/errors.js';
import { iterationsIn, layout } from '../support/layout.js';
import {
  type ModelScores,
  ofClassifier,
  ofLayers,
  ofRecognition,
  ofSeveral,
  ofUnitsFile,
  type Printed,
} from './scores.js';

type Flags = TypedOptions<typeof EVALUATE_SETTINGS>;

/** These ask for the layers' scores, also beside --transcripts. */
const LAYER_FLAGS = ['measures', 'phones', 'abxItems', 'iteration', 'numClasses', 'labelsOnly'];
const MODEL_FLAGS = ['checkpoint', 'select', 'normalize', 'numClasses', 'measures', 'abxItems', 'transcripts'];

export async function scoresFor({ json, csv, ...flags }: Flags, control: Control): Promise<Printed> {
  if (json && csv) throw new UsageError('--json and --csv both say how to print the scores. Give one of them.');
  const { units, phones, output, checkpoint = [] } = flags;
  if (units && phones) {
    refuseOthers(flags, { units, phones, ...COMPUTE_SETTINGS }, 'does not apply to --units. Leave it out.');
    return ofUnitsFile(await scoreUnitsFile(units, readAlignments(phones)));
  }
  const score = asksForClasses(flags) ? scoreClasses : asksForErrorRates(flags) ? scoreErrorRates : scoreLayers;
  const checkpoints = [...new Set([checkpoint].flat())];
  if (checkpoints.length < 2) return score(flags, checkpoints[0], control);
  if (output) throw new UsageError('--output is for one model. Give one --checkpoint, or leave it out.');
  const models = new Map<string, ModelScores>();
  for (const model of checkpoints) {
    const scores = await score(flags, model, control);
    if (scores.entries(model).length === 0) {
      throw new UsageError(
        'Cluster use alone cannot show which model is better. Add --phones, or --measures ctc --transcripts PATH.',
      );
    }
    models.set(model, scores);
  }
  return ofSeveral(models);
}

function refuseOthers(flags: Flags, allowed: object, problem: string): void {
  const other = Object.keys(flags).find((name) => !(name in allowed));
  if (other) throw new UsageError(`--${keyOf(other)} ${problem}`);
}

function asksForClasses(flags: Flags): boolean {
  const { expDir = 'exp', labelled, labelColumn, transcripts } = flags;
  if (labelled !== undefined || labelColumn !== undefined) return true;
  if (transcripts !== undefined || !asksForErrorRates(flags)) return false;
  return readRunSettings(layout.run(expDir, 'finetune'))?.settings.task === 'classify';
}

function asksForErrorRates(flags: Flags): boolean {
  const { expDir = 'exp', transcripts, checkpoint, maxMinutes, seed } = flags;
  if (LAYER_FLAGS.some((name) => name in flags)) return false;
  const [isPretrained, isFinetuned] = [iterationsIn(expDir).length > 0, existsSync(layout.run(expDir, 'finetune'))];
  if (transcripts === undefined) return isFinetuned && !isPretrained && (maxMinutes ?? seed) === undefined;
  return transcripts === true || checkpoint !== undefined || isFinetuned || !isPretrained;
}

async function scoreClasses(flags: Flags, checkpoint: string | undefined, control: Control): Promise<ModelScores> {
  refuseOthers(flags, CLASSIFIER_SCORE_SETTINGS, 'does not apply to a classifier. Leave it out.');
  const labelled = flags.labelled === true ? undefined : flags.labelled;
  return ofClassifier(await evaluateClassifier({ ...flags, labelled, checkpoint }, control));
}

async function scoreErrorRates(flags: Flags, checkpoint: string | undefined, control: Control): Promise<ModelScores> {
  refuseOthers(flags, RECOGNITION_SCORE_SETTINGS, "is for the layers' scores. Leave it out, or add --measures ctc.");
  const transcripts = flags.transcripts === true ? undefined : flags.transcripts;
  return ofRecognition(await evaluateRecognition({ ...flags, transcripts, checkpoint }, control));
}

async function scoreLayers(flags: Flags, checkpoint: string | undefined, control: Control): Promise<ModelScores> {
  const { expDir = 'exp', transcripts, labelsOnly } = flags;
  const remedy = 'Add --transcripts alone, or leave it out.';
  refuseOthers(flags, LAYER_SCORE_SETTINGS, `is for a fine-tuned model's error rates. ${remedy}`);
  const unused = labelsOnly && MODEL_FLAGS.find((name) => name in flags);
  if (unused) throw new UsageError(`--${keyOf(unused)} is for a model's layers. Leave out either it or --labels-only.`);
  if (transcripts === true)
    throw new UsageError('The CTC probe needs a folder or a table. Name one after --transcripts.');
  return ofLayers(await evaluateUnits({ ...flags, expDir, transcripts, checkpoint }, control));
}
