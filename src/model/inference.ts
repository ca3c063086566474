// Passes a recording of any length through a model, with one window in memory at a time.
import type { AudioSource } from '../audio/read.js';
import type { Engine } from '../engine/engine.js';
import type { Tensor } from '../engine/layers.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { frameCount } from '../support/frames.js';
import { planWindows } from './windows.js';

/**
 * `compute` takes a waveform [1, N], in a scope, and gives as many values for each of its frames. What this yields
 * is in order the values of the recording's `frameCount(audio.samples)` frames.
 */
export async function* encodeInWindows<Values extends Float32Array | Int32Array>(
  engine: Engine,
  audio: AudioSource,
  compute: (waveform: Tensor) => Values,
  monitor: Monitor,
): AsyncGenerator<Values, void> {
  for (const { offset, samples, keepFrom, keepTo } of planWindows(audio.samples)) {
    await stopIfAsked(monitor);
    const waveform = await audio.read(offset, samples);
    const values = engine.scope(() => compute(engine.upload(waveform, [1, samples])));
    const width = values.length / frameCount(samples);
    yield values.subarray(keepFrom * width, keepTo * width) as Values;
  }
}
