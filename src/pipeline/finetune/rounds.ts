// Rounds of fine-tuning. The present one is always EXP/finetune, and each before it is EXP/round-N.

import { existsSync, renameSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { chosenEarlier, type RoundOutcome, readOutcome, writeOutcome } from '../../checkpoints/rounds.js';
import { modelLabelledCount } from '../../data/transcripts/record.js';
import type { Context } from '../../engine/context.js';
import { CLASSIFICATION_SCORES, macroF1Difference } from '../../evaluate/classification.js';
import { errorShares, RECOGNITION_SCORES } from '../../evaluate/error-statistics.js';
import { pairedDifference } from '../../evaluate/resampling.js';
import type { ScoreFolder, StoredScores } from '../../evaluate/score-files.js';
import type { Request } from '../../settings/request.js';
import type { FinetunePlan, Round } from '../../settings/resolve-finetune.js';
import { readRunSettings } from '../../settings/stored.js';
import { type Monitor, progressOnly } from '../../support/events.js';
import { explained } from '../../support/files.js';
import { layout, roundsIn } from '../../support/layout.js';
import { type ClassifierScores, scoreClassifier } from '../evaluate/classifier.js';
import type { SetScores } from '../evaluate/score-set.js';
import { type RecognitionScores, scoreRecognition } from '../inference/transcribe-score.js';

/** The settings that say what the model is. Every round keeps the first one's. */
export const OF_THE_MODEL = [
  ...['task', 'recipe', 'checkpoint', 'select', 'keepHead', 'letterCase', 'punctuation'],
  ...['modelName', 'width', 'layers', 'frontEnd', 'block', 'normalize'],
];
export const OF_SELF_TRAINING = ['untranscribed', 'teacher', 'lm', 'confidentShare'];

/** These name models by their folders, and so go with the round that they scored. */
const SCORE_FOLDERS = ['recognition', 'classification'];

/** Undefined in the first. */
export function presentRound(expDir: string): Round | undefined {
  const [last, from] = [roundsIn(expDir).at(-1), chosenEarlier(expDir)];
  return last === undefined || from === undefined ? undefined : { number: last + 1, from };
}

/** Of a round that has ended: whether self-training is asked for that it did not do. */
export function isSelfTrainingDue({ expDir, explicit }: Request): boolean {
  const run = layout.run(expDir, 'finetune');
  const stored = readRunSettings(run)?.settings ?? {};
  const differs = (name: string): boolean =>
    name in explicit.all && !isDeepStrictEqual(explicit.all[name], stored[name]);
  return Boolean(explicit.all.untranscribed) && (modelLabelledCount(run) === 0 || OF_SELF_TRAINING.some(differs));
}

/** Makes room for a new round. Gives the way back, for a round that is refused before it has begun. */
export function retireRound(expDir: string, monitor: Monitor): () => void {
  const number = presentRound(expDir)?.number ?? 1;
  const [run, retired] = [layout.run(expDir, 'finetune'), layout.round(expDir, number)];
  const scores = SCORE_FOLDERS.map((name) => [join(expDir, name), join(run, name)]);
  const moves = [...scores.filter(([from, to]) => existsSync(from) && !existsSync(to)), [run, retired]];
  for (const [from, to] of moves) explained(from, () => renameSync(from, to));
  monitor.report({ type: 'note', message: `Round ${number + 1} begins. Round ${number} is now in ${retired}.` });
  return () => {
    rmSync(run, { recursive: true, force: true });
    for (const [from, to] of moves.toReversed()) explained(to, () => renameSync(to, from));
    monitor.report({ type: 'note', message: `Round ${number} is back in ${run}.` });
  };
}

/** Scores a round that has ended, and the one that it started from, for the report and for the choice between them. */
export async function concludeRound(
  { settings, round }: FinetunePlan,
  context: Context,
): Promise<RoundOutcome | undefined> {
  const { expDir, task } = settings;
  const run = layout.run(expDir, 'finetune');
  const { score, folder, compare } = COMPARISONS[task] as unknown as Comparison<SetScores>;
  const scoreOf = async (checkpoint: string): Promise<SetScores> => {
    const scores = await score({ expDir, checkpoint }, progressOnly(context));
    folder.write(expDir, { ...scores, system: relative(expDir, scores.model) });
    return scores;
  };
  // A round that has been scored may be exported again without its data.
  if (!round) {
    if (task === 'classify' && folder.files(expDir).length === 0) await scoreOf(run);
    return undefined;
  }
  if (!readOutcome(run)) {
    const before = await scoreOf(layout.round(expDir, round.from));
    writeOutcome(run, { ...round, ...compare(before, await scoreOf(run)) });
  }
  return readOutcome(run);
}

interface Comparison<Scores> {
  /** On the present round's validation set. */
  score(options: { expDir: string; checkpoint: string }, context: Context): Promise<Scores>;
  folder: Omit<ScoreFolder<Scores & StoredScores>, 'read'>;
  compare(before: Scores, after: Scores): Omit<RoundOutcome, keyof Round>;
}

const COMPARISONS: { transcribe: Comparison<RecognitionScores>; classify: Comparison<ClassifierScores> } = {
  transcribe: {
    score: scoreRecognition,
    folder: RECOGNITION_SCORES,
    compare: (before, after) => ({
      ...{ isChosen: after.cer <= before.cer, measure: 'CER', before: before.cer, after: after.cer },
      interval: pairedDifference(errorShares(before.perUtterance).cer, errorShares(after.perUtterance).cer)?.interval,
      earlier: { cer: before.cer, wer: before.wer },
    }),
  },
  classify: {
    score: scoreClassifier,
    folder: CLASSIFICATION_SCORES,
    compare: (before, after) => ({
      isChosen: after.macroF1 >= before.macroF1,
      measure: 'Macro F1',
      before: before.macroF1,
      after: after.macroF1,
      interval: macroF1Difference(before.perUtterance, after.perUtterance),
      earlier: { accuracy: before.accuracy, macroF1: before.macroF1 },
    }),
  },
};
