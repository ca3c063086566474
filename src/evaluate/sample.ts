// The audio of an experiment that labels and layers are scored on. They share it, so their scores compare.
import type { Manifest } from '../data/manifest.js';
import type { Context } from '../engine/context.js';
import type { Labels } from '../labels/label-files.js';
import type { Split } from '../support/layout.js';
import { excerpt } from './alignments/track.js';
import type { Alignments } from './alignments.js';
import { type Clip, chooseClips, FRAMES_PER_SECOND, noneAligned, secondsOf } from './clips.js';
import { EXAMPLE_FRAMES, type Example, type StoredEvaluation } from './evaluation.js';
import type { LayerSource } from './layer-source.js';
import { layerUnits } from './layer-units.js';
import type { HeldFeatures } from './probes/held-features.js';
import { bestLayerOf, UnitTally } from './unit-scores.js';

/** PNMI of less audio than this is mostly chance, so training files make up what validation files lack. */
const FEWEST_SECONDS = 300;
const FIT_FRAMES_PER_CLUSTER = 100;
const FIT_SECONDS = { least: 600, most: 3600 };
/** Short excerpts bring more voices into the same time. */
const FIT_EXCERPT_SECONDS = 8;

export interface SampleChoice {
  seconds: number;
  seed: number;
  alignments?: Alignments;
  labels?: Record<Split, Labels>;
}

export interface ClusteredModel {
  source: LayerSource;
  clusters: number;
  context: Context;
  /** Is offered the features, to spare the probes a pass of their own. */
  held?: HeldFeatures;
}

export class Sample {
  readonly clips: Clip[];

  constructor(
    readonly manifests: Record<Split, Manifest>,
    private readonly choice: SampleChoice,
  ) {
    const { seconds, seed, alignments, labels } = choice;
    const from = (split: Split, seconds: number): Clip[] =>
      seconds > 0 ? chooseClips(manifests[split], { seconds, seed, alignments, accept: labels?.[split].has }) : [];
    const valid = from('valid', seconds);
    this.clips = [...valid, ...from('train', Math.min(seconds, FEWEST_SECONDS) - secondsOf(valid))];
    if (alignments && this.clips.length === 0) throw noneAligned(manifests.valid, alignments, "experiment's files");
  }

  get alignments(): Alignments | undefined {
    return this.choice.alignments;
  }

  get utterances(): number {
    return new Set(this.clips.map((clip) => `${this.splitOf(clip)} ${clip.utterance}`)).size;
  }

  /** All that decides the scores, apart from the labels and the model. */
  identity(): unknown[] {
    const clips = this.clips.map(({ utterance, firstFrame, frames, phones }) => [
      utterance,
      firstFrame,
      frames,
      phones,
    ]);
    return [this.manifests.train.fingerprint, this.manifests.valid.fingerprint, this.choice.seed, clips];
  }

  /** The scores of the labels and, given a model, of each layer's clusters, with what the report draws of them. */
  async scoreUnits(
    model?: ClusteredModel,
  ): Promise<Pick<StoredEvaluation, 'labels' | 'layers' | 'bestLayer' | 'tables' | 'example'>> {
    const { labels, alignments } = this.choice;
    const labelTally = labels && this.tallyLabels(labels);
    const { tallies = [], exampleUnits = [] } = model ? await this.tallyLayers(model) : {};
    const layers = tallies.map((tally, i) => ({ layer: model?.source.layers[i] as number, ...tally.scores() }));
    const best = layers.length > 1 && alignments ? bestLayerOf(layers) : undefined;
    return {
      ...{ labels: labelTally?.scores(), layers, bestLayer: best },
      tables: alignments ? { labels: labelTally?.table(), bestLayer: best ? tallies[best].table() : undefined } : {},
      example: this.example(best ? exampleUnits[best] : undefined),
    };
  }

  private tallyLabels(labels: Record<Split, Labels>): UnitTally {
    const tally = new UnitTally(labels.valid.classes);
    for (const clip of this.clips) {
      tally.add(labels[this.splitOf(clip)].read(clip.utterance, clip.firstFrame, clip.frames), clip.phones);
    }
    return tally;
  }

  /** A tally for each layer, with clusters fitted on training audio, and each layer's units of the example. */
  private async tallyLayers({
    source,
    clusters,
    context,
    held,
  }: ClusteredModel): Promise<{ tallies: UnitTally[]; exampleUnits: Int32Array[] }> {
    const { seed } = this.choice;
    const wanted = (FIT_FRAMES_PER_CLUSTER * clusters) / FRAMES_PER_SECOND;
    const seconds = Math.min(FIT_SECONDS.most, Math.max(Math.min(FIT_SECONDS.least, this.choice.seconds), wanted));
    const fitOn = chooseClips(this.manifests.train, { seconds, seed, excerptSeconds: FIT_EXCERPT_SECONDS });
    const tallies = source.layers.map(() => new UnitTally(clusters));
    let exampleUnits: Int32Array[] = [];
    const example = this.exampleClip();
    const clustering = { fitOn, assign: this.clips, clusters, seed, onFeatures: held?.offer.bind(held) };
    for await (const { clip, units } of layerUnits(context.engine, source, clustering, context)) {
      for (const [layer, tally] of tallies.entries()) tally.add(units[layer], clip.phones);
      if (clip === example) exampleUnits = units;
    }
    return { tallies, exampleUnits };
  }

  private example(units?: Int32Array): Example {
    const clip = this.exampleClip();
    const frames = Math.min(clip.frames, EXAMPLE_FRAMES);
    // The middle, since an utterance opens with silence.
    const from = (clip.frames - frames) >> 1;
    return {
      split: this.splitOf(clip),
      utterance: clip.utterance,
      firstFrame: clip.firstFrame + from,
      frames,
      phones: clip.phones && excerpt(clip.phones, 2 * from, frames),
      units: units && [...units.subarray(from, from + frames)],
    };
  }

  private exampleClip(): Clip {
    return this.clips.find(({ frames }) => frames >= EXAMPLE_FRAMES) ?? this.clips[0];
  }

  private splitOf({ manifest }: Clip): Split {
    return manifest === this.manifests.valid ? 'valid' : 'train';
  }
}
