// The class of each recording, by a checkpoint with a classifier's head or by its exported ONNX file.

import { BadAudioError } from '../../audio/audio-file.js';
import type { Context } from '../../engine/context.js';
import { type Classified, classifyInWindows } from '../../runtime/classes.js';
import type { ClassifyOptions } from '../../settings/inference.js';
import { allFinite } from '../../support/collections.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import { stopIfAsked } from '../../support/events.js';
import { formatCount } from '../../support/format.js';
import { frameCount } from '../../support/frames.js';
import { type AudioInput, type Failure, listAudio } from './audio-inputs.js';
import { openHeadModel } from './head-model.js';
import { listenToEach } from './listen.js';
import type { ModelOptions } from './onnx-model.js';
import { rowOf } from './timed-output.js';

export interface ClassifyResult {
  /** In the order of the audio. */
  files: (Classified & { audio: string })[];
  /** Files and shards that are missing or could not be read. The others are classified all the same. */
  failed: Failure[];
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
): Promise<{ source: string; labels: string[]; failed: Failure[] }> {
  const { source, labels, compute, close } = await openHeadModel(options, context, ({ labels }, source) => {
    if (labels) return { labels };
    throw new UsageError(`${source} is not a classifier. Make it one with hubert-pretrain finetune --task classify.`);
  });
  const { failed, times } = await listenToEach('Classifying', inputs, context, async (input, { audio }) => {
    if (frameCount(audio.samples) === 0) throw new BadAudioError(input.path, 'it is shorter than one frame (25 ms)');
    const classified = await classifyInWindows(audio.samples, labels, async (offset, samples) => {
      await stopIfAsked(context);
      const logits = await compute(await audio.read(offset, samples));
      if (allFinite(logits)) return logits;
      throw new PretrainError(`${source} gives NaN or infinite scores. Use an earlier checkpoint.`);
    });
    return () => take(input, classified);
  }).finally(close);
  const message = `Classified ${formatCount(inputs.length - failed.length, 'file')} with ${source}: ${times}.`;
  context.report({ type: 'note', message });
  return { source, labels, failed };
}
