// The evaluate stage: scores of an iteration's labels, and of each layer of its model.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { findCheckpoint, type Selection } from '../checkpoints/find.js';
import { openModel } from '../checkpoints/open.js';
import type { StoredModel } from '../checkpoints/stored-model.js';
import { demoAlignments } from '../data/corpus/demo.js';
import { type Manifest, readManifest } from '../data/manifest.js';
import { readSnapshot } from '../data/manifest-snapshot.js';
import type { Context } from '../engine/context.js';
import { type Alignments, readAlignments } from '../evaluate/alignments.js';
import { secondsOf } from '../evaluate/clips.js';
import { type Evaluation, readEvaluation, type StoredEvaluation, writeEvaluation } from '../evaluate/evaluation.js';
import { Sample } from '../evaluate/sample.js';
import { bestLayerOf } from '../evaluate/unit-scores.js';
import { type Labels, openLabels } from '../labels/label-files.js';
import { readLabelRecord } from '../labels/record.js';
import { PretrainError, UsageError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import { checkpointSteps, iterationsIn, layout, type Split } from '../support/layout.js';
import { NewerFormatError } from '../support/stored-json.js';

export const EVALUATE_DEFAULTS = { maxMinutes: 60, numClasses: 100, seed: 1337 };

export interface EvaluateOptions {
  expDir: string;
  /** The last one, unless given. */
  iteration?: number;
  /** Alignments: JSON Lines or TextGrids. The demo corpus brings its own. */
  phones?: string;
  /** A model to score in place of the iteration's. Its scores are not stored. */
  checkpoint?: string;
  select?: Selection;
  normalize?: boolean;
  /** The clusters of each layer. As many as the labels have, unless given. */
  numClasses?: number;
  /** The most audio to score. */
  maxMinutes?: number;
  seed?: number;
}

/** Whether there are layers to score. If not, `evaluateExperiment` does without an engine. */
export function hasModelToEvaluate(options: EvaluateOptions): boolean {
  const run = layout.run(options.expDir, iterationOf(options));
  return options.checkpoint !== undefined || checkpointSteps(run).length > 0;
}

/** Stores the scores for the report, and gives back the stored ones if nothing that they depend on has changed. */
export async function evaluateExperiment(options: EvaluateOptions, context: Context | Monitor): Promise<Evaluation> {
  const {
    expDir,
    checkpoint,
    select,
    maxMinutes = EVALUATE_DEFAULTS.maxMinutes,
    seed = EVALUATE_DEFAULTS.seed,
  } = options;
  const manifests = readManifests(expDir);
  const iteration = iterationOf(options);
  const run = layout.run(expDir, iteration);
  const alignments = alignmentsOf(options);
  const opened: { close(): void }[] = [];
  try {
    const labels = openBothLabels(layout.labels(run), manifests, opened);
    const sample = new Sample(manifests, { seconds: 60 * maxMinutes, seed, alignments, labels });
    const scoresLayers = 'engine' in context && hasModelToEvaluate(options);
    const model = scoresLayers
      ? await openModel(checkpoint ?? run, { select, normalize: options.normalize }, context)
      : undefined;
    if (model) opened.push(model);
    if (!model && !labels) {
      throw new PretrainError(
        `${run} has no labels and no checkpoint yet. Make labels with \`hubert-pretrain label\`.`,
      );
    }

    const clusters = options.numClasses ?? labels?.valid.classes ?? EVALUATE_DEFAULTS.numClasses;
    const codebook = labels?.valid.codebook;
    const scored = model && describe(model, run, options);
    const inputs = createHash('sha256')
      .update(JSON.stringify([sample.identity(), codebook, scored, model?.encoder, clusters]))
      .digest('hex');
    const earlier = earlierEvaluation(run);
    if (earlier?.inputs === inputs) return scoresOf(earlier);

    const labelTally = labels && sample.tallyLabels(labels);
    const found = model && 'engine' in context ? await sample.tallyLayers(model, clusters, context) : undefined;
    const layers = (found?.tallies ?? []).map((tally, layer) => ({ layer, ...tally.scores() }));
    const best = found && alignments ? bestLayerOf(layers) : undefined;
    const evaluation: StoredEvaluation = {
      iteration,
      checkpoint: scored,
      utterances: sample.utterances,
      seconds: secondsOf(sample.clips),
      labels: labelTally?.scores(),
      layers,
      bestLayer: best,
      inputs,
      codebook,
      tables: alignments
        ? { labels: labelTally?.table(), bestLayer: best ? found?.tallies[best].table() : undefined }
        : {},
      example: sample.example(best ? found?.exampleUnits[best] : undefined),
    };
    if (checkpoint === undefined && !isPoorer(evaluation, earlier)) store(run, evaluation, context);
    return scoresOf(evaluation);
  } finally {
    for (const file of opened) file.close();
  }
}

export interface BestLayerOptions {
  expDir: string;
  checkpoint: string;
  select?: Selection;
  normalize?: boolean;
  /** The demo corpus brings its own. */
  phones?: string;
  numClasses: number;
  seed: number;
}

/** The layer, from 1, whose `numClasses` clusters have the highest PNMI. */
export async function bestLayer(options: BestLayerOptions, context: Context): Promise<number> {
  const { expDir, checkpoint, select, normalize, numClasses, seed } = options;
  const alignments = alignmentsOf(options);
  if (!alignments)
    throw new UsageError('--layer-index auto needs alignments. Give --phones, or the number of a layer.');
  const sample = new Sample(readManifests(expDir), { seconds: 60 * EVALUATE_DEFAULTS.maxMinutes, seed, alignments });
  const model = await openModel(checkpoint, { select, normalize, pretrainingOnly: true }, context);
  try {
    const scores = (await sample.tallyLayers(model, numClasses, context)).tallies.map((tally) => tally.scores());
    const best = bestLayerOf(scores);
    const listed = scores.map(({ pnmi = 0 }, layer) => `${layer}: ${pnmi.toFixed(3)}`).slice(1);
    context.report({ type: 'note', message: `Layer ${best} has the highest PNMI (${listed.join(', ')}).` });
    return best;
  } finally {
    model.close();
  }
}

function readManifests(expDir: string): Record<Split, Manifest> {
  return { train: readManifest(expDir, 'train'), valid: readManifest(expDir, 'valid') };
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

function alignmentsOf({ expDir, phones }: { expDir: string; phones?: string }): Alignments | undefined {
  const path = phones ?? (readSnapshot(expDir).dataset === 'demo' ? demoAlignments(expDir) : undefined);
  return path === undefined ? undefined : readAlignments(path);
}

function openBothLabels(
  folder: string,
  manifests: Record<Split, Manifest>,
  opened: { close(): void }[],
): Record<Split, Labels> | undefined {
  if (!readLabelRecord(folder)) return undefined;
  const open = (split: Split): Labels => {
    const labels = openLabels(folder, split, manifests[split]);
    opened.push(labels);
    return labels;
  };
  return { train: open('train'), valid: open('valid') };
}

/** Free of paths for the iteration's own checkpoint, so that the experiment can be moved. */
function describe({ fingerprint }: StoredModel, run: string, options: EvaluateOptions): Evaluation['checkpoint'] {
  if (options.checkpoint !== undefined) return { name: options.checkpoint, fingerprint };
  const folder = basename(findCheckpoint(run, options) as string);
  return {
    name: options.select === 'ema' ? `${folder} (EMA)` : folder,
    step: Number(folder.split('-')[1]),
    fingerprint,
  };
}

/** Scores can be worked out again, so damaged ones are simply replaced. */
function earlierEvaluation(run: string): StoredEvaluation | undefined {
  try {
    return readEvaluation(run);
  } catch (error) {
    if (error instanceof NewerFormatError || !(error instanceof PretrainError)) throw error;
    return undefined;
  }
}

/** A quick look, without the alignments or the layers, must not take their pictures out of the report. */
function isPoorer(now: StoredEvaluation, earlier?: StoredEvaluation): boolean {
  if (!earlier || earlier.codebook !== now.codebook) return false;
  return Boolean((earlier.example?.phones && !now.example?.phones) || (earlier.checkpoint && !now.checkpoint));
}

/** Someone else's experiment may be read-only, and its scores are still wanted. */
function store(run: string, evaluation: StoredEvaluation, monitor: Monitor): void {
  try {
    writeEvaluation(run, evaluation);
  } catch (error) {
    if (!(error instanceof PretrainError)) throw error;
    monitor.report({ type: 'warning', message: `The scores are not stored for the report. ${error.message}` });
  }
}

function scoresOf(stored: StoredEvaluation): Evaluation {
  const { inputs: _inputs, codebook: _codebook, tables: _tables, example: _example, ...scores } = stored;
  return scores;
}
