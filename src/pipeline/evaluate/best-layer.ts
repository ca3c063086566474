// What pretraining asks of the scores: the layer to take the next labels from, and an early check of their inputs.
import { readManifests } from '../../data/manifest.js';
import type { Context } from '../../engine/context.js';
import type { Alignments } from '../../evaluate/alignments.js';
import { pnmiClips } from '../../evaluate/diagnostics.js';
import type { LayerSource } from '../../evaluate/layer-source.js';
import { HeldFeatures } from '../../evaluate/probes/held-features.js';
import type { Probe } from '../../evaluate/probes/probe.js';
import { type ProbeResult, ranksByLoss, runProbes } from '../../evaluate/probes/run.js';
import type { ClusteredModel, Sample } from '../../evaluate/sample.js';
import { bestLayerOf } from '../../evaluate/unit-scores.js';
import type { EvaluateOptions } from '../../settings/evaluate.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatPercent } from '../../support/format.js';
import { lineageOf } from '../lineage.js';
import { openScoredModel } from './model.js';
import { openCtcProbe } from './probes.js';
import { sampleFor } from './sample.js';
import { checkTrainedOn } from './trained-on.js';

type ScoringOptions = Pick<EvaluateOptions, 'expDir' | 'phones' | 'transcripts'> & { seed: number };

/** Call it before training, to hear at once of alignments or transcripts that could not be used after it. */
export async function checkScoring(options: ScoringOptions, monitor: Monitor): Promise<void> {
  const { expDir, phones, transcripts, seed } = options;
  if (phones) {
    const manifests = readManifests(expDir);
    pnmiClips(manifests.valid, sampleFor(options, manifests, monitor).alignments as Alignments, seed);
  } else if (transcripts) await openCtcProbe({ ...options, transcripts }, monitor);
}

export interface BestLayerOptions extends ScoringOptions, Pick<EvaluateOptions, 'select' | 'normalize'> {
  checkpoint: string;
  numClasses: number;
}

/** The layer, from 1, whose `numClasses` clusters have the highest PNMI. Without alignments, the CTC probe's best. */
export async function bestLayer(options: BestLayerOptions, context: Context): Promise<number> {
  const { expDir, checkpoint, transcripts, numClasses } = options;
  const sample = sampleFor(options, readManifests(expDir), context);
  const probe =
    !sample.alignments && transcripts ? await openCtcProbe({ ...options, transcripts }, context) : undefined;
  if (!sample.alignments && !probe) {
    throw new UsageError('--layer-index auto needs --phones or --transcripts. Give one, or the number of a layer.');
  }
  const model = await openScoredModel(checkpoint, { ...options, pretrainingOnly: true }, context);
  try {
    const source = model.layers();
    const { layer, superlative, figures } = probe
      ? await byProbe(probe, source, context)
      : await byPnmi(sample, { source, clusters: numClasses, context });
    const listed = figures.map((figure, i) => `${i + 1}: ${figure}`);
    context.report({ type: 'note', message: `Layer ${layer} has the ${superlative} (${listed.join(', ')}).` });
    const audio = probe?.passages.map(({ origin }) => origin) ?? sample.clips;
    await checkTrainedOn(lineageOf(checkpoint, { pretrainingOnly: true }, context), audio, 'Layers', context);
    return layer;
  } finally {
    await model.close();
  }
}

interface Choice {
  layer: number;
  superlative: string;
  /** From layer 1. */
  figures: string[];
}

async function byPnmi(sample: Sample, model: ClusteredModel): Promise<Choice> {
  const { layers } = await sample.scoreUnits(model);
  const figures = layers.slice(1).map(({ pnmi = 0 }) => pnmi.toFixed(3));
  return { layer: bestLayerOf(layers), superlative: 'highest PNMI', figures };
}

async function byProbe(probe: Probe, source: LayerSource, context: Context): Promise<Choice> {
  const features = new HeldFeatures({ ...source, layers: source.layers.slice(1) }, probe.passages);
  const { layers, bestLayer: layer } = (await runProbes([probe], features, context)).ctcCer as ProbeResult;
  const byLoss = ranksByLoss(layers);
  const figures = layers.map(({ value, loss = 0 }) => (byLoss ? loss.toFixed(3) : formatPercent(value)));
  return { layer, superlative: `${byLoss ? 'lowest loss' : 'fewest errors'} in the CTC probe`, figures };
}
