// What the commands run over a recording, whether it is a checkpoint on an engine or an exported ONNX file.
import type { AudioSource } from '../../audio/read.js';
import { planWindows } from '../../model/windows.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { frameCount } from '../../support/frames.js';

export interface FrameModel<Values extends Float32Array | Int32Array = Float32Array | Int32Array> {
  /** For messages. */
  readonly source: string;
  /** At most 60 s at 16 kHz → as many values for each of its frames. */
  compute(samples: Float32Array): Promise<Values>;
  close(): Promise<void>;
}

/** Yields, in order, the values of the recording's `frameCount(audio.samples)` frames, with one window in memory. */
export async function* encodeRecording<Values extends Float32Array | Int32Array>(
  model: FrameModel<Values>,
  audio: AudioSource,
  monitor: Monitor,
): AsyncGenerator<Values, void> {
  for (const { offset, samples, keepFrom, keepTo } of planWindows(audio.samples)) {
    await stopIfAsked(monitor);
    const values = await model.compute(await audio.read(offset, samples));
    const width = values.length / frameCount(samples);
    yield values.subarray(keepFrom * width, keepTo * width) as Values;
  }
}
