// What an application is given. These declarations reach none of ONNX Runtime's, which may not be installed.
import type { ModelInfo } from './model-info.js';

/** Fifty frames a second. Frame t is `data.subarray(t * width, (t + 1) * width)`. */
export interface Frames {
  data: Float32Array;
  frames: number;
  width: number;
}

/** The methods take mono samples in [−1, 1], of any length, and their rate in hertz. */
export interface Model {
  readonly info: ModelInfo;
  features(samples: Float32Array, sampleRate: number): Promise<Frames>;
  /** One for each frame. For a file exported with a codebook. */
  units(samples: Float32Array, sampleRate: number): Promise<Int32Array>;
  /** For a file with a CTC head, as is `transcribe`. */
  logits(samples: Float32Array, sampleRate: number): Promise<Frames>;
  transcribe(samples: Float32Array, sampleRate: number): Promise<string>;
  close(): Promise<void>;
}
