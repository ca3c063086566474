// The class of each recording, by a checkpoint with a classifier's head or by its exported ONNX file.

import { BadAudioError } from '../../audio/audio-file.js';
import { loadInstance } from '../../checkpoints/load.js';
import { openModel } from '../../checkpoints/open.js';
import type { Context } from '../../engine/context.js';
import type { Tensor } from '../../engine/layers.js';
import { exportedForward } from '../../export/onnx.js';
import { headOf } from '../../model/heads/index.js';
import { type Classified, classifyInWindows } from '../../runtime/classes.js';
import { PORTS } from '../../runtime/model-info.js';
import type { ClassifyOptions } from '../../settings/inference.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { frameCount, SAMPLE_RATE } from '../../support/frames.js';
import { type AudioInput, byRecording, type Failure, listAudio, openInput } from './audio-inputs.js';
import { isOnnxFile, type ModelOptions, onnxInfo, openOnnxOutput } from './onnx-model.js';
import { rowOf } from './timed-output.js';

export interface ClassifyResult {
  /** In the order of the audio. */
  files: (Classified & { audio: string })[];
  /** Files and shards that are missing or could not be read. The others are classified all the same. */
  failed: Failure[];
}

interface Classifier {
  source: string;
  labels: readonly string[];
  /** At most 60 s at 16 kHz → a logit for each label. */
  compute(samples: Float32Array): Promise<Float32Array>;
  close(): Promise<void>;
}

export async function classifyAudio(options: ClassifyOptions, context: Context): Promise<ClassifyResult> {
  const { inputs, failed: unlisted } = await listAudio(options.audio, context, { segments: options.segments });
  const files: ClassifyResult['files'] = [];
  const { failed } = await classifyEach(inputs, options, context, ({ path }, classified) => {
    const file = { audio: path, ...classified };
    files.push(file);
    context.report({
      type: 'output',
      message: options.format === 'json' ? JSON.stringify(file) : rowOf(path, file.label),
    });
  });
  return { files, failed: [...unlisted, ...failed] };
}

/** `take` is called in the order of `inputs`. A recording that cannot be read does not stop the others. */
export async function classifyEach<Input extends AudioInput>(
  inputs: readonly Input[],
  options: ModelOptions,
  context: Context,
  take: (input: Input, classified: Classified) => void,
): Promise<Pick<Classifier, 'source' | 'labels'> & { failed: Failure[] }> {
  const model = await openClassifier(options, context);
  const [failed, waiting, started] = [[] as Failure[], new Map<number, Classified | undefined>(), performance.now()];
  const progress = (done: number): void =>
    context.report({ type: 'progress', task: 'Classifying', done, total: inputs.length, unit: 'files' });
  let [turn, samples] = [0, 0];
  try {
    for (const [i, { input, position }] of byRecording(
      inputs.map((input, position) => ({ input, position })),
    ).entries()) {
      progress(i);
      try {
        const { length, ...classified } = await classifyOne(input, model, context);
        waiting.set(position, classified);
        samples += length;
      } catch (error) {
        if (!(error instanceof BadAudioError)) throw error;
        context.report({ type: 'warning', message: error.message });
        failed.push({ audio: input.path, reason: error.reason });
        waiting.set(position, undefined);
      }
      for (; waiting.has(turn); waiting.delete(turn++)) {
        const classified = waiting.get(turn);
        if (classified) take(inputs[turn], classified);
      }
    }
  } finally {
    await model.close();
  }
  progress(inputs.length);
  const [length, time] = [samples / SAMPLE_RATE, (performance.now() - started) / 1000].map(formatDuration);
  const message = `Classified ${formatCount(inputs.length - failed.length, 'file')} with ${model.source}: ${length} of audio in ${time}.`;
  context.report({ type: 'note', message });
  return { source: model.source, labels: model.labels, failed };
}

async function classifyOne(
  input: AudioInput,
  model: Classifier,
  monitor: Monitor,
): Promise<Classified & { length: number }> {
  const audio = await openInput(input);
  try {
    if (audio.remark) monitor.report({ type: 'warning', message: `${input.path}: ${audio.remark}.` });
    if (frameCount(audio.samples) === 0) throw new BadAudioError(input.path, 'it is shorter than one frame (25 ms)');
    const classified = await classifyInWindows(audio.samples, model.labels, async (offset, samples) => {
      await stopIfAsked(monitor);
      const logits = await model.compute(await audio.read(offset, samples));
      if (logits.every(Number.isFinite)) return logits;
      throw new PretrainError(`${model.source} gives NaN or infinite scores. Use an earlier checkpoint.`);
    });
    return { ...classified, length: audio.samples };
  } finally {
    await audio.close();
  }
}

async function openClassifier(options: ModelOptions, context: Context): Promise<Classifier> {
  if (isOnnxFile(options.checkpoint)) {
    const { labels } = onnxInfo(options);
    if (!labels) throw noClassifier(options.checkpoint);
    return { ...(await openOnnxOutput<Float32Array>(options, PORTS.logits)), labels };
  }
  const { engine } = context;
  const stored = await openModel(options.checkpoint, options, context);
  try {
    const [{ source }, { labels }] = [stored, headOf(stored)];
    if (!labels) throw noClassifier(source);
    const { model, parameters } = loadInstance(engine, stored, (weights) => exportedForward(stored, {}, weights));
    const logitsOf = (samples: Float32Array): Float32Array =>
      engine.read(model(engine, engine.upload(samples, [1, samples.length]), undefined).logits as Tensor);
    return {
      ...{ source, labels },
      compute: async (samples) => engine.scope(() => logitsOf(samples)),
      close: async () => parameters.dispose(),
    };
  } finally {
    stored.close();
  }
}

function noClassifier(source: string): UsageError {
  return new UsageError(`${source} is not a classifier. Make it one with hubert-pretrain finetune --task classify.`);
}
