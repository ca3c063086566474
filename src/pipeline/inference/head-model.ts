// A model with a fine-tuned head, whether it is a checkpoint on an engine or an exported ONNX file.

import { loadInstance } from '../../checkpoints/load.js';
import { openModel } from '../../checkpoints/open.js';
import type { Symbols } from '../../data/transcripts/targets.js';
import type { Context } from '../../engine/context.js';
import type { Tensor } from '../../engine/layers.js';
import { exportedForward } from '../../export/onnx.js';
import { unpadRows, uploadRows } from '../../model/batches.js';
import { headOf } from '../../model/heads/index.js';
import { PORTS } from '../../runtime/model-info.js';
import { isOnnxFile, type ModelOptions, onnxInfo, openOnnxOutput } from './onnx-model.js';

export interface HeadModel {
  /** For messages. */
  readonly source: string;
  /** At most 60 s at 16 kHz → the head's logits, before any softmax: [frames, classes], or a classifier's [classes]. */
  compute(samples: Float32Array): Promise<Float32Array>;
  /** Of a CTC head: what `compute` gives for each, in one batch where the model can take one. */
  computeAll(waveforms: readonly Float32Array[]): Promise<Float32Array[]>;
  close(): Promise<void>;
}

/** `accept` takes what the caller needs of the head, or refuses it before the weights are loaded. The caller closes it. */
export async function openHeadModel<Needed>(
  options: ModelOptions,
  context: Context,
  accept: (head: Symbols, source: string) => Needed,
): Promise<HeadModel & Needed> {
  if (isOnnxFile(options.checkpoint)) {
    const needed = accept(onnxInfo(options), options.checkpoint);
    return { ...(await openOnnxOutput<Float32Array>(options, PORTS.logits)), ...needed };
  }
  const { engine } = context;
  const stored = await openModel(options.checkpoint, options, context);
  try {
    const needed = accept(headOf(stored), stored.source);
    const { model, parameters } = loadInstance(engine, stored, (weights) => exportedForward(stored, {}, weights));
    const logitsOf = (waveforms: readonly Float32Array[]): Float32Array =>
      engine.scope(() => engine.read(model(engine, ...uploadRows(engine, waveforms)).logits as Tensor));
    return {
      ...needed,
      source: stored.source,
      compute: async (samples) => logitsOf([samples]),
      computeAll: async (waveforms) => unpadRows(logitsOf(waveforms), waveforms),
      close: async () => parameters.dispose(),
    };
  } finally {
    stored.close();
  }
}
