// The evaluate stage: scores of an iteration's labels, and of each layer of its model.

import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { findCheckpoint } from '../checkpoints/find.js';
import { type Manifest, readManifests } from '../data/manifest.js';
import { readSnapshot } from '../data/manifest-snapshot.js';
import type { Context } from '../engine/context.js';
import { secondsOf } from '../evaluate/clips.js';
import type { Evaluation, StoredEvaluation } from '../evaluate/evaluation.js';
import { HeldFeatures } from '../evaluate/probes/held-features.js';
import { PROBE_SCORES, type ScoreName } from '../evaluate/probes/probe.js';
import { runProbes } from '../evaluate/probes/run.js';
import { digestOfInputs } from '../evaluate/score-files.js';
import { type Labels, openLabels } from '../labels/label-files.js';
import { readLabelRecord } from '../labels/record.js';
import { EVALUATE_DEFAULTS, type EvaluateOptions } from '../settings/evaluate.js';
import { PretrainError, UsageError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import { bySplit, checkpointSteps, iterationsIn, layout, type Split } from '../support/layout.js';
import { openScoredModel, type ScoredModel } from './evaluate/model.js';
import { openProbes } from './evaluate/probes.js';
import { sampleFor } from './evaluate/sample.js';
import { earlierEvaluation, otherFlags, sortOut, storeEvaluation } from './evaluate/store.js';
import { checkTrainedOn, scoredLineage } from './evaluate/trained-on.js';
import { Lineage } from './lineage.js';

export { bestLayer, checkScoring } from './evaluate/best-layer.js';

/** Whether there are layers to score. If not, `measureExperiment` does without an engine. */
export function hasModelToEvaluate(options: EvaluateOptions): boolean {
  const run = layout.run(options.expDir, iterationOf(options));
  return options.checkpoint !== undefined || checkpointSteps(run).length > 0;
}

/** As training scores itself: by the layers' units alone, since its time is the user's. */
export function evaluateExperiment(options: EvaluateOptions, context: Context | Monitor): Promise<Evaluation> {
  return measureExperiment({ ...options, measures: ['units'] }, context);
}

/** Stores the scores for the report, and gives back the stored ones where nothing that they depend on has changed. */
export async function measureExperiment(options: EvaluateOptions, context: Context | Monitor): Promise<Evaluation> {
  const { expDir, checkpoint, measures } = options;
  const manifests = readManifests(expDir);
  const iteration = iterationOf(options);
  const run = layout.run(expDir, iteration);
  const opened: Pick<ScoredModel, 'close'>[] = [];
  try {
    const labels = openBothLabels(layout.labels(run), manifests, opened);
    const sample = sampleFor(options, manifests, context, labels);
    const scoresLayers = 'engine' in context && hasModelToEvaluate(options);
    const probes = scoresLayers ? await openProbes(options, sample, context) : [];
    const model = scoresLayers ? await openScoredModel(checkpoint ?? run, options, context) : undefined;
    if (model) opened.push(model);
    if (!model && !labels) {
      throw new PretrainError(
        `${run} has no labels and no checkpoint yet. Make labels with \`hubert-pretrain label\`.`,
      );
    }

    const ownClasses = labels?.valid.classes ?? EVALUATE_DEFAULTS.numClasses;
    const { numClasses: clusters = ownClasses } = options;
    const flags = otherFlags(run, options, ownClasses);
    const earlier = earlierEvaluation(run, flags);
    const [codebook, scored] = [labels?.valid.codebook, model && describe(model, run, options)];
    const withUnits = measures?.includes('units') ?? true;
    const inputs = digestOfInputs(sample.identity(), codebook, scored, model?.config, withUnits && clusters);
    const { known, due, probeInputs } = sortOut(probes, [model?.fingerprint, model?.config], earlier);
    const passages = due.flatMap((probe) => probe.passages);
    const held = model && due.length > 0 ? new HeldFeatures(model.layers(), passages) : undefined;

    const units =
      earlier?.inputs === inputs
        ? earlier
        : withUnits
          ? await sample.scoreUnits(model && { source: model.layers(), clusters, held, context: context as Context })
          : { layers: [], tables: {} };
    const results = { ...known, ...(held && (await runProbes(due, held, context as Context))) };
    const lineage =
      checkpoint === undefined
        ? new Lineage(expDir, context)
        : await scoredLineage({ ...options, checkpoint }, pretrainingRuns(expDir), context);
    const hasUnits = units.layers.length > 0 || 'labels' in units;
    const trainedOn = await checkTrainedOn(hasUnits ? lineage : undefined, sample.clips, 'Units', context);
    for (const { about, passages } of probes) {
      const names = Object.keys(about) as ScoreName[];
      const title = names.map((name) => PROBE_SCORES[name].title).join(' and ');
      const audio = passages.map(({ origin }) => origin);
      const trainedOn = await checkTrainedOn(lineage, audio, title, context);
      for (const name of names) results[name] &&= { ...results[name], trainedOn };
    }
    const evaluation: StoredEvaluation = {
      ...{ iteration, checkpoint: scored, utterances: sample.utterances, seconds: secondsOf(sample.clips), ...units },
      ...{ probes: probes.length > 0 ? results : undefined, inputs, probeInputs, codebook, flags, trainedOn },
    };
    if (units !== earlier || held) storeEvaluation(run, evaluation, earlier, context);
    return scoresOf(evaluation);
  } finally {
    for (const file of opened) await file.close();
  }
}

function pretrainingRuns(expDir: string): string[] {
  return iterationsIn(expDir).map((iteration) => layout.run(expDir, iteration));
}

function iterationOf({ expDir, iteration }: EvaluateOptions): number {
  readSnapshot(expDir);
  const present = iterationsIn(expDir);
  const isReady = (number: number): boolean => readLabelRecord(layout.labels(layout.run(expDir, number))) !== undefined;
  if (iteration === undefined) return present.findLast(isReady) ?? 1;
  if (existsSync(layout.run(expDir, iteration))) return iteration;
  throw new UsageError(
    `${expDir} has no iteration ${iteration} (it has ${present.join(', ') || 'none'}). Check --iteration.`,
  );
}

function openBothLabels(
  folder: string,
  manifests: Record<Split, Manifest>,
  opened: Pick<ScoredModel, 'close'>[],
): Record<Split, Labels> | undefined {
  if (!readLabelRecord(folder)) return undefined;
  return bySplit((split) => {
    const labels = openLabels(folder, split, manifests[split]);
    opened.push(labels);
    return labels;
  });
}

/** Free of paths for the iteration's own checkpoint, so that the experiment can be moved. */
function describe({ fingerprint }: ScoredModel, run: string, options: EvaluateOptions): Evaluation['checkpoint'] {
  if (options.checkpoint !== undefined) return { name: options.checkpoint, fingerprint };
  const folder = basename(findCheckpoint(run, options) as string);
  return {
    name: options.select === 'ema' ? `${folder} (EMA)` : folder,
    step: Number(folder.split('-')[1]),
    fingerprint,
  };
}

function scoresOf(stored: Evaluation): Evaluation {
  const { iteration, checkpoint, utterances, seconds, trainedOn, labels, layers, bestLayer, probes } = stored;
  return { iteration, checkpoint, utterances, seconds, trainedOn, labels, layers, bestLayer, probes };
}
