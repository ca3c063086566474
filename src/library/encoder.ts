// Features and units as arrays, from samples in memory.

import { openModel } from '../checkpoints/open.js';
import { planWindows } from '../model/windows.js';
import { type Extractor, engineExtractor, type Values } from '../pipeline/extract/extractor.js';
import { chooseTargets } from '../pipeline/extract/target.js';
import { type Control, monitorOf } from '../pipeline/process/compute.js';
import type { Frames } from '../runtime/types.js';
import { waveformOf } from '../runtime/waveform.js';
import { readOptions } from '../settings/check.js';
import { MODEL_SETTINGS, OPEN_SETTINGS, TARGET_SETTINGS } from '../settings/inference.js';
import { option, type TypedOptions } from '../settings/table.js';
import * as is from '../settings/values.js';
import { UsageError } from '../support/errors.js';
import { frameCount } from '../support/frames.js';
import { type Engine, whole } from './engine.js';

const ENCODER_SETTINGS = { ...OPEN_SETTINGS, ...TARGET_SETTINGS, layerIndex: option(is.whole(0), 'the one layer') };
export type EncoderOptions = TypedOptions<typeof ENCODER_SETTINGS>;

/** Any model's encoder, for use and not for training. Its methods take mono samples in [−1, 1], and their rate. */
export class HubertEncoder {
  readonly #extractor: Extractor;
  #closed = false;

  private constructor(extractor: Extractor) {
    this.#extractor = extractor;
  }

  static async load(
    engine: Engine,
    model: string,
    given: EncoderOptions = {},
    control: Control = {},
  ): Promise<HubertEncoder> {
    const table = { checkpoint: MODEL_SETTINGS.checkpoint, ...ENCODER_SETTINGS };
    const { checkpoint, ...options } = readOptions('load', table, { checkpoint: model, ...given });
    const [computing, monitor] = [whole(engine), monitorOf(control)];
    const stored = await openModel(checkpoint, { ...options, withoutCtcHead: true }, monitor);
    try {
      const [target] = await chooseTargets(stored, options, monitor);
      const units = target.kind === 'features' ? [] : [target];
      return new HubertEncoder(
        engineExtractor(computing, stored, [{ kind: 'features', layer: target.layer }, ...units]),
      );
    } catch (error) {
      stored.close();
      throw error;
    }
  }

  async features(samples: Float32Array, sampleRate: number): Promise<Frames> {
    const waveform = await waveformOf(samples, sampleRate);
    const [frames, { width }] = [frameCount(waveform.length), this.#extractor.taps[0]];
    return { data: await this.#fill(new Float32Array(frames * width), 0, waveform), frames, width };
  }

  /** One for each frame. */
  async units(samples: Float32Array, sampleRate: number): Promise<Int32Array> {
    if (this.#extractor.taps.length === 1) throw new UsageError('For units, give load the option codebook or units.');
    const waveform = await waveformOf(samples, sampleRate);
    return this.#fill(new Int32Array(frameCount(waveform.length)), 1, waveform);
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await this.#extractor.close();
  }

  async #fill<All extends Values>(all: All, tap: number, waveform: Float32Array): Promise<All> {
    const { width } = this.#extractor.taps[tap];
    let filled = 0;
    for (const { offset, samples, keepFrom, keepTo } of planWindows(waveform.length)) {
      if (this.#closed) throw new UsageError('The encoder is closed. Load it again.');
      const values = await this.#extractor.compute([waveform.subarray(offset, offset + samples)]);
      all.set(values[tap][0].subarray(keepFrom * width, keepTo * width), filled);
      filled += (keepTo - keepFrom) * width;
    }
    return all;
  }
}
