// What a model card can say of how a model was made, from the records of the runs that led to it.

import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { findCheckpoint, isFinetuning } from '../checkpoints/find.js';
import { splitLanguage } from '../checkpoints/language.js';
import { isHubName } from '../checkpoints/open.js';
import { CHECKPOINT_FILES } from '../checkpoints/own.js';
import { readOutcome } from '../checkpoints/rounds.js';
import type { StoredModel } from '../checkpoints/stored-model.js';
import { corporaOf, hasManifests, readSnapshot } from '../data/manifest-snapshot.js';
import { modelLabelledCount } from '../data/transcripts/record.js';
import { metric } from '../evaluate/alarms.js';
import type { Provenance, TrainingRecord } from '../export/model-card.js';
import { readMetrics } from '../formats/metrics-log.js';
import { type RunSettings, readRunSettings } from '../settings/stored.js';
import { keyOf } from '../settings/table.js';
import { PretrainError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import { layout, type Split } from '../support/layout.js';

/** None of these can hold a path or a name. */
const RECIPE = [
  'recipe',
  'trainLayers',
  'numClasses',
  'optimizer',
  'learningRate',
  'schedule',
  'secondsPerUpdate',
  'maskProb',
];
/** The hub's name of each metric, and ours. */
const METRICS = { cer: 'cer', wer: 'wer', accuracy: 'accuracy', f1: 'macro_f1' };

/** The scores are left out unless the model `isWhole`, as it was validated. */
export function provenanceOf(model: StoredModel, isWhole: boolean, monitor: Monitor): Provenance {
  const { checkpoint, source, license } = model;
  if (!checkpoint) return { base: hubNameOf(source), license, isDerived: true, runs: [] };
  const provenance: Provenance = { isDerived: false, runs: [] };
  try {
    // A Set's iterator visits what is added meanwhile, and nothing twice.
    const checkpoints = new Set([checkpoint]);
    for (const folder of checkpoints) {
      const run = dirname(dirname(folder));
      const stored = readRunSettings(run);
      if (!stored || !hasManifests(homeOf(run))) break;
      provenance.runs.unshift(recordOf(folder, stored));
      const { checkpoint: tunedFrom, initFrom, keepHead } = stored.settings;
      const before = readOutcome(run)?.from;
      const round = before === undefined ? undefined : findCheckpoint(layout.round(dirname(run), before));
      const start = round ?? (isFinetuning(run) ? tunedFrom : initFrom);
      if (typeof start !== 'string') break;
      const earlier = findCheckpoint(start, { pretrainingOnly: !keepHead });
      if (earlier) checkpoints.add(earlier);
      else Object.assign(provenance, { base: hubNameOf(start), license: stored.source?.license, isDerived: true });
    }
    // It is the moving average that is validated, where there is one.
    const isValidated = existsSync(join(checkpoint, CHECKPOINT_FILES.average)) === (source !== checkpoint);
    if (isWhole && isValidated && provenance.runs.length > 0) provenance.scores = scoresOf(checkpoint);
  } catch (error) {
    if (!(error instanceof PretrainError)) throw error;
    monitor.report({ type: 'warning', message: `The model card does not tell all of the training. ${error.message}` });
  }
  return provenance;
}

function hubNameOf(reference: string): string | undefined {
  return isHubName(reference) ? splitLanguage(reference).name.split('@')[0] : undefined;
}

const homeOf = (run: string): string => (isFinetuning(run) ? run : dirname(run));
const stepOf = (checkpoint: string): number => Number(/\d+$/.exec(basename(checkpoint))?.[0] ?? 0);

function totalsOf(run: string, split: Split): Pick<TrainingRecord, 'seconds' | 'utterances'> {
  const corpora = corporaOf(readSnapshot(homeOf(run))).map(({ splits }) => splits[split]);
  const sum = (name: 'seconds' | 'utterances'): number => corpora.reduce((total, corpus) => total + corpus[name], 0);
  return { seconds: sum('seconds'), utterances: sum('utterances') };
}

function recordOf(checkpoint: string, { settings }: RunSettings): TrainingRecord {
  const run = dirname(dirname(checkpoint));
  const recipe = RECIPE.filter((name) => ['string', 'number'].includes(typeof settings[name]));
  return {
    phase: isFinetuning(run) ? 'Fine-tuning' : 'Pretraining',
    ...totalsOf(run, 'train'),
    modelLabelled: modelLabelledCount(run),
    updates: stepOf(checkpoint),
    settings: Object.fromEntries(recipe.map((name) => [keyOf(name), settings[name] as string | number])),
  };
}

function scoresOf(checkpoint: string): Provenance['scores'] {
  const run = dirname(dirname(checkpoint));
  const record = readMetrics(run).findLast(({ split, step }) => split === 'valid' && step === stepOf(checkpoint));
  const values = Object.entries(METRICS)
    .map(([theirs, ours]) => [theirs, metric(record, ours)] as const)
    .filter(([, value]) => Number.isFinite(value));
  if (values.length === 0) return undefined;
  return { utterances: totalsOf(run, 'valid').utterances, values: Object.fromEntries(values) };
}
