// `hubert-pretrain/runtime`: runs an exported ONNX file in an application, with onnxruntime-node and no libtorch.
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { resample } from '../audio/resample.js';
import { bestClasses, greedyText } from '../model/greedy.js';
import { planWindows } from '../model/windows.js';
import { PretrainError, UsageError } from '../support/errors.js';
import { frameCount } from '../support/frames.js';
import { type ModelInfo, PORTS } from './model-info.js';
import { openSession, readModelInfo } from './onnxruntime.js';
import type { Output, Session } from './session.js';

export type { Vocabulary } from '../model/vocabulary.js';
export { type ModelInfo, PretrainError, UsageError };

/** Fifty frames a second. Frame t is `data.subarray(t * width, (t + 1) * width)`. */
export interface Frames {
  data: Float32Array;
  frames: number;
  width: number;
}

/** Each method takes mono samples in [−1, 1], of any length, and their rate in hertz. */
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

/**
 * `path` is an ONNX file that `hubert-pretrain export` wrote, or a folder that it wrote. `sessionOptions` go to ONNX
 * Runtime as they are: `{ intraOpNumThreads: 2 }`, `{ executionProviders: ['cuda'] }`.
 */
export async function loadModel(path: string, sessionOptions: object = {}): Promise<Model> {
  const file = existsSync(path) && statSync(path).isDirectory() ? fileIn(path) : path;
  const info = readModelInfo(file);
  const session = await openSession(file, sessionOptions);

  const framesOf = async (output: string, width: number, samples: Float32Array, rate: number): Promise<Frames> => {
    const waveform = waveformOf(samples, rate);
    const frames = frameCount(waveform.length);
    return { data: await fill(new Float32Array(frames * width), session, output, waveform), frames, width };
  };
  const vocabulary = (): NonNullable<ModelInfo['vocabulary']> => {
    if (info.vocabulary) return info.vocabulary;
    throw new UsageError(`${file} has no CTC head. Export a fine-tuned model.`);
  };
  const logits: Model['logits'] = async (samples, rate) =>
    framesOf(PORTS.logits, vocabulary().tokens.length, samples, rate);

  return {
    info,
    features: (samples, rate) => framesOf(PORTS.features, info.width, samples, rate),
    async units(samples, rate): Promise<Int32Array> {
      if (!info.units) throw new UsageError(`${file} has no units. Export it with --codebook.`);
      const waveform = waveformOf(samples, rate);
      return fill(new Int32Array(frameCount(waveform.length)), session, PORTS.units, waveform);
    },
    logits,
    async transcribe(samples, rate): Promise<string> {
      const { data, width } = await logits(samples, rate);
      return greedyText(vocabulary(), bestClasses(data, width));
    },
    close: () => session.close(),
  };
}

function fileIn(folder: string): string {
  const nested = join(folder, 'onnx', 'model.onnx');
  return existsSync(nested) ? nested : join(folder, 'model.onnx');
}

function waveformOf(samples: Float32Array, rate: number): Float32Array {
  if (!(samples instanceof Float32Array)) {
    throw new UsageError('Samples must be a Float32Array of one channel, in [−1, 1]. Divide 16-bit PCM by 32768.');
  }
  if (typeof rate !== 'number') throw new UsageError('Give the sample rate, in hertz, after the samples.');
  if (!samples.every(Number.isFinite)) throw new UsageError('The samples hold NaN or infinity. Check their source.');
  return resample(samples, rate);
}

/** Runs the waveform a window at a time, and joins the kept frames of one output in `all`. */
async function fill<T extends Output>(all: T, session: Session, output: string, waveform: Float32Array): Promise<T> {
  const width = all.length / frameCount(waveform.length);
  let filled = 0;
  for (const { offset, samples, keepFrom, keepTo } of planWindows(waveform.length)) {
    const [values] = await session.run(waveform.subarray(offset, offset + samples), [samples], [output]);
    all.set(values.subarray(keepFrom * width, keepTo * width), filled);
    filled += (keepTo - keepFrom) * width;
  }
  return all;
}
