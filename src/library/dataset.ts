import { readSpan } from '../audio/read.js';
import { collate } from '../data/collate.js';
import { type Manifest, readManifest } from '../data/manifest.js';
import { spanOf } from '../data/utterances.js';
import { type Labels, openLabels } from '../labels/label-files.js';
import { labelsFolder } from '../pipeline/label/request.js';
import { readOptions } from '../settings/check.js';
import { needed, option, type TypedOptions } from '../settings/table.js';
import * as is from '../settings/values.js';
import { UsageError } from '../support/errors.js';
import { FRAME_HOP, FRAME_WINDOW } from '../support/frames.js';
import { SPLITS } from '../support/layout.js';
import { Random } from '../support/random.js';

export interface LabelledBatch {
  /** [rows, samples] at 16 kHz, padded with 0. */
  waveforms: Float32Array;
  /** The unpadded samples of each row. */
  lengths: readonly number[];
  /** [rows, frames]: one label for each 320 samples, where n samples have ⌊(n − 400) / 320⌋ + 1 frames. */
  labels: Int32Array;
}

const DATASET_SETTINGS = {
  expDir: needed(option(is.folder, 'the experiment folder')),
  iteration: option(is.whole(1), 'the iteration whose labels to use'),
  split: option(is.choice(SPLITS), 'the split to read'),
};

const BATCH_SETTINGS = {
  seed: needed(option(is.seed, 'the random seed that decides where the crops start')),
  pad: option(is.toggle, 'pad each utterance to the longest, instead of cropping it to the shortest'),
  maxSamples: option(is.between(FRAME_WINDOW, 2 ** 32), 'crop longer utterances to this'),
};

export type BatchOptions = TypedOptions<typeof BATCH_SETTINGS>;

/** The audio and labels of an experiment, after `makeLabels`. */
export class HubertDataset {
  /** Of each utterance, in samples. This is what the samplers take. */
  readonly lengths: ArrayLike<number>;
  readonly numClasses: number;
  readonly #manifest: Manifest;
  readonly #labels: Labels;

  constructor(options: TypedOptions<typeof DATASET_SETTINGS>) {
    const { expDir, iteration = 1, split = 'train' } = readOptions('HubertDataset', DATASET_SETTINGS, options);
    this.#manifest = readManifest(expDir, split);
    this.#labels = openLabels(labelsFolder({ expDir, iteration }), split, this.#manifest);
    this.lengths = this.#manifest.lengths;
    this.numClasses = this.#labels.classes;
  }

  /** Decodes and collates these utterances, leaving out any that could not be read when the labels were made. */
  async batch(indices: readonly number[], options: BatchOptions): Promise<LabelledBatch> {
    const { seed, pad, maxSamples = Infinity } = readOptions('batch', BATCH_SETTINGS, options);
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
