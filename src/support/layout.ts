// Where things lie in an experiment folder. docs/reference/file-formats.md describes each file.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

export const SPLITS = ['train', 'valid'] as const;
export type Split = (typeof SPLITS)[number];

export function bySplit<Value>(of: (split: Split) => Value): Record<Split, Value> {
  return { train: of('train'), valid: of('valid') };
}

/** An iteration of pretraining, or fine-tuning: a folder with settings, metrics and checkpoints. */
export type RunName = number | 'finetune';

export const layout = {
  manifests: (exp: string): string => join(exp, 'manifests'),
  audioCache: (exp: string): string => join(exp, 'audio'),
  decoded: (exp: string): string => join(exp, 'decoded'),
  logs: (exp: string): string => join(exp, 'logs'),
  exports: (exp: string): string => join(exp, 'export'),
  budget: (exp: string): string => join(exp, 'budget.json'),
  report: (exp: string): string => join(exp, 'report.html'),
  run: (exp: string, run: RunName): string => join(exp, run === 'finetune' ? run : `iteration-${run}`),
  /** A round of fine-tuning before the present one. */
  round: (exp: string, round: number): string => join(exp, `round-${round}`),

  labels: (run: string): string => join(run, 'labels'),
  frozenFeatures: (run: string): string => join(run, 'frozen-features'),
  modelLabelling: (run: string): string => join(run, 'model-labelling'),
  settings: (run: string): string => join(run, 'config.json'),
  pendingSettings: (run: string): string => `${run}.pending.json`,
  metrics: (run: string): string => join(run, 'metrics.jsonl'),
  tensorboard: (run: string): string => join(run, 'tensorboard'),
  checkpoints: (run: string): string => join(run, 'checkpoints'),
  checkpoint: (run: string, step: number): string => join(run, 'checkpoints', `step-${step}`),
};

/** The iterations that have a folder, in ascending order. */
export function iterationsIn(exp: string): number[] {
  return numbered(exp, /^iteration-(\d+)$/);
}

/** The earlier rounds of fine-tuning, in ascending order. A folder of such a name with no checkpoints is someone else's. */
export function roundsIn(exp: string): number[] {
  return numbered(exp, /^round-(\d+)$/).filter((round) => checkpointSteps(layout.round(exp, round)).length > 0);
}

/** The steps that have a checkpoint, in ascending order. */
export function checkpointSteps(run: string): number[] {
  return numbered(layout.checkpoints(run), /^step-(\d+)$/);
}

function numbered(folder: string, pattern: RegExp): number[] {
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return names.flatMap((name) => pattern.exec(name)?.slice(1).map(Number) ?? []).sort((a, b) => a - b);
}
