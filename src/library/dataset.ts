import { readSpan } from '../audio/read.js';
import { collate } from '../data/collate.js';
import { type Manifest, readManifest } from '../data/manifest.js';
import { spanOf } from '../data/utterances.js';
import { type Labels, openLabels } from '../labels/label-files.js';
import { labelsFolder } from '../pipeline/label/request.js';
import * as is from '../settings/values.js';
import { UsageError } from '../support/errors.js';
import { FRAME_HOP, FRAME_WINDOW } from '../support/frames.js';
import { SPLITS, type Split } from '../support/layout.js';
import { Random } from '../support/random.js';
import { checkCall, PATH, SEED } from './options.js';

export interface LabelledBatch {
  /** [rows, samples] at 16 kHz, padded with 0. */
  waveforms: Float32Array;
  /** The unpadded samples of each row. */
  lengths: readonly number[];
  /** [rows, frames]: one label for each 320 samples, where n samples have ⌊(n − 400) / 320⌋ + 1 frames. */
  labels: Int32Array;
}

export interface BatchOptions {
  /** Decides where the crops start. */
  seed: number;
  /** Pads each row to the longest, where the default is to crop each to the shortest. */
  pad?: boolean;
  /** Longer utterances are cropped to this. */
  maxSamples?: number;
}

/** The audio and labels of an experiment, after `makeLabels`. */
export class HubertDataset {
  /** Of each utterance, in samples. This is what the samplers take. */
  readonly lengths: ArrayLike<number>;
  readonly numClasses: number;
  readonly #manifest: Manifest;
  readonly #labels: Labels;

  constructor(options: { expDir: string; iteration?: number; split?: Split }) {
    checkCall('HubertDataset', options, { expDir: PATH, iteration: is.whole(1), split: is.choice(SPLITS) }, 'expDir');
    const { expDir, iteration = 1, split = 'train' } = options;
    this.#manifest = readManifest(expDir, split);
    this.#labels = openLabels(labelsFolder({ expDir, iteration }), split, this.#manifest);
    this.lengths = this.#manifest.lengths;
    this.numClasses = this.#labels.classes;
  }

  /** Decodes and collates these utterances, leaving out any that could not be read when the labels were made. */
  async batch(indices: readonly number[], options: BatchOptions): Promise<LabelledBatch> {
    const kinds = { seed: SEED, pad: is.toggle, maxSamples: is.between(FRAME_WINDOW, 2 ** 32) };
    checkCall('batch', options, kinds, 'seed');
    const { seed, pad, maxSamples = Infinity } = options;
    const wrong = indices.find((index) => this.lengths[index] === undefined);
    if (wrong !== undefined) throw new UsageError(`There is no utterance ${wrong} among ${this.lengths.length}.`);
    const kept = indices.filter((index) => this.#labels.has(index));
    const limit = pad ? maxSamples : Math.min(maxSamples, ...kept.map((index) => this.lengths[index]));
    const rows = kept.map(async (index) => {
      const samples = Math.min(Math.floor(limit), this.lengths[index]);
      const places = Math.floor((this.lengths[index] - samples) / FRAME_HOP) + 1;
      const crop = { index, samples, offset: FRAME_HOP * new Random(seed, 'crop', index).below(places) };
      return { crop, waveform: await readSpan(spanOf(this.#manifest, index, crop)) };
    });
    const { waveforms, lengths, labels } = collate(await Promise.all(rows), this.#labels);
    return { waveforms, lengths, labels };
  }

  close(): void {
    this.#labels.close();
  }
}
